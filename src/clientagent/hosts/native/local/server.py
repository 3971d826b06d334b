"""Starts llama.cpp's server, once for each model and origin, and stops it at exit."""

import atexit
import os
import secrets
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clientagent.errors import LocalModelError
from clientagent.hosts.native.local import lifetime
from clientagent.hosts.native.local.cache import cache_folder, fetch
from clientagent.hosts.native.local.names import Remote, parse, parts

CONTEXT_TOKENS = 8192
REPLY_TOKENS = 2048


@dataclass(frozen=True, slots=True)
class Served:
    """Where a running model answers the OpenAI chat wire, and the key that it asks for."""

    base_url: str
    api_key: str = field(repr=False)


_served: dict[tuple[Remote | Path, str], Served] = {}
_starting = threading.Lock()
_exiting = threading.Event()


def serve(model: str, *, origin: str = "") -> Served:
    """Return the server of `model`, first downloading and starting it if need be.

    This blocks, and any thread may call it. Pages of `origin` may call the server.
    """
    source = parse(model)
    if served := _served.get((source, origin)):
        return served
    try:
        # First, so that nobody downloads a model that can't run.
        params = parameters(origin, thinking=isinstance(source, Path) or source.thinking)
        path = source if isinstance(source, Path) else fetch(source, cache_folder())
    except ImportError as error:
        raise LocalModelError(_how_to_install(error)) from error
    params.model.path = str(_first_part(path))
    with _starting:
        if _exiting.is_set():
            raise LocalModelError("A local model can't start while the program is exiting.")
        if (source, origin) not in _served:
            _served[source, origin] = start(params)
        return _served[source, origin]


def parameters(origin: str = "", *, thinking: bool = True) -> Any:
    """llama.cpp's settings, complete but for the model's path."""
    import xllamacpp  # type: ignore[import-untyped]

    params = xllamacpp.CommonParams()
    params.hostnames, params.port = ["127.0.0.1"], 0
    params.api_keys = [secrets.token_urlsafe()]
    params.cors_origins, params.cors_credentials = origin, False
    params.ui = params.endpoint_slots = False
    params.offline = True
    params.verbosity = 3 if os.environ.get("CLIENTAGENT_LOCAL_LOG") else 0
    params.n_ctx = _setting("CLIENTAGENT_LOCAL_CONTEXT", CONTEXT_TOKENS, most=2**24)
    # Small models can repeat themselves without end. A request's `max_tokens` overrides this.
    params.n_predict = REPLY_TOKENS
    # Shifting would make room by silently forgetting the start of the conversation.
    params.ctx_shift = False
    # One request at a time has the whole context, and no old ones are kept (8 GB by default).
    params.n_parallel, params.cache_ram_mib = 1, 0
    # A closed connection is noticed only between two batches of the prompt.
    params.n_batch = params.n_ubatch = 64
    # xllamacpp holds the GIL while it loads, so loading does no more than it must.
    params.warmup = params.fit_params = False
    threads = _setting("CLIENTAGENT_LOCAL_THREADS", _default_threads(), most=512)
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    if not thinking:
        params.enable_reasoning = 0
        params.default_template_kwargs = {"enable_thinking": "false"}
    return params


def start(params: Any) -> Served:
    """Start a server that runs until this process exits."""
    import xllamacpp

    try:
        server = xllamacpp.Server(params)
    except RuntimeError as error:
        raise LocalModelError(
            f"llama.cpp could not load {params.model.path}. The file is cut short or damaged "
            "(delete it and download it again), too large for the free memory, or of a kind that "
            "needs a newer xllamacpp. Set CLIENTAGENT_LOCAL_LOG=1 to see llama.cpp's reason."
        ) from error
    lifetime.keep(server, params.api_keys[0])
    return Served(f"{server.listening_address}/v1", params.api_keys[0])


def _default_threads() -> int:
    # The threads wait for each other at every layer, so one that shares its core stalls them all.
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min((usable or 1) // 2, 8))


def _setting(name: str, default: int, *, most: int) -> int:
    text = os.environ.get(name, "").strip() or str(default)
    if not text.isdecimal() or not 1 <= float(text) <= most:
        raise LocalModelError(f"{name} is {text!r}. Set it to a whole number from 1 to {most}.")
    return int(text)


def _first_part(path: Path) -> Path:
    """Check the commonest faults of a model's files, since llama.cpp's error names no cause."""
    files = [path.parent / name for name in parts(path.name)]
    for file in files:
        try:
            with file.open("rb") as stream:
                magic = stream.read(4)
        except (OSError, ValueError) as error:
            raise LocalModelError(
                f"Could not read the model: {error}. Give the path of a .gguf file, and keep "
                "all the parts of a split model in one folder."
            ) from error
        if magic != b"GGUF":
            raise LocalModelError(
                f"{file} is not a GGUF file. It may be another format, a web page or a Git LFS "
                "pointer. Delete it and download the .gguf file itself."
            )
    return files[0]


def _how_to_install(error: ImportError) -> str:
    if "libgomp" in str(error):
        return (
            "The embedded model needs the system's OpenMP library, libgomp. Install it: "
            "`apt install libgomp1` or `dnf install libgomp`."
        )
    return (
        f"The embedded model needs the extra 'local' ({error}). In a clone of clientagent, run "
        '`pip install ".[local]"`, or start your command with `uv run --extra local`.'
    )


@atexit.register
def _stop() -> None:
    with _starting:
        _exiting.set()
        _served.clear()
        lifetime.stop_all()


def _forget() -> None:
    global _starting
    _starting = threading.Lock()
    _served.clear()
    lifetime.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
