"""CPython: aiohttp, a settings file, threads, and the embedded model."""
