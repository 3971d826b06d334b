"""The jobs, and who takes part in each."""

from dataclasses import dataclass, field

from bench.workload import BURST, PACED, STREAMS

# By name: its module, and its variables.
CLIENTS = {
    "clientagent": ("ours", {}),
    "floor": ("floor", {}),
    "OpenAI SDK (aiohttp)": ("openai_sdk", {"BENCH_AIOHTTP": "1"}),
    "OpenAI SDK (httpx)": ("openai_sdk", {}),
    "LiteLLM": ("lite_llm", {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "PYTHONWARNINGS": "ignore"}),
    "pydantic-ai": ("pydantic_agent", {"BENCH_AIOHTTP": "1", "PYDANTIC_AI_NO_BANNER": "1"}),
    "OpenAI Agents SDK": ("openai_agents", {"BENCH_AIOHTTP": "1"}),
    "Anthropic SDK": ("anthropic_sdk", {}),
    "Google SDK": ("google_sdk", {}),
}
OPENAI = ("OpenAI SDK (aiohttp)", "OpenAI SDK (httpx)")
CHAT = (*OPENAI, "LiteLLM", "pydantic-ai", "OpenAI Agents SDK")


@dataclass(frozen=True)
class Job:
    """`call` names a client's function, and `reply` what the server answers."""

    label: str
    call: str
    reply: str
    peers: tuple[str, ...] = CHAT
    settings: dict = field(default_factory=dict)
    # How many of what is reported one call holds.
    units: int = 1
    at_once: int = 1


def _wire(name, wire, peers):
    return (
        Job(f"{name}: a request", "ask", "plain", peers, {"wire": wire}),
        Job(f"{name}: a chunk", "stream", "burst", peers, {"wire": wire}, BURST),
    )


JOBS = (
    Job("a plain request", "ask", "plain"),
    Job("five tool rounds, 20 tools", "ask", "tools", settings={"tools": 20}),
    Job("a chunk, 2,000 at once", "stream", "burst", units=BURST),
    Job("a chunk, 200 paced streams", "stream", "paced", units=PACED, at_once=STREAMS),
    Job("a short stream", "stream", "plain", OPENAI),
    Job("five rounds of sync tools", "ask", "tools", settings={"tools": 20, "blocking": True}),
    *_wire("Responses", "responses", OPENAI),
    *_wire("Anthropic", "messages", ("Anthropic SDK",)),
    *_wire("Gemini", "gemini", ("Google SDK",)),
    Job("blocking: a request", "ask_blocking", "plain", CHAT[1:3]),
    Job("blocking: a request, 32 threads", "ask_blocking", "plain", CHAT[1:3], at_once=32),
    Job("blocking: a chunk, 2,000 at once", "stream_blocking", "burst", CHAT[1:2], units=BURST),
    Job("blocking: a paced chunk", "stream_blocking", "paced", CHAT[1:2], units=PACED, at_once=32),
    Job("a request, stored profile", "ask", "plain", OPENAI, {"stored": True}),
    Job("a request, with a listener", "ask", "plain", OPENAI, {"listener": True}),
    Job("a chunk, with a listener", "stream", "burst", OPENAI, {"listener": True}, BURST),
    Job("a session at turn 10", "converse", "turn10", CHAT[:4], {"turns": 9}),
    Job("a session at turn 1,000", "converse", "turn1000", CHAT[:4], {"turns": 999}),
    Job("a request with 200 tools", "ask", "tools200", settings={"tools": 200}),
    Job("a 20 MB attachment", "attach", "file", CHAT[:4]),
    Job("a typed answer of 1 MB", "typed", "typed", (*OPENAI, "pydantic-ai")),
)
