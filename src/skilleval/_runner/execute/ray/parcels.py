"""Files on their way to a worker, in pieces of a bounded size. Everything here blocks."""

from __future__ import annotations

import io
import os
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypeAlias

from attrs import field, frozen

PIECE_BYTES = 4 * 1024 * 1024

_BYTES_FOR_A_NAME = 256


@frozen
class Chunk:
    """One piece of a file."""

    name: str
    offset: int
    content: bytes = field(repr=False)
    is_executable: bool
    modified_ns: int | None


Piece: TypeAlias = list[Chunk]


def pieces_of(files: Mapping[str, Path | bytes]) -> Iterator[Piece]:
    piece: Piece = []
    size = 0
    for name, source in files.items():
        for chunk in _chunks(name, source):
            piece.append(chunk)
            size += len(chunk.content) + _BYTES_FOR_A_NAME
            if size >= PIECE_BYTES:
                yield piece
                piece, size = [], 0
    if piece:
        yield piece


def _chunks(name: str, source: Path | bytes) -> Iterator[Chunk]:
    status = source.stat() if isinstance(source, Path) else None
    is_executable = bool(status and status.st_mode & stat.S_IXUSR)
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        offset = 0
        while True:
            content = file.read(PIECE_BYTES)
            yield Chunk(name, offset, content, is_executable, status.st_mtime_ns if status else None)
            if len(content) < PIECE_BYTES:
                return
            offset += len(content)


def unpack(piece: Piece, folder: Path) -> None:
    for chunk in piece:
        path = folder / chunk.name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab" if chunk.offset else "wb") as file:
            file.write(chunk.content)
        if chunk.modified_ns is not None:
            os.utime(path, ns=(chunk.modified_ns, chunk.modified_ns))
        if chunk.is_executable:
            path.chmod(0o755)
