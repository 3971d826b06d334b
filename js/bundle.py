"""Runs in Pyodide at build time: zips, precompiled, the modules that a page can come to import."""

import ast
import importlib
import io
import marshal
import site
import sys
import zipfile
from collections.abc import Iterator
from importlib.util import MAGIC_NUMBER
from pathlib import Path

NOT_FOR_SCRIPTS = tuple(
    f"clientagent.{name}"
    for name in (
        *("__main__", "cli", "testing", "npm", "hosts.native", "mcp.configs"),
        *("panels.terminal", "panels.notebook"),
    )
)
# What the standard library imports only when it comes to need it, out of sight of `imports_of`.
LOADED_LATE = (
    *("encodings.ascii", "encodings.latin_1", "encodings.utf_8_sig", "encodings.unicode_escape"),
    *("encodings.utf_16", "encodings.utf_16_be", "encodings.utf_16_le"),
    *("encodings.utf_32", "encodings.utf_32_be", "encodings.utf_32_le"),
    *("ipaddress", "linecache", "tokenize", "warnings"),
)
# A stock Pyodide loads these as it starts, for TLS sockets and for installing packages.
UNUSED = {"ssl", "_ssl", "bz2", "compression", "lzma", "shutil", "tempfile", "zipfile"}
NO_INSTALLER = f"""
from pathlib import Path
SITE_PACKAGES, DSO_DIR = Path({site.getsitepackages()[0]!r}), Path("/usr/lib")
def init_loaded_packages(): pass
"""


def dotted(path: Path, root: Path) -> str:
    return ".".join(path.relative_to(root).with_suffix("").parts)


def imports_of(path: Path) -> Iterator[str]:
    """The modules that a file imports, inside its functions too."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module


def can_import(name: str) -> bool:
    """False if the module needs a library that only Python programs have, such as pydantic."""
    try:
        importlib.import_module(name)
    except ModuleNotFoundError as error:
        if (error.name or "").startswith("clientagent"):
            raise
        return False
    return True


def import_all(source: Path) -> list[str]:
    """Import everything that a page can, and return the names that were asked for."""
    names = {"fastjsonschema", *LOADED_LATE}
    for name in names:
        importlib.import_module(name)
    for path in sorted(source.glob("clientagent/**/*.py")):
        name = dotted(path, source).removesuffix(".__init__")
        if not name.startswith(NOT_FOR_SCRIPTS) and can_import(name):
            wanted = {name, *imports_of(path)}
            names |= {n for n in wanted if not n.startswith(NOT_FOR_SCRIPTS) and can_import(n)}
    return sorted(names)


def loaded_sources(source: Path) -> dict[str, bytes]:
    """The source of each loaded module, under its path in the zip."""
    sources = {}
    for name, module in list(sys.modules.items()):
        spec = getattr(module, "__spec__", None)
        if spec and spec.has_location and name.partition(".")[0] not in UNUSED:
            root = getattr(spec.loader, "archive", source)
            sources[str(Path(spec.origin).relative_to(root))] = spec.loader.get_data(spec.origin)
    return sources | {"pyodide/_package_loader.py": NO_INSTALLER.encode()}


def bundle(folder: str) -> tuple[bytes, list[str]]:
    """The zip, and the modules that it must offer. HTTP compresses it better than zip would."""
    source = Path(folder)
    sys.dont_write_bytecode = True
    sys.path.insert(0, folder)
    names = import_all(source)
    contents = {}
    for name, text in loaded_sources(source).items():
        code = compile(text, name, "exec", optimize=2, dont_inherit=True)
        # The header of a .pyc that is never checked against its source (PEP 552).
        contents[f"{name}c"] = MAGIC_NUMBER + b"\1" + bytes(11) + marshal.dumps(code)
    for path in (*source.glob("clientagent/**/*.css"), *source.glob("*.dist-info/**/LICENSE*")):
        if not dotted(path, source).startswith(NOT_FOR_SCRIPTS):
            contents[str(path.relative_to(source))] = path.read_bytes()
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        for name, content in sorted(contents.items()):
            archive.writestr(zipfile.ZipInfo(name), content)
    return output.getvalue(), names
