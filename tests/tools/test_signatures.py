"""A handler's signature and docstring give its schema, and its arguments arrive validated."""

import datetime
import enum
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NotRequired, Optional, TypedDict

import pydantic
import pytest

from clientagent import InputError, ToolError
from tests.support.wires import CHAT

pytestmark = [pytest.mark.native, pytest.mark.filterwarnings("error")]


class Place(TypedDict):
    city: str
    near: NotRequired[list["Place"]]


@dataclass
class Point:
    x: int
    y: int = 0


class Tree(pydantic.BaseModel):
    title: str
    children: list["Tree"] = []


class Unit(enum.Enum):
    C = "c"


async def declared(fake, handler):
    agent = fake.answer(CHAT.reply("Ok")).agent()
    agent.register_tool("f", handler)
    await agent.ask("Hi")
    return fake.requests[-1].json["tools"][0]["function"]


def taking(annotation):
    def handler(value):
        return value

    handler.__annotations__ = {"value": annotation}
    return handler


DOCSTRINGS = {
    "google": "Forecast it.\n\nArgs:\n    city: Where.\n\nReturns:\n    Words.",
    "numpy": "Forecast it.\n\nParameters\n----------\ncity : str\n    Where.",
    "sphinx": "Forecast it.\n\n:param city: Where.\n:returns: Words.",
}


@pytest.mark.parametrize("docstring", DOCSTRINGS.values(), ids=DOCSTRINGS)
async def test_the_schema_comes_from_signature_and_docstring(fake, docstring):
    def forecast(city: str, days: "int" = 1) -> "Undefined": ...  # noqa: F821

    forecast.__doc__ = docstring
    tool = await declared(fake, forecast)
    assert tool["description"] == "Forecast it."
    assert tool["parameters"] == {
        "type": "object",
        "properties": {
            "city": {"type": "string", "description": "Where."},
            "days": {"type": "integer", "default": 1},
        },
        "required": ["city"],
        "additionalProperties": False,
    }


WHOLE = [
    (dict, {"a": 1}, {"a": 1}),
    (dict[str, Any], {"a": 1}, {"a": 1}),
    (
        Place,
        {"city": "Oslo", "near": [{"city": "Ski"}]},
        {"city": "Oslo", "near": [{"city": "Ski"}]},
    ),
    (Point, {"x": 1}, Point(1)),
    ("Point", {"x": 1}, Point(1)),
    (Annotated[Point, "note"], {"x": 1}, Point(1)),
    (
        Tree,
        {"title": "a", "children": [{"title": "b"}]},
        Tree(title="a", children=[Tree(title="b")]),
    ),
]
BY_NAME = [
    (int, "3", 3),
    (datetime.date, "2024-02-29", datetime.date(2024, 2, 29)),
    (Unit, "c", Unit.C),
    (Literal["a", "b"], "a", "a"),
    (tuple[int, str], [1, "a"], (1, "a")),
    (list, [1], [1]),
    (list[Point], [{"x": 1}], [Point(1)]),
    (list[Place] | None, [{"city": "Oslo"}], [{"city": "Oslo"}]),
    (Optional[int], None, None),  # noqa: UP045
]


@pytest.mark.parametrize(
    ("annotation", "input", "expected"), WHOLE + [(a, {"value": v}, e) for a, v, e in BY_NAME]
)
async def test_arguments_arrive_as_their_types(fake, wire, annotation, input, expected):
    agent, got = (
        fake.answer(wire.reply(calls=[("c", "f", input)]), wire.reply("Ok")).agent(wire),
        [],
    )
    handler = functools.wraps(taking(annotation))(lambda value: got.append(value))
    agent.register_tool("f", handler)
    await agent.ask("Hi")
    assert got == [expected]


@pytest.mark.parametrize(
    ("annotation", "input", "culprit"),
    [
        (int, {"value": "many"}, "value"),
        (int, {"value": 1.5}, "value"),
        (str, {"value": None}, "value"),
        (str, {}, "value"),
        (str, {"value": "a", "other": 1}, "other"),
        (Literal["a"], {"value": "b"}, "value"),
        (Annotated[int, pydantic.Field(gt=0)], {"value": 0}, "value"),
        (Place, {"city": "Oslo", "near": [{}]}, "near.0.city"),
        (Tree, {"title": "a", "children": [{"title": 1}]}, "children.0.title"),
    ],
)
async def test_input_that_does_not_fit_names_the_culprit(fake, annotation, input, culprit):
    agent = fake.agent()
    agent.register_tool("f", taking(annotation))
    with pytest.raises(ToolError, match=culprit):
        await agent.run_tool("f", input)


class Shop:
    def method(self, n: int):
        return n

    async def __call__(self, n: "int"):
        return n


def awkward(n: int, /, *rest, schema: str = "", model_config: int = 0, _hidden: int = 0, **more):
    return n, schema, model_config, _hidden, more


def described(n: int = pydantic.Field(3, description="How many")):
    return n


UNSET = object()


@pytest.mark.parametrize(
    ("handler", "input", "expected"),
    [
        (Shop().method, {"n": "1"}, 1),
        (Shop(), {"n": "1"}, 1),
        (Point, {"x": "1"}, Point(1)),
        (lambda city: city, {"city": "Oslo"}, "Oslo"),
        (lambda input: input, {"city": "Oslo"}, {"city": "Oslo"}),
        (lambda **fields: fields, {"a": 1}, {"a": 1}),
        (lambda n=UNSET: n, {}, UNSET),
        (
            functools.partial(lambda db, n, user: (db, n, user), "db", user="me"),
            {"n": 1},
            ("db", 1, "me"),
        ),
        (functools.cache(taking(int)), {"value": "1"}, 1),
        (awkward, {"n": 1, "schema": "s", "_hidden": 2, "x": 3}, (1, "s", 0, 2, {"x": 3})),
        (described, {}, 3),
    ],
)
async def test_any_kind_of_callable_is_a_handler(fake, handler, input, expected):
    agent = fake.agent()
    agent.register_tool("f", handler)
    assert await agent.run_tool("f", input) == expected


async def test_the_model_cannot_replace_what_a_partial_has_bound(fake):
    agent = fake.agent()
    agent.register_tool("f", functools.partial(lambda user, **rest: user, user="me"))
    with pytest.raises(ToolError, match="user"):
        await agent.run_tool("f", {"user": "admin"})


async def test_a_default_that_is_no_json_is_left_out_of_the_schema(fake):
    def search(limit: float = float("inf"), marker=UNSET): ...

    properties = (await declared(fake, search))["parameters"]["properties"]
    assert properties == {"limit": {"type": "number"}, "marker": {}}


@pytest.mark.parametrize(
    "annotation", [Shop, Callable[[], None], "Missing", "not a type", list[Shop]]
)
def test_a_type_without_a_schema_is_refused_with_the_tools_name(fake, annotation):
    with pytest.raises(InputError, match="'search'"):
        fake.agent().register_tool("search", taking(annotation))
