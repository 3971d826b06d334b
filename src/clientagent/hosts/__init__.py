"""The platforms that the core runs on. Only this module asks which one it is."""

import sys
from functools import cache

from clientagent.ports import Host

_IN_PYODIDE = sys.platform == "emscripten"


@cache
def current_host() -> Host:
    """The host for this platform."""
    if _IN_PYODIDE:
        from clientagent.hosts.browser.host import BrowserHost

        return BrowserHost()
    from clientagent.hosts.native.host import NativeHost

    return NativeHost()
