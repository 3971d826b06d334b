"""The platforms that the core runs on. Only this module asks which one it is."""

from functools import cache

from clientagent.ports import Host


@cache
def current_host() -> Host:
    """The host for this platform."""
    from clientagent.hosts.native.host import NativeHost

    return NativeHost()
