"""Runs in Pyodide at build time: zips, precompiled, the modules that a page can come to import."""

import ast
import importlib
import sys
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


def dotted(path: Path, root: Path) -> str:
    return ".".join(path.relative_to(root).with_suffix("").parts)


def imports_of(path: Path) -> set[str]:
    """The modules that a file imports, inside its functions too."""
    names = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.add(node.module)
    return names


def needed_files(package: Path) -> list[str]:
    """Import all that a page can, and return the files of every module that is then loaded."""
    importlib.import_module("fastjsonschema")
    for path in sorted(package.rglob("*.py")):
        name = dotted(path, package.parent)
        if not name.startswith(NOT_FOR_SCRIPTS) and can_import(name.removesuffix(".__init__")):
            for imported in imports_of(path):
                if not imported.startswith(NOT_FOR_SCRIPTS):
                    can_import(imported)
    for name in LOADED_LATE:
        importlib.import_module(name)
    specs = (getattr(module, "__spec__", None) for module in list(sys.modules.values()))
    return [spec.origin for spec in specs if spec is not None and spec.has_location]


def can_import(name: str) -> bool:
    """False if the module needs a library that only Python programs have, such as pydantic."""
    try:
        importlib.import_module(name)
    except ModuleNotFoundError as error:
        if (error.name or "").startswith("clientagent"):
            print(f"{name} needs {error.name}, which is missing.", file=sys.stderr)
        return False
    return True


def bundle(source: str) -> bytes:
    """The zip. It is not compressed, since HTTP's compression does better on the whole."""
    package = Path(source, "clientagent")
    sys.dont_write_bytecode = True
    sys.path.insert(0, source)
    files = needed_files(package)

    import io
    import marshal
    import zipfile
    from importlib.util import MAGIC_NUMBER

    contents = {}
    for root in sys.path:
        if root.endswith(".zip") or root == source:
            folder = Path(root) if root == source else zipfile.Path(root)
            for name in (f.removeprefix(f"{root}/") for f in files if f.startswith(f"{root}/")):
                code = compile((folder / name).read_bytes(), name, "exec", optimize=2)
                # The header of a .pyc that is never checked against its source (PEP 552).
                contents[f"{name}c"] = MAGIC_NUMBER + b"\1" + bytes(11) + marshal.dumps(code)
    for path in (*package.rglob("*.css"), *Path(source).glob("*.dist-info/**/LICENSE*")):
        if not dotted(path, Path(source)).startswith(NOT_FOR_SCRIPTS):
            contents[str(path.relative_to(source))] = path.read_bytes()

    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        for name, content in sorted(contents.items()):
            archive.writestr(zipfile.ZipInfo(name), content)
    return output.getvalue()
