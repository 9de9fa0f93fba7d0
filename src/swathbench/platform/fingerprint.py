"""A digest of a plugin's code that ignores comments, docstrings and layout."""

import ast
import dis
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from swathbench.platform.errors import InputError
from swathbench.platform.hashing import digest


def source_files(path: Path, module: str) -> dict[Path, bytes]:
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


def fingerprint(sources: Iterable[bytes]) -> str:
    """Hashes what the sources do."""
    return digest(sorted(ast.unparse(_WithoutDocstrings().visit(ast.parse(source))) for source in sources))


def file_fingerprint(file: Path) -> str:
    """Hashes a plugin file's code without running it."""
    try:
        return fingerprint(source_files(file.resolve(), file.stem.replace(".", "_")).values())
    except (SyntaxError, ValueError) as error:
        raise InputError(f"plugin file {file}: {error}") from None


def object_fingerprint(definitions: Iterable[Any]) -> str:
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
    return file_fingerprint(file) if file.suffix == ".py" and file.parent in (Path.cwd(), Path(sys.path[0])) else None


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
