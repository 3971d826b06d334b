"""Fuzzers, the soak and the scaling check. They take minutes, so they are run by hand."""
