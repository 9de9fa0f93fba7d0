"""A digest of a plugin's code that ignores comments, docstrings and layout."""

import ast
from collections.abc import Iterable, Iterator
from pathlib import Path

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
