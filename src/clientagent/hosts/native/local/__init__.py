"""The embedded model: llama.cpp's server in this process, on loopback, behind a random key.

Importing this package loads nothing of the extra `local`.
"""

from clientagent.hosts.native.local.server import Served, serve

__all__ = ["Served", "serve"]
