"""The table writer: Markdown formatting, and replacement of marked sections in docs/."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"


class Table(NamedTuple):
    """A result table. `note` is a paragraph that follows it."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""


def format_tables(tables: Iterable[Table]) -> str:
    """Return the tables that have rows as Markdown, with every column but the first right-aligned."""
    blocks = []
    for table in tables:
        if table.rows:
            alignments = ["---"] + ["--:"] * (len(table.header) - 1)
            lines = (f"| {' | '.join(map(str, row))} |" for row in [table.header, alignments, *table.rows])
            blocks += ["\n".join(lines), table.note]
    return "\n\n".join(filter(None, blocks))


def write_section(name: str, text: str) -> None:
    """Replace the text between `<!-- name -->` and `<!-- end -->` in each page of docs/ that has these markers."""
    pattern = re.compile(rf"<!-- {name} -->\n.*?<!-- end -->", re.DOTALL)
    pages = [page for page in DOCS_DIRECTORY.glob("*.md") if pattern.search(page.read_text())]
    if not pages:
        print(f"Not written: no page in {DOCS_DIRECTORY} has the markers <!-- {name} --> and <!-- end -->.")
    for page in pages:
        page.write_text(pattern.sub(lambda _: f"<!-- {name} -->\n{text}\n<!-- end -->", page.read_text()))


def format_duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def format_ratio(ratio: float) -> str:
    return f"{ratio:.1f}×" if ratio < 100 else f"{ratio:,.0f}×"


def format_megabytes(byte_count: float) -> str:
    return f"{byte_count / 1e6:,.0f} MB"


def format_shape(shape: Sequence[int]) -> str:
    return " × ".join(f"{length:,}" for length in shape)
