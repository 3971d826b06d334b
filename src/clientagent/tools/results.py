"""What a handler returned, as the text that the model is given."""

import json
from dataclasses import dataclass
from typing import Any

from clientagent.messages import Attachment
from clientagent.wire.jsontext import mend


@dataclass(frozen=True, slots=True)
class ToolOutput:
    """What a handler returns to give the model files as well as text, or to report a failure."""

    text: str
    attachments: tuple[Attachment, ...] = ()
    is_error: bool = False


def result_text(value: Any) -> str:
    """A string as it is, and anything else as JSON. Raises `ValueError` or `TypeError`."""
    return mend(value if isinstance(value, str) else _ENCODER.encode(value))


def _plain(value: Any) -> Any:
    """Dataclasses, models, dates, decimals, sets, enums, paths and UTF-8 bytes."""
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value)


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_plain)
