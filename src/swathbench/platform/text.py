"""Keeps users' text as text in formats that would otherwise interpret it."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from typing import Any

_FORMULA = tuple("=+-@\t\r")
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*`"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "µ": r"$\mu$",
        "†": r"$^\dagger$",
        "‡": r"$^\ddagger$",
        "↑": r"$\uparrow$",
        "≈": r"$\approx$",
        "≥": r"$\geq$",
        "✓": r"$\checkmark$",
    }
)


def csv_text(rows: Iterable[Iterable[Any]]) -> str:
    """Writes CSV. A text cell that a spreadsheet would run as a formula gets a leading apostrophe."""
    buffer = io.StringIO()
    guarded = (
        [f"'{cell}" if isinstance(cell, str) and cell.lstrip("'").startswith(_FORMULA) else cell for cell in row]
        for row in rows
    )
    csv.writer(buffer, lineterminator="\n").writerows(guarded)
    return buffer.getvalue()


def unguarded(cell: str) -> str:
    """Undoes what `csv_text` did to a text cell."""
    return cell[1:] if cell.lstrip("'").startswith(_FORMULA) else cell


def class_name(code: int, names: Mapping[int, str]) -> str:
    """What a class is called, whether or not it has been given a name."""
    return names.get(code, f"class {code}")


def latex_text(text: str) -> str:
    """Escapes whatever LaTeX would act on, the ligature of two hyphens included."""
    return re.sub("-(?=-)", "-{}", one_line(text).translate(_LATEX))


def file_name(label: str) -> str:
    """Makes a label safe as one part of a path."""
    return re.sub(r"[^\w=.+-]+", "_", label).strip("_.")[:100] or "_"


def markdown_text(text: str) -> str:
    """Escapes whatever Markdown, or HTML within it, would act on."""
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", one_line(text))


def one_line(text: str) -> str:
    """Replaces line breaks and terminal control characters with spaces."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
