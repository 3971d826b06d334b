"""Building the JavaScript files and their runtime. The wheel holds the sources, but no Pyodide."""

import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import fastjsonschema
import filelock
import platformdirs

from clientagent.errors import AgentError

_PACKAGE = Path(__file__).parents[2]
_BUILD_TOOLS = ("esbuild", "pyodide")
_OLDEST_NODE = 20


def build(out_dir: str | os.PathLike[str]) -> Path:
    """Write what `npm run build` does into a folder, unless it is there and up to date.

    The first build has npm fetch Pyodide into the user's cache folder.
    """
    node = _node()
    # An installed wheel has the npm project inside the package, and a clone has it at its root.
    project = _PACKAGE / "npm" if (_PACKAGE / "npm").is_dir() else _PACKAGE.parents[1]
    if not all((project / "node_modules" / tool).is_dir() for tool in _BUILD_TOOLS):
        project = _installed_copy(project)
    out = Path(out_dir).absolute()
    libraries = {"CLIENTAGENT_PYTHON_LIBRARIES": str(Path(fastjsonschema.__file__).parents[1])}
    script = str(project / "js" / "build.mjs")
    _run([node, script, str(out), str(_PACKAGE.parent)], project, **libraries)
    return out


def _node() -> str:
    found = "there is none on PATH"
    if (node := shutil.which("node")) is not None:
        version = _run([node, "--version"]).strip()
        major = version.lstrip("v").partition(".")[0]
        if major.isdigit() and int(major) >= _OLDEST_NODE:
            return node
        found = f"{node} is {version}"
    raise AgentError(
        f"Building the page's runtime needs Node {_OLDEST_NODE} or newer, and {found}. "
        "Install it from https://nodejs.org, and try again."
    )


def _installed_copy(project: Path) -> Path:
    """A copy of the npm project in the cache, with the build's tools at their locked versions."""
    sources = [p for p in sorted((project / "js").rglob("*")) if p.is_file()]
    sources.append(project / "package-lock.json")
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    home = os.environ.get("CLIENTAGENT_HOME")
    cache = Path(home).expanduser() if home else platformdirs.user_cache_path("clientagent", False)
    copy = cache.absolute() / "npm" / digest[:16]
    copy.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(copy / "lock"):
        if not (copy / "js").is_dir():
            if (npm := shutil.which("npm")) is None:
                raise AgentError("Building the page's runtime needs npm, which comes with Node.")
            versions = json.loads((project / "package.json").read_bytes())["devDependencies"]
            tools = {"devDependencies": {tool: versions[tool] for tool in _BUILD_TOOLS}}
            (copy / "package.json").write_text(json.dumps({"type": "module", **tools}))
            shutil.copyfile(project / "package-lock.json", copy / "package-lock.json")
            _run([npm, "install", "--include=dev", "--ignore-scripts", "--no-audit"], copy)
            # Last and in one step, since it marks the copy as whole.
            shutil.copytree(project / "js", copy / "js.new", dirs_exist_ok=True)
            (copy / "js.new").rename(copy / "js")
    return copy


def _run(command: list[str], folder: Path | None = None, **variables: str) -> str:
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | variables,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        raise AgentError(
            f"Building the page's runtime failed in {Path(command[0]).name}:\n"
            f"{done.stderr.strip()[-2000:]}"
        )
    return done.stdout
