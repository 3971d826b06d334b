"""Each target has `seeds()`, and `run(a, b, c, body)`, whose first three bytes make its choices."""

import json
from contextlib import contextmanager

from clientagent import AgentError
from tests.support import wires

WIRES = list(wires.WIRES.values())


def written(value):
    return json.dumps(value).encode()


def parsed(body):
    """The body's value, or `None`."""
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return None


@contextmanager
def refusable():
    """The one way to fail: an `AgentError` whose message can be printed."""
    try:
        yield
    except AgentError as error:
        str(error).encode()
