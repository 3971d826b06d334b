"""What we send has the shape of requests that providers accepted, and fits their SDKs' types."""

import json
import re
import typing
from collections.abc import Iterable, Sequence
from functools import cache
from types import UnionType

import pytest
import typing_extensions

from clientagent import Attachment, OutputError, ToolOutput
from tests.core.test_output import sent_schema
from tests.support.server import Response, plain
from tests.support.shared import need, recorded
from tests.support.wires import ANTHROPIC, CHAT, GEMINI, RESPONSES, WIRES, run

pytestmark = pytest.mark.native

HISTORY = {CHAT: "messages", RESPONSES: "input", ANTHROPIC: "messages", GEMINI: "contents"}


def misfits(value, kind, path="body"):
    """Where JSON differs from an SDK's typed dicts. Unlike pydantic, this allows no unknown key."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if isinstance(kind, typing_extensions.TypeAliasType):
        return misfits(value, kind.__value__, path)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return misfits(value, arguments[0], path)
    if origin in (typing.Union, UnionType):
        return min((misfits(value, option, path) for option in arguments), key=len)
    if typing_extensions.is_typeddict(kind) and isinstance(value, dict):
        fields = hints(kind)
        required = {name for name in fields if typing.get_origin(fields[name]) is typing.Required}
        found = [
            f"{path}.{name}" for name in (value.keys() - fields.keys()) | (required - value.keys())
        ]
        for name in value.keys() & fields.keys():
            found += misfits(value[name], fields[name], f"{path}.{name}")
        return found
    if isinstance(value, list) and (origin in (list, Iterable, Sequence)):
        return [
            m for i, item in enumerate(value) for m in misfits(item, arguments[0], f"{path}[{i}]")
        ]
    if origin is typing.Literal:
        fits = value in arguments
    elif kind is float:
        fits = isinstance(value, int | float)
    else:
        fits = kind in (object, typing.Any) or type(value) is (origin or kind)
    return [] if fits else [f"{path} = {value!r:.60}"] * 3


@cache
def hints(kind):
    return typing_extensions.get_type_hints(kind, include_extras=True)


def sdk_misfits(wire, body):
    if wire is GEMINI:
        from google.genai import types

        # These models forbid unknown fields, and raise.
        kinds = {
            "contents": types.Content,
            "tools": types.Tool,
            "systemInstruction": types.Content,
            "generationConfig": types.GenerationConfig,
            "toolConfig": types.ToolConfig,
        }
        for name, value in body.items():
            for item in value if isinstance(value, list) else [value]:
                kinds[name].model_validate_json(json.dumps(item))
        return []
    if wire is CHAT:
        from openai.types.chat.completion_create_params import CompletionCreateParams as Params
    elif wire is RESPONSES:
        from openai.types.responses.response_create_params import ResponseCreateParams as Params
    else:
        from anthropic.types.message_create_params import MessageCreateParams as Params
    return misfits(body, Params)


def test_the_sdk_check_finds_unknown_missing_and_mistyped_fields():
    good = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
    assert not sdk_misfits(CHAT, good)
    for bad in ({"colour": 1}, {"messages": [{"role": "user"}]}, {"temperature": "hot"}):
        assert sdk_misfits(CHAT, good | bad)


@pytest.mark.parametrize("first", WIRES.values(), ids=WIRES)
async def test_a_whole_conversation_fits_the_vendors_types(fake, first, wire, method):
    options = {"system_prompt": "Be brief", "temperature": 0.5, "max_tokens": 99}
    if ANTHROPIC in (first, wire):  # Its SDK has dropped this field, which older models take.
        del options["temperature"]
    agent = fake.agent(first, options)
    agent.register_tool("f", lambda input: "Seven", description="Does it.")
    agent.register_tool("a.b", lambda: "")
    calls, session = [("c1", "f", {"n": 1}), ("c2", "nope", {})], agent.create_session()
    # OpenAI's own chat has no field for thinking.
    thinking = {} if first is CHAT else {"reasoning": "Hm", "signature": "c2ln"}
    fake.answer(first.reply("Wait", calls, **thinking), first.reply("Done", **thinking))
    await run(session, method, context="More")
    agent.set_active_profile(agent.save_profile("p", fake.profile(wire, **options)).id)
    fake.answer(wire.reply(), wire.reply("Bye"))
    await run(session, method)
    await run(session, method)
    for seen, used in zip(fake.requests, [first, first, wire, wire], strict=True):
        assert not sdk_misfits(used, seen.json)


def reply_like(wire, entries):
    """The reply that the recorded conversation's model gave."""
    if wire is RESPONSES:
        said = [e for e in entries if e.get("type") in ("reasoning", "function_call")]
        return {"status": "completed", "output": said}
    said = next(entry for entry in entries if entry["role"] in ("assistant", "model"))
    if wire is CHAT:
        return {"choices": [{"message": said, "finish_reason": "tool_calls"}]}
    if wire is ANTHROPIC:
        return {"content": said["content"], "stop_reason": "tool_use"}
    return {"candidates": [{"content": said, "finishReason": "STOP"}]}


def essence(value):
    """JSON without the differences that carry no meaning on any wire."""
    if isinstance(value, list):
        kept = [
            item
            for item in map(essence, value)
            if item not in ({"type": "text"}, {"role": "assistant"})
        ]
        return kept[0]["text"] if [item.get("type") for item in kept] == ["text"] else kept
    if not isinstance(value, dict):
        return value.strip() if isinstance(value, str) else value
    if "response" in value:  # The keys of a Gemini result are the client's choice.
        value = value | {"response": "any"}
    cleaned = {k: v if k in ("args", "input") else essence(v) for k, v in value.items()}
    return {k: v for k, v in cleaned.items() if v not in (None, "", False, "message", "auto")}


def has(ours, theirs, spare):
    """Whether the two are equal, but for the keys in `spare` that only one of them has."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        same = all(has(ours[key], theirs[key], spare) for key in ours.keys() & theirs.keys())
        return same and ours.keys() ^ theirs.keys() <= spare
    if isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        return all(has(a, b, spare) for a, b in zip(ours, theirs, strict=True))
    return ours == theirs


def with_tools(case):
    return case is None or any(word in case.id for word in ("result", "echo"))


@pytest.mark.parametrize("case", list(filter(with_tools, recorded("requests.jsonl"))))
async def test_a_replayed_tool_round_is_sent_as_the_provider_accepted_it(fake, case):
    need(case)
    wire, theirs = WIRES[case["wire"]], case["body"]
    entries = theirs[HISTORY[wire]]
    model = theirs.get("model") or case["url_path"].rpartition("/")[2].partition(":")[0]
    profile = {"provider": case["vendor"], "base_url": None, "model": model}
    agent = fake.agent(wire, profile | {"system_prompt": wire.system(theirs)})
    fake.answer(plain(reply_like(wire, entries)))
    fake.always = plain(wire.plain("The weather in Paris is sunny."))
    turns = list(wire.turns(with_defaults(wire, theirs)))
    results = iter(turn[2] for turn in turns if turn[0] == "result")

    async def handler(input):
        return next(results)

    for name in {turn[2] for turn in turns if turn[0] == "call"}:
        agent.register_tool(name, handler)
    session = agent.create_session()
    for prompt in (turn[1] for turn in turns if turn[0] == "user"):
        await run(session, "stream" if "stream" in case["url_path"] else "ask", prompt)
    seen = fake.requests[-1]
    assert seen.path.partition("?")[0].endswith(case["url_path"])
    # We give Gemini's calls an id, and Ollama's client repeats its thinking under two names.
    spare = {"id"} if wire is GEMINI else {"reasoning"} if case["vendor"] == "ollama" else set()
    ours, theirs = essence(seen.json[HISTORY[wire]]), essence(entries)
    assert has(ours, theirs, spare), (ours, theirs)


def with_defaults(wire, body):
    """A recorded body with the optional fields that we always send and `wire.turns` reads."""
    text = json.dumps(body)
    for part in ("functionCall", "functionResponse"):
        text = text.replace(f'"{part}": {{', f'"{part}": {{"id": "c", ')
    body = json.loads(text)
    for entry in body[HISTORY[wire]]:
        entry.setdefault(*(("type", "message") if wire is RESPONSES else ("content", None)))
        if entry.get("type") == "function_call":
            entry.setdefault("id", "fc")
    return body


def vendors_own(case):
    return case is None or (
        case.values[0]["vendor"] in ("openai", "anthropic", "google")
        and case.values[0]["expect"]["tool_calls"]
        and (case.values[0]["vendor"], case.values[0]["wire"]) != ("google", "openai-chat")
    )


@pytest.mark.parametrize(
    "case", list(filter(vendors_own, recorded(*(f"{n}.jsonl" for n in WIRES))))
)
async def test_a_vendors_real_reply_goes_back_in_its_own_types(fake, case):
    need(case)
    wire = WIRES[case["wire"]]
    fake.answer(Response([case["response"]["body"].encode()]), plain(wire.plain("Done")))
    await fake.agent(wire).ask("Hi")
    assert not sdk_misfits(wire, fake.requests[1].json)


PNG, PDF, WAV = b"\x89PNG pixels", b"%PDF-1.4 pages", b"RIFF\0\0\0\0WAVEfmt "
LINKS = ["https://files.invalid/a.png", "https://files.invalid/a.pdf"]
VENDORS = {
    CHAT: ("openai", "gpt-4o", "gpt-5.4"),
    RESPONSES: ("openai", "gpt-4o", "gpt-5.4"),
    ANTHROPIC: ("anthropic", "claude-haiku-4-5", "claude-opus-5-5"),
    GEMINI: ("google", "gemini-2.5-pro", "gemini-3.5-flash"),
}


@pytest.mark.parametrize(
    "options",
    [
        {"output": list[int]},
        {"output": dict[str, int], "reasoning_effort": "high"},
        {"reasoning_effort": "none", "tool_choice": "none"},
        {"reasoning_effort": "medium", "tool_choice": "auto"},
        {"instructions": "A rule. " * 600},
        {"attachments": [PNG, PDF, b"Words"]},
    ],
    ids=lambda options: " ".join(options),
)
async def test_each_feature_fits_the_vendors_types(fake, wire, method, options):
    vendor, *models = VENDORS[wire]
    agent = fake.agent(wire, {"provider": vendor})
    agent.register_tool("f", lambda: ToolOutput("", (Attachment(data=PNG), Attachment(data=PDF))))
    answer = "[1]" if options.get("output") == list[int] else "{}"
    for model in models:
        fake.answer(wire.reply(calls=[("c1", "f", {})]), plain(wire.plain(answer)))
        await run(agent, method, model=model, **options)
    assert [sdk_misfits(wire, seen.json) for seen in fake.requests] == [[]] * 4


@pytest.mark.parametrize(
    ("wire", "options"),
    [
        *((wire, {"tool_choice": choice}) for wire in VENDORS for choice in ("required", "f")),
        (CHAT, {"attachments": [WAV, LINKS[0]]}),
        (GEMINI, {"attachments": [WAV]}),
        (RESPONSES, {"attachments": LINKS}),
        (ANTHROPIC, {"attachments": LINKS}),
    ],
)
async def test_so_do_forced_calls_audio_and_links(fake, wire, options):
    agent = fake.answer(wire.reply(calls=[("c1", "f", {})]), wire.reply("Ok")).agent(wire)
    agent.register_tool("f", lambda: 1)
    await agent.ask("Hi", **options)
    assert not sdk_misfits(wire, fake.requests[0].json)


def named(word):
    return [case for case in recorded("requests.jsonl") if case is None or word in case.id]


@pytest.mark.parametrize("case", named("structured-output"))
async def test_a_schema_stands_where_the_provider_accepted_it(fake, case):
    def asked(body):
        fields = ("response_format", "text", "output_config", "generationConfig")
        return next(body[field] for field in fields if field in body)

    need(case)
    wire, theirs = WIRES[case["wire"]], case["body"]
    fake.always = wire.reply("No JSON")
    with pytest.raises(OutputError):
        await fake.agent(wire).ask("Hi", output=sent_schema(theirs), output_retries=0)
    ours, theirs = (
        json.loads(re.sub(r'"name": "\w+", |, "strict": \w+', "", json.dumps(asked(body))))
        for body in (fake.requests[0].json, theirs)
    )
    assert has(ours, theirs, {"additionalProperties", "title", "responseModalities"})


@pytest.mark.parametrize("case", named("mistral-request-pdf"))
async def test_a_tools_file_reaches_mistral_in_the_order_that_it_accepted(fake, case):
    need(case)
    fake.answer(CHAT.reply(calls=[("c1", "f", {})]), CHAT.reply("Ok"))
    agent = fake.agent(CHAT, {"provider": "mistral"})
    agent.register_tool("f", lambda: ToolOutput("Here", (Attachment(data=PDF),)))
    await agent.ask("Hi")
    ours, theirs = fake.requests[1].json["messages"], case["body"]["messages"]
    assert [entry["role"] for entry in ours] == [entry["role"] for entry in theirs]
