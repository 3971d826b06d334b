"""Calling the app back with a server's progress and questions. What it raises is logged."""

import asyncio
import inspect
import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from clientagent import urls
from clientagent.mcp.target import Target
from clientagent.mcp.values import Elicitation, McpProgress, object_of, text_of
from clientagent.messages import Json
from clientagent.wire.jsontext import dumps

log = logging.getLogger("clientagent")
# A loop holds its tasks weakly.
_reporting: set[object] = set()


def report(on_progress: Callable[[McpProgress], object], params: Json) -> None:
    """Pass on a notification of progress."""
    done, total = params.get("progress"), params.get("total")
    if not isinstance(done, int | float):
        return
    total = total if isinstance(total, int | float) else None
    try:
        result = on_progress(McpProgress(done, total, text_of(params.get("message"))))
    except Exception:
        log.exception("The on_progress callback failed")
    else:
        if inspect.isawaitable(result):
            _reporting.add(task := asyncio.ensure_future(result))
            task.add_done_callback(_reporting.discard)


async def elicit(target: Target, on_elicit: Callable[[Elicitation], Any], params: Json) -> Json:
    """The user's answer to a server's question."""
    schema, url = object_of(params.get("requestedSchema")), text_of(params.get("url"))
    # An app is likely to open it, and `javascript:` would run in its page.
    if url and not urls.origin(url):
        return {"action": "decline"}
    ask = partial(on_elicit, Elicitation(target.id, text_of(params.get("message")), schema, url))
    try:
        answer = ask() if inspect.iscoroutinefunction(on_elicit) else await target.host.offload(ask)
        if inspect.isawaitable(answer):
            answer = await answer
        if answer is None or answer is False:
            return {"action": "cancel" if answer is None else "decline"}
        if answer is not True and not isinstance(answer, Mapping):
            raise TypeError(f"It must return a dict, True, False or None, not {type(answer)}.")
        given = {} if answer is True else dict(answer)
        dumps(given)
    except Exception:
        log.exception("The on_elicit callback failed")
        return {"action": "cancel"}
    fields = object_of(schema.get("properties")).items()
    defaults = {name: field["default"] for name, field in fields if "default" in object_of(field)}
    return {"action": "accept"} if url else {"action": "accept", "content": defaults | given}
