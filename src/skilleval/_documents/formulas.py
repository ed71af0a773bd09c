"""Formulas and numbers as a workbook stores them."""

from __future__ import annotations

import re

_STRING = re.compile(r'("[^"]*")')
_SPELLING = re.compile(r"_XLFN\.|_XLWS\.|[\s']|(?<=TRUE)\(\)|(?<=FALSE)\(\)")
_DECIMAL = re.compile(r"-?\d+\.\d+(?:[eE][-+]?\d+)?|-?\d[eE][-+]?\d+")
_DECIMAL_IN_FORMULA = re.compile(r"(?<![\w.])\d+\.\d+")
# Another workbook, as in [1]Sheet1!A1 or [other.xlsx]Sheet1!A1; a DDE link, as in program|topic!item; or a function.
_OUTSIDE = re.compile(r"\[[^\[\]]+\][^\[\]!(),+*/&=<>]*!|\||://|\b(?:WEBSERVICE|DDE|RTD|STOCKHISTORY|IMAGE)\(", re.I)
# Many installed versions of LibreOffice lack these, and give an error that Excel would not.
_RECENT = re.compile(
    r"(?:\b|_xlfn\.|_xlws\.)(?:XLOOKUP|XMATCH|FILTER|SORT|SORTBY|UNIQUE|SEQUENCE|RANDARRAY|LET|LAMBDA|ANCHORARRAY"
    r"|SINGLE|TEXTSPLIT|TEXTBEFORE|TEXTAFTER|[VH]STACK|TAKE|DROP|TOCOL|TOROW|CHOOSECOLS|CHOOSEROWS|WRAPROWS|WRAPCOLS"
    r"|EXPAND|GROUPBY|PIVOTBY|REGEXTEST|REGEXEXTRACT|REGEXREPLACE)\(",
    re.I,
)


def normal_number(text: str) -> str:
    """A decimal number to the 15 digits that spreadsheets keep. Any other text is unchanged."""
    return f"{float(text):.15g}" if _DECIMAL.fullmatch(text) else text


def normal_formula(formula: str) -> str:
    """The formula without the differences in spelling between programs."""
    pieces = _STRING.split(formula)
    for index in range(0, len(pieces), 2):
        code = _SPELLING.sub("", pieces[index].upper())
        pieces[index] = _DECIMAL_IN_FORMULA.sub(lambda number: normal_number(number[0]), code)
    return "".join(pieces)


def can_be_calculated(formula: str) -> bool:
    """Whether LibreOffice, with no access to anything outside the file, gives the result that Excel would."""
    code = _STRING.sub("", formula)
    return not _OUTSIDE.search(code) and not _RECENT.search(code)
