"""Keeps users' text as text in formats that would otherwise interpret it."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any


def csv_text(rows: Iterable[Iterable[Any]]) -> str:
    """Writes CSV. A text cell that a spreadsheet would run as a formula gets a leading apostrophe."""
    buffer = io.StringIO()
    guarded = (
        [f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell for cell in row]
        for row in rows
    )
    csv.writer(buffer, lineterminator="\n").writerows(guarded)
    return buffer.getvalue()


def markdown_text(text: str) -> str:
    """Escapes whatever Markdown, or HTML within it, would act on."""
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", one_line(text))


def one_line(text: str) -> str:
    """Replaces line breaks and terminal control characters with spaces."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
