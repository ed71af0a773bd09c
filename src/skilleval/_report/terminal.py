"""A summary as plain text."""

from __future__ import annotations

import re
import unicodedata

from skilleval._report.blocks import Block, Bullets, Passage, Summary, Table, cell_text, paragraphs

# An agent's text must not be able to move the cursor or recolour the terminal.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def as_text(summary: Summary) -> str:
    return "\n\n".join("\n".join(map(_block, paragraph)) for paragraph in paragraphs(summary))


def _block(block: Block) -> str:
    if isinstance(block, Table):
        return _table(block)
    if isinstance(block, Bullets):
        return "\n".join("- " + printable(item).replace("\n", "\n    ") for item in block.items)
    if isinstance(block, Passage):
        label = [f"[{block.label}]"] if block.label else []
        return printable("\n".join([*label, *(f"  | {line}".rstrip() for line in block.text.splitlines())]))
    return printable(block.text.rstrip("\n"))


def _table(table: Table) -> str:
    rows = [[printable(" ".join(cell_text(cell).split())) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    padded = ((cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)) for row in rows)
    return "\n".join("  ".join(row).rstrip() for row in padded)


def _width(text: str) -> int:
    return sum(
        2 if unicodedata.east_asian_width(character) in "WF" else not unicodedata.combining(character)
        for character in text
    )
