"""How format 1 hashed a plugin's code. Its runs and models are recognised by this, and nothing new is stored under it.

It hashed the source of a plugin's file with the modules beside it, or the bytecode of a notebook's definitions.
"""

import ast
import dis
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from swathbench.platform.hashing import digest
from swathbench.platform.identity.code import Code
from swathbench.platform.plugins import Plugin

_BUILT_INS_AT_VERSION_1 = {
    "a2s2k-resnet": "b03c602285bea14ccb37313623550dba",
    "blended-stats": "ba9e19619786378e09ed49e8754c518a",
    "bn-stats": "4fb8ccc5a37ac31f16016c88d3bd25ae",
    "contextualnet": "78235eb193dd3d57c0b6605f9d1ec2ec",
    "dpyresnet": "96176158f9901d14d38ac0a0254db7ef",
    "frm-cnn": "5cba406c5191f5be8e1ad9bbc3c39295",
    "frm-snn": "5cba406c5191f5be8e1ad9bbc3c39295",
    "frm-snn-13": "5cba406c5191f5be8e1ad9bbc3c39295",
    "frm-snn-35": "5cba406c5191f5be8e1ad9bbc3c39295",
    "frm-snn-eco": "fb75de24eb3c6a6bc5d6d8f743c085f8",
    "frm-snn-text": "5cba406c5191f5be8e1ad9bbc3c39295",
    "frm-snn-w1": "5cba406c5191f5be8e1ad9bbc3c39295",
    "frm-snn-w3": "5cba406c5191f5be8e1ad9bbc3c39295",
    "guided-lda": "472c0a12c2955df8b381852682ccc89d",
    "hybridsn": "b059d4875118d6048bb396a4f8d6171d",
    "none": "351c73662a5e329f11c6037783cc601b",
    "position": "de9ad15f5be857434b98b09214e377b6",
    "presnet": "78fb204ab74051be41539ed52fcc7e63",
    "random-forest": "c9e7b9d2c83bfd229dbc177f686bf473",
    "resnet34": "df3d0e8cbc048a0a5dd508129900879e",
    "running-stats": "134f360e612873f3099e3f4cf1328368",
    "snn-dp": "b18e9a5364bc8a0108921c06cbc37ade",
    "snn-ssem": "91b7ba5f430ce18d4910ff8dcc50d315",
    "ssftt": "ab9d3ce1b3c8e1b9a63a236f7b00295e",
    "ssrn": "dbfa899d204378d5a5e10407c2cb3179",
    "svm": "e564cc0a06bba441daeb6a5f974a559b",
    "tent": "4df13267bb7cdd46a7057a232fca151f",
    "ttt": "6bf855a2dc130351fbf0052de02fb1c1",
    "ttt-rot": "d2d4f021f37d8529f54d89b8bb72cfbd",
    "ttt-sod": "c7bea4fde3b52d6a3251552fead6888a",
    "ttt-sod-lite": "c7bea4fde3b52d6a3251552fead6888a",
    "uda": "4666d5df90b31d20c86947fc20c328ef",
}


def former_code(plugin: Plugin, definitions: Sequence[Callable[..., Any]]) -> str | None:
    """The hash that format 1 gave this code."""
    if plugin.is_built_in:
        return _BUILT_INS_AT_VERSION_1.get(plugin.name) if plugin.version == 1 else None
    try:
        if _had_file(plugin):
            return _fingerprint(_sources(plugin).values())
        return _object_fingerprint(definitions)
    except (OSError, SyntaxError, ValueError):  # which format 1 could not run either
        return None


def covered_all(plugin: Plugin, code: Code) -> bool:
    """Whether that hash covered all of the code, so that its runs cannot have been made by other code."""
    if plugin.is_built_in:
        return True
    if plugin.version is not None or code.libraries or code.unhashable or code.edited:
        return False
    if not _had_file(plugin):
        return not code.modules and not code.met_instances
    covered = _sources(plugin) if code.modules else {}
    return all(file.path in covered or not file.text.strip() for file in code.modules.values())


def _had_file(plugin: Plugin) -> bool:
    return plugin.file is not None and "<" not in plugin.factory.__qualname__


def _sources(plugin: Plugin) -> dict[Path, bytes]:
    assert plugin.file
    return _source_files(plugin.file, plugin.factory.__module__)


def _source_files(path: Path, module: str) -> dict[Path, bytes]:
    """Reads a plugin's file and, recursively, the modules beside or below it that it imports.

    Args:
        path: The file.
        module: Its dotted name, which tells where its absolute imports start from.
    """
    root = path.parents[module.count(".") + (path.stem == "__init__")]
    sources: dict[Path, bytes] = {}
    waiting = [path]
    while waiting:
        if (file := waiting.pop()) not in sources:
            sources[file] = file.read_bytes()
            imported = _imported_files(ast.parse(sources[file]), file, root, path.parent)
            waiting += [found for found in imported if found.is_file()]
    return sources


def _fingerprint(sources: Iterable[bytes]) -> str:
    """Hashes what the sources do."""
    return digest(sorted(ast.unparse(_WithoutDocstrings().visit(ast.parse(source))) for source in sources))


def _object_fingerprint(definitions: Iterable[Any]) -> str:
    """Hashes classes and functions that have no file of their own, with all that they use of their script."""
    definitions = list(definitions)
    home, seen = {it.__module__ for it in definitions}, set()

    def described(value: Any) -> Any:
        value = getattr(value, "__func__", None) or getattr(value, "fget", None) or value
        if isinstance(value, CodeType):
            steps = (it for it in dis.get_instructions(value) if it.opname != "NOP")
            return [
                [it.opname, described(value.co_consts[it.arg or 0] if it.opcode in dis.hasconst else it.argval)]
                for it in steps
            ]
        if isinstance(value, list | tuple):
            return list(map(described, value))
        if isinstance(value, dict):
            return {str(key): described(item) for key, item in value.items()}
        if isinstance(value, np.ndarray) or hasattr(type(value), "__torch_function__"):
            return digest(value.tolist())
        if not isinstance(value, ModuleType | FunctionType | type):
            return re.sub(
                r" at 0x\w+", "", repr(sorted(map(repr, value)) if isinstance(value, set | frozenset) else value)
            )
        module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
        if isinstance(value, ModuleType) or value.__module__ not in home or value in seen:
            return [value.__name__, None if getattr(module, "__name__", None) in home else _local_code(module)]
        seen.add(value)
        if isinstance(value, type):
            members = {
                name: it for name, it in vars(value).items() if callable(it) or not name.startswith(("__", "_abc"))
            }
            return described([value.__bases__, members])
        used = {name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__}
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return described([value.__code__, value.__defaults__, value.__kwdefaults__, used, cells])

    return digest(described(definitions))


def _names(code: CodeType) -> list[str]:
    own = [it.argval for it in dis.get_instructions(code) if it.opname == "LOAD_GLOBAL"]
    return own + [name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names(inner)]


def _local_code(module: ModuleType | None) -> str | None:
    file = Path(getattr(module, "__file__", None) or "/")
    if file.suffix != ".py" or file.parent not in (Path.cwd(), Path(sys.path[0])):
        return None
    return _fingerprint(_source_files(file.resolve(), file.stem.replace(".", "_")).values())


def _imported_files(tree: ast.AST, file: Path, root: Path, folder: Path) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            start, names, relative = root, [alias.name for alias in node.names], False
        elif isinstance(node, ast.ImportFrom):
            start, relative = (file.parents[node.level - 1], True) if node.level else (root, False)
            names = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
        else:
            continue
        for name in names:
            target = start
            for part in name.split("."):
                target /= part
                candidates = (target.with_name(f"{part}.py"), target / "__init__.py")
                yield from (found for found in candidates if relative or found.is_relative_to(folder))


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_Pass(self, node: ast.Pass) -> None:
        """Drops `pass` too, since it stands wherever a lone docstring stood."""
