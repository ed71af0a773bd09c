"""Writing YAML that reads back the same under YAML 1.1 and 1.2."""

from __future__ import annotations

import io
import re
from typing import Any

from skilleval._io.json_data import to_jsonable

_PLAIN = re.compile(r"[^\W\d][\w ./,()?!'+-]*(?<! )")
_NOT_TEXT = frozenset({"true", "false", "yes", "no", "on", "off", "y", "n", "null"})
_FITS_A_BLOCK = re.compile(r"\S(?:[^\n]*\S)?(?:\n+[^\n]*\S)+\n?")


def yaml_text(data: Any) -> str:
    """`data` as a block-style YAML document, with its keys in their original order."""
    from ruamel.yaml import YAML
    from ruamel.yaml.representer import SafeRepresenter

    class Representer(SafeRepresenter):
        def ignore_aliases(self, data: Any) -> bool:
            return True

    Representer.add_representer(str, _text)
    Representer.add_representer(float, _float)
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = Representer
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 2**30
    if isinstance(data, dict):
        yaml.indent(mapping=2, sequence=4, offset=2)
    stream = io.StringIO()
    yaml.dump(to_jsonable(data), stream)
    return stream.getvalue()


def _text(representer: Any, text: str) -> Any:
    style: str | None = '"'
    if _PLAIN.fullmatch(text) and text.lower() not in _NOT_TEXT:
        style = None
    elif _FITS_A_BLOCK.fullmatch(text) and text.replace("\n", "").isprintable():
        style = "|"
    return representer.represent_scalar("tag:yaml.org,2002:str", text, style=style)


def _float(representer: Any, number: float) -> Any:
    # YAML 1.1 takes 1e-07 for text.
    text = repr(number) if "." in repr(number) else repr(number).replace("e", ".0e")
    return representer.represent_scalar("tag:yaml.org,2002:float", text)
