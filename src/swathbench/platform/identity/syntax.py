"""Python source as data that ignores comments, docstrings and layout, and is the same in every version of Python."""

import ast
import hashlib
import json
from contextlib import suppress
from typing import Any

_WITHOUT_EFFECT = ("ctx", "kind", "type_comment", "type_ignores")


def source_digest(source: bytes) -> str:
    """Hashes a whole module. One that does not parse is hashed as it is."""
    with suppress(SyntaxError, ValueError):
        source = json.dumps(normalised(ast.parse(source))).encode()
    return hashlib.sha256(source).hexdigest()


def function_syntax(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> Any:
    """A function's parameters and body. Its name, decorators, annotations and defaults are left out."""
    arguments = node.args
    groups = (arguments.posonlyargs, arguments.args, [arguments.vararg], arguments.kwonlyargs, [arguments.kwarg])
    names = [[argument.arg for argument in group if argument] for group in groups]
    return [type(node).__name__, names, normalised(node.body)]


def normalised(node: Any) -> Any:
    """Turns a syntax tree into JSON data."""
    if isinstance(node, list):
        return [normalised(item) for item in node if not _does_nothing(item)]
    if not isinstance(node, ast.AST):
        return repr(node)
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        return ["JoinedStr", _f_string_parts(node)]
    fields = {}
    for name, value in ast.iter_fields(node):
        # Newer versions add fields, which are empty in code that older ones can read.
        if name not in _WITHOUT_EFFECT and value is not None and value != []:
            fields[name] = normalised(value)
    return [type(node).__name__, sorted(fields.items())]


def _does_nothing(node: Any) -> bool:
    """A docstring, or the `pass` that stands where a lone one stood."""
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _f_string_parts(node: ast.JoinedStr) -> list[Any]:
    """Versions cut the text between an f-string's fields into different pieces, so the pieces are joined."""
    parts: list[Any] = [""]
    for value in node.values:
        if isinstance(value, ast.Constant):
            parts[-1] += value.value
        else:
            parts += [normalised(value), ""]
    return parts
