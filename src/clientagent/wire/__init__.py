"""Framing: bytes in, values out. Nothing here does I/O or knows a provider."""
