"""A report as one HTML page that holds its figures and loads nothing."""

from base64 import b64encode
from collections.abc import Iterable
from html import escape

from swathbench.platform.layout import Table, decorated
from swathbench.platform.reports.selection import Report
from swathbench.platform.reports.tables import report_tables

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; max-width: 78rem; margin: 2rem auto; padding: 0 1rem }
h2 { font-size: 1.1rem; margin: 2.2rem 0 0.2rem }
p, ul, figcaption { color: #555; font-size: 0.88rem; margin: 0.4rem 0 }
div { overflow-x: auto }
table { border-collapse: collapse; border-block: 2px solid #333; font-variant-numeric: tabular-nums }
th, td { padding: 0.25rem 0.7rem; text-align: right; white-space: nowrap }
th { border-bottom: 1px solid #333 }
tr:nth-child(even) td { background: #f4f4f4 }
.name { text-align: left }
figure { margin: 1.5rem 0 }
img { max-width: 100% }
"""


def html_page(report: Report) -> str:
    """Writes the tables, the notes and the figures."""
    from swathbench.platform.reports.figures import figures, rendered

    tables, notes = report_tables(report)
    head = f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<title>{escape(report.name)}</title>'
    parts = [head, f"<style>{_STYLE}</style>", f"<h1>{escape(report.name)}</h1>", *map(_table, tables)]
    parts += ["<h2>Notes</h2>", _bullets(notes)]
    for name, figure in figures(report):
        data = b64encode(rendered(figure, "png", dpi=100)).decode()
        parts.append(f'<figure><img alt="{escape(name)}" src="data:image/png;base64,{data}"></figure>')
    return "\n".join([*parts, "</html>\n"])


def _table(table: Table) -> str:
    def line(cells: list[str], tag: str) -> str:
        opening = [f'<{tag} class="name">' if at < table.text_columns else f"<{tag}>" for at in range(len(cells))]
        texts = (decorated(cell, escape, "<b>{}</b>") for cell in cells)
        return f"<tr>{''.join(f'{start}{text}</{tag}>' for start, text in zip(opening, texts, strict=True))}</tr>"

    grid = "\n".join([line(table.header, "th"), *(line(row, "td") for row in table.rows)])
    heading = f"<h2>{escape(table.title)}</h2>\n<p>{escape(' '.join(table.facts))}</p>"
    return f"{heading}\n<div><table>\n{grid}\n</table></div>\n{_bullets(table.notes)}"


def _bullets(lines: Iterable[str]) -> str:
    items = "".join(f"<li>{escape(line)}</li>" for line in lines)
    return items and f"<ul>{items}</ul>"
