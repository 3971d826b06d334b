"""What a model's name means, and which of a repository's files it asks for."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from clientagent.errors import LocalModelError


@dataclass(frozen=True, slots=True)
class Remote:
    """A model on Hugging Face. `choice` is a quantization or a file's name, in lower case."""

    repository: str
    choice: str = ""
    revision: str = "main"
    convert: bool = False
    thinking: bool = True


NAMED = {
    "smollm2": Remote(
        "HuggingFaceTB/SmolLM2-360M-Instruct",
        revision="a10cc1512eabd3dde888204e902eca88bddb4951",
        convert=True,
    ),
    "smollm2-135m": Remote(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        revision="12fd25f77366fa6b3b4b768ec3050bf629380bac",
        convert=True,
    ),
    "qwen3": Remote("Qwen/Qwen3-0.6B-GGUF", "q8_0", thinking=False),
}

# The usual balance of size and quality comes first.
_PREFERRED = ("q4_k_m", "q4_k_s", "q4_0", "q5_k_m", "q6_k", "q8_0", "f16", "bf16")
_REPOSITORY = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::(\w.*))?", re.ASCII)
_PART = re.compile(r"-\d{5}-of-(\d{5})(?=\.gguf$)", re.IGNORECASE)


def parse(model: str) -> Remote | Path:
    """Read a model's name by its shape alone, so that a mistyped path never goes to the Hub."""
    model = model.strip()
    name = model.lower()
    for short, remote in NAMED.items():
        # A repository that must be converted has no GGUF file to choose from.
        if name == short or (remote.convert and name == remote.repository.lower()):
            return remote
    match = _REPOSITORY.fullmatch(name)
    if match and (match[2] or not name.endswith(".gguf")):
        return Remote(match[1], match[2] or "")
    if name.endswith(".gguf") or model.startswith(("~", ".")) or os.path.isabs(model):
        return Path(os.path.expanduser(model)).absolute()
    raise LocalModelError(
        f"There is no local model {model!r}. Name one of {', '.join(NAMED)}, a Hugging Face "
        "repository of GGUF files (owner/repo or owner/repo:Q4_K_M), or a .gguf file's path."
    )


def parts(name: str) -> list[str]:
    """The names of all the files of the model that `name` is one file of, in order."""
    match = _PART.search(name)
    if not match:
        return [name]
    numbers = range(1, max(int(match[1]), 1) + 1)
    return [_PART.sub(f"-{number:05}-of-{match[1]}", name) for number in numbers]


def choose(remote: Remote, files: Iterable[str]) -> list[str]:
    """Pick the files of one model from a repository's listing."""
    # An mmproj file is a vision adapter and an imatrix file is calibration data.
    ggufs = [file for file in files if file.lower().endswith(".gguf")]
    helpers = re.compile(r"mmproj|(^|[/._-])imatrix\.gguf$", re.IGNORECASE)
    models = sorted({parts(file)[0] for file in ggufs if not helpers.search(file)})
    if not models:
        raise LocalModelError(
            f"The repository {remote.repository} has no GGUF model. Name one that does: "
            "their names usually end in -GGUF."
        )
    for wanted in [remote.choice] if remote.choice else _PREFERRED:
        if found := [model for model in models if _fits(model, wanted)]:
            return parts(min(found, key=len))
    if len(models) == 1 and not remote.choice:
        return parts(models[0])
    raise LocalModelError(
        f"The repository {remote.repository} has no {remote.choice or 'usual quantization'}. "
        f"Put one of its files after a colon: {', '.join(map(repr, models))}."
    )


def _fits(model: str, wanted: str) -> bool:
    model = model.lower()
    if wanted.endswith(".gguf"):
        return f"/{model}".endswith(f"/{parts(wanted)[0]}")
    # Whole words only: Q4_K is not Q4_K_M, nor F16 BF16.
    return bool(re.search(rf"(^|[/._-]){re.escape(wanted)}[/.-]", model))
