"""Which files an untrusted suite may put in a workspace. They are allowed by list, since any program may be the agent.

A program looks for its settings in hidden folders, at the top of the folder that it works in, and inside a skill.
"""

from __future__ import annotations

import json
import posixpath
import re
from contextlib import suppress

_DOCUMENTS = (
    *("md", "mdx", "markdown", "txt", "rst", "tex", "bib", "log", "html", "htm", "eml", "ics", "vcf", "srt", "vtt"),
    *("pdf", "rtf", "docx", "xlsx", "pptx", "doc", "xls", "ppt", "dotx", "xlsm", "potx", "odt", "ods", "odp", "epub"),
    *("csv", "tsv", "jsonl", "ndjson", "geojson", "parquet", "sqlite", "db", "bin", "dat", "zip", "gz", "tar"),
    *("png", "jpg", "jpeg", "gif", "svg", "webp", "bmp", "ico", "tif", "tiff", "mp3", "wav", "mp4", "mov"),
    *("ttf", "otf", "woff", "woff2", "xsd", "diff", "patch", "ipynb"),
)
_SOURCE = (
    *("py", "js", "mjs", "cjs", "jsx", "ts", "tsx", "vue", "svelte", "css", "scss", "sh", "sql", "r", "rb", "php"),
    *("go", "rs", "java", "kt", "swift", "c", "h", "cpp", "hpp", "cs"),
)
_NAMES = (
    *("license", "notice", "readme", "makefile", "dockerfile", "package.json", "metadata.json"),
    *(".gitignore", ".gitkeep", ".keep", ".editorconfig", ".env.example", ".ds_store"),
)
_DATA_WORDS = "data|input|output|sample|example|test|case|eval|expected|result|report|schema"
_DATA_NAME = re.compile(rf"({_DATA_WORDS})s?([\W\d_][^.]*)?(\.\w+)?")
_SKILL_FOLDERS = ("assets", "references", "reference", "scripts", "templates", "examples", "data", "evals", "tests")
_PROSE = ("readme", "license", "notice", "changelog", "contributing", "notes", "todo", "skill")


def kind_fault(path: str, content: bytes, *, is_in_skill: bool) -> str | None:
    """How to get a file allowed that could hold settings. `path` is in lower case, from the workspace or the skill."""
    top, _, below = path.partition("/")
    name = posixpath.basename(path)
    stem, _, extension = name.rpartition(".")
    is_allowed = (
        (bool(below) and (not is_in_skill or top in _SKILL_FOLDERS))
        or name in _NAMES
        or _DATA_NAME.fullmatch(name) is not None
        or (bool(stem) and extension in _DOCUMENTS)
        # Settings that are written as code have a name such as tool.config.js.
        or (bool(stem) and extension in _SOURCE and "." not in stem)
        or (extension == "json" and _is_list(content))
    )
    if is_allowed:
        return None
    return f"Move it into one of: {', '.join(_SKILL_FOLDERS)}." if is_in_skill else f"Move it to data/{name:.60}."


def may_be_instructions(path: str) -> bool:
    """Each program has its own file of instructions, named in capitals like AGENTS.md, at the top of the workspace."""
    stem = path.partition(".")[0]
    return "/" not in path and path.casefold().endswith(".md") and stem.isupper() and stem.casefold() not in _PROSE


def _is_list(content: bytes) -> bool:
    """Settings are keys and values, so a list is data."""
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(content), list)
    return False
