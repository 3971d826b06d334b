"""What every client is asked and what it must answer. It imports nothing that a client may not."""

import json
from functools import cache

PROMPT = "What is the weather like in Oslo in spring?"
MODEL = "gpt-4o-mini"
ROUNDS = 5
BURST = 2000
STREAMS, PACED, PACE = 200, 50, 0.05
RECORDS = 10_000
# By kind of reply: what its request must hold, and how often.
DEMANDS = {
    "tools": (b"Forecast the weather", 20),
    "tools200": (b"Forecast the weather", 200),
    "turn10": (b"Oslo in spring", 10),
    "turn1000": (b"Oslo in spring", 1000),
    "file": (b"cGl4", 20 * 2**20 // 3 - 10),
}
_PROSE = "Spring in Oslo is cool — about 9 °C — with long days, some rain, and “sudden” sun. "
_PARAGRAPH = "## A heading\n\nSome **bold** words and `code`.\n\n- one item\n- another item\n\n"


@cache
def words(kind):
    """The pieces of the reply of that kind."""
    if kind == "typed":
        rest = {"score": 0.75, "tags": ["spring", "oslo", "rain"], "done": True}
        records = [{"id": n, "name": f"Record number {n}", **rest} for n in range(RECORDS)]
        text = json.dumps({"records": records})
        return [text[at : at + 40] for at in range(0, len(text), 40)]
    pool = (_PARAGRAPH + _PROSE * 3 + "\n\n" if kind == "long" else _PROSE).split(" ")
    count = {"burst": BURST, "long": 5 * BURST, "paced": PACED}.get(kind, 60)
    return [pool[n % len(pool)] + " " for n in range(count - 1)] + ["End."]


@cache
def text(kind):
    return "".join(words(kind))


@cache
def image():
    return b"\x89PNG\r\n\x1a\n\0" + b"pix" * (20 * 2**20 // 3)


def history(turns):
    turn = [{"role": "user", "content": PROMPT}, {"role": "assistant", "content": text("plain")}]
    return [dict(message) for _ in range(turns) for message in turn]


def tools(count, blocking=False):
    """Functions with a signature and a docstring, as a user writes them."""

    def made(number):
        def forecast(city: str, days: int = 1) -> str:
            return f"Sunny in {city} for {days} days"

        async def forecast_later(city: str, days: int = 1) -> str:
            return forecast(city, days)

        tool = forecast if blocking else forecast_later
        tool.__name__, tool.__doc__ = f"tool_{number}", "Forecast the weather for a city."
        return tool

    return [made(number) for number in range(count)]


def declared(functions):
    """The same tools, for a client that is given schemas."""
    properties = {"city": {"type": "string"}, "days": {"type": "integer", "default": 1}}
    parameters = {"type": "object", "properties": properties, "required": ["city"]}
    described = [{"name": f.__name__, "description": f.__doc__} for f in functions]
    return [{"type": "function", "function": d | {"parameters": parameters}} for d in described]


@cache
def table():
    """The type of the 1 MB answer."""
    from pydantic import BaseModel

    class Record(BaseModel):
        id: int
        name: str
        score: float
        tags: list[str]
        done: bool

    class Table(BaseModel):
        records: list[Record]

    return Table
