"""What a live function does: its source where that is what was compiled, and the globals that it reads."""

import ast
import dis
import linecache
import warnings
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from types import CodeType
from typing import Any

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")


class Source:
    """A file as it is now, or a notebook's cell."""

    def __init__(self, filename: str) -> None:
        self._filename = filename
        path = Path(filename)
        text = path.read_bytes() if path.is_file() else "".join(linecache.getlines(filename))
        try:
            with warnings.catch_warnings(action="ignore"):
                self.tree = ast.parse(text)
        except (SyntaxError, ValueError):
            self.tree = ast.Module([], [])

    def node_of(self, code: CodeType) -> FunctionNode | None:
        """The definition that compiles to this code. There is none if the source was edited, or is gone."""
        wanted = _compared(code)
        for candidate in self._compiled.get(code.co_qualname, []):
            if _compared(candidate) == wanted:
                return _among(self._nodes.get((candidate.co_name, candidate.co_firstlineno), []), candidate)
        return None

    @cached_property
    def _compiled(self) -> dict[str, list[CodeType]]:
        """A notebook compiles each statement by itself, which can give other bytecode than the whole does."""
        found: dict[str, list[CodeType]] = {}
        for statements in (self.tree.body, *([statement] for statement in self.tree.body)):
            try:
                with warnings.catch_warnings(action="ignore"):
                    compiled = compile(ast.Module(statements, []), self._filename, "exec", dont_inherit=True)
            except SyntaxError:  # such as a notebook's `await`
                continue
            for code in nested_code(compiled):
                found.setdefault(code.co_qualname, []).append(code)
        return found

    @cached_property
    def _nodes(self) -> dict[tuple[str, int], list[FunctionNode]]:
        found: dict[tuple[str, int], list[FunctionNode]] = {}
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Lambda):
                found.setdefault(("<lambda>", node.lineno), []).append(node)
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                first_line = min(part.lineno for part in (node, *node.decorator_list))
                found.setdefault((node.name, first_line), []).append(node)
        return found


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """Some code, and that of the functions, classes and comprehensions in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def global_reads(code: CodeType) -> list[tuple[str, ...]]:
    """Each global that the code reads, with the attributes that it then takes: `config.SCALE` is (config, SCALE)."""
    reads = set()
    for inner in nested_code(code):
        chain: list[str] = []
        for step in dis.get_instructions(inner):
            if chain and step.opname in _ATTRIBUTE_LOADS:
                chain.append(step.argval)
            elif step.opname != "EXTENDED_ARG":
                reads.add(tuple(chain))
                chain = [step.argval] if step.opname in _GLOBAL_LOADS else []
    return sorted(reads - {()})


def imported_names(code: CodeType) -> Iterator[str]:
    """What code without a source imports, with a dot for each level of a relative import."""
    for inner in nested_code(code):
        steps = [step for step in dis.get_instructions(inner) if step.opname != "EXTENDED_ARG"]
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                module = "." * level.argval + step.argval
                yield module
                yield from (f"{module}{'.' if step.argval else ''}{member}" for member in members.argval or ())


def bytecode(code: CodeType) -> list[Any]:
    """Stands in for a source that is gone. It differs between versions of Python."""
    described: list[Any] = [code.co_varnames, code.co_argcount, code.co_exceptiontable.hex()]
    for step in dis.get_instructions(code):
        value = code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval
        if step.opname != "NOP":
            described.append([step.opname, bytecode(value) if isinstance(value, CodeType) else _constant(value)])
    return described


def _among(nodes: list[FunctionNode], code: CodeType) -> FunctionNode | None:
    """Tells apart the lambdas of one line: the right one's body is where the code's instructions come from."""
    if len(nodes) == 1:
        return nodes[0]
    spans = [span for span in code.co_positions() if None not in span and span[2:] != (0, 0)]
    holding = []
    for node in nodes:
        assert isinstance(node, ast.Lambda)
        start, end = (node.body.lineno, node.body.col_offset), (node.body.end_lineno, node.body.end_col_offset)
        if any(start <= (span[0], span[2]) and (span[1], span[3]) <= end for span in spans):
            holding.append(node)
    return holding[0] if len(holding) == 1 else None


def _compared(code: CodeType) -> tuple[Any, ...]:
    """All but the line numbers, which an edit further up moves."""
    constants = [_compared(value) if isinstance(value, CodeType) else _constant(value) for value in code.co_consts]
    return code.co_code, constants, code.co_names, code.co_varnames, code.co_freevars, code.co_exceptiontable


def _constant(value: Any) -> str:
    return ascii(sorted(map(ascii, value)) if isinstance(value, frozenset) else value)
