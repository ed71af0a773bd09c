"""Cases from rows of Python data, such as a DataFrame's. The columns are those of a CSV file of cases."""

from __future__ import annotations

import math
import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

from attrs import evolve

from skilleval._core.case import Case
from skilleval._core.errors import ConfigError, Problem, raise_problems, suggest
from skilleval._parsing.document import MAX_DEPTH, NO_LINE, Findings, Node, Value
from skilleval._parsing.python_data import DataLimits, data_node
from skilleval._suite.dataset import Dataset
from skilleval._suite.formats.common import unique_cases
from skilleval._suite.formats.loose import keys
from skilleval._suite.formats.loose.cases import read_case
from skilleval._suite.formats.loose.entries import Entry
from skilleval._suite.formats.loose.routing import SuiteSkills, expected_skills, forbidden_skills
from skilleval._suite.formats.loose.suite import case_ids, is_draft
from skilleval._suite.formats.native.read import read_case as read_native_case
from skilleval._suite.formats.tables import blank_expectation, row_members
from skilleval.backends._task import OVERRIDABLE

_OWN_FIELDS = ("judges", "overrides", "annotations")
"""The fields of a Case that a CSV file cannot hold. They are read as in skilleval's own format."""


def read_records(rows: Iterable[Mapping[str, Any]] | Any) -> Dataset:
    """The cases of these rows. Raises ConfigError with every problem."""
    findings = Findings()
    table = _with_whole_numbers(_rows(rows))
    nodes = data_node({"rows": table}, findings, DataLimits(), Path.cwd())["rows"].items()
    # A spreadsheet's empty rows are left out, as they are from a CSV file.
    nodes = [node for node in nodes if any(cell.data not in (None, "") for cell in node.value.data.values())]
    own_fields = [_own_fields(node) for node in nodes]
    entries = [Entry(_as_table_row(node, own)) for node, own in zip(nodes, own_fields, strict=True)]
    named = [name for entry in entries for name in (*expected_skills(entry.fields), *forbidden_skills(entry.fields))]
    catalogue = list(dict.fromkeys(named))
    skills = SuiteSkills((), catalogue=catalogue, installed=catalogue)
    built = []
    for entry, own, case_id in zip(entries, own_fields, case_ids(entries), strict=True):
        case = read_case(entry, case_id, folders=[Path.cwd()], skills=skills, inherited={})
        built.append((entry.node, _with_own_fields(case, own)))
    cases = unique_cases(built)
    findings.settle()
    drafts = [case for case in cases if is_draft(case.annotations)]
    dataset = Dataset((case for case in cases if not is_draft(case.annotations)), drafts=drafts)
    return dataset._from(left_out=tuple(findings.left_out))


def _rows(rows: Any) -> list[dict[str, Any]]:
    if hasattr(rows, "columns") and hasattr(rows, "itertuples"):
        rows = rows.reset_index() if any(rows.index.names) and set(rows.columns).isdisjoint(rows.index.names) else rows
        repeated = [name for name, count in Counter(rows.columns).items() if count > 1]
        raise_problems(f'Two columns are called "{name}". Rename or remove one.' for name in repeated)
        rows = [dict(zip(rows.columns, cells, strict=True)) for cells in rows.itertuples(index=False, name=None)]
    if isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Iterable):
        fix = 'Give a DataFrame, or a list such as [{"prompt": "..."}]. For a file, use Dataset.load(path).'
        raise ConfigError(f"rows: a {type(rows).__name__} is not a list of rows. {fix}")
    listed = list(rows)
    raise_problems(
        Problem(f'expected a mapping, found {type(row).__name__}. Write it as {{"prompt": "..."}}.', key=f"rows[{n}]")
        for n, row in enumerate(listed)
        if not isinstance(row, Mapping)
    )
    return [{str(column): _python_value(cell) for column, cell in row.items()} for row in listed]


def _python_value(value: Any, depth: int = 0) -> Any:
    """A cell without the types of numpy and pandas. Whatever stands for a missing value becomes None."""
    pandas, numpy = sys.modules.get("pandas"), sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.datetime64):
        value = value.astype("datetime64[us]").item()
    elif numpy and isinstance(value, numpy.float32 | numpy.float16):
        value = float(str(value))  # As a Python float, its 0.1 would be 0.10000000149.
    elif numpy and isinstance(value, numpy.generic | numpy.ndarray):
        value = value.tolist()
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, Decimal):
        return None if value.is_nan() else str(value)
    if depth <= MAX_DEPTH and isinstance(value, Mapping):
        return {key: _python_value(item, depth + 1) for key, item in value.items()}
    if depth <= MAX_DEPTH and isinstance(value, list | tuple | set | frozenset):
        items = value if isinstance(value, list | tuple) else sorted(value, key=str)
        return [_python_value(item, depth + 1) for item in items]
    return value


def _with_whole_numbers(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """One missing value makes pandas turn a column of integers into floats, so that the id 7 would be "7.0"."""
    for column in {column for row in rows for column in row}:
        cells = [row[column] for row in rows if column in row]
        is_whole = all(cell is None or (isinstance(cell, float) and cell.is_integer()) for cell in cells)
        if is_whole and (None in cells or keys.spelled(column) in (*keys.ID, *keys.FLAG, *keys.OPPOSITE_FLAG)):
            for row in rows:
                if row.get(column) is not None:
                    row[column] = int(row[column])
    return rows


def _own_fields(row: Node) -> Node:
    """The cells that are read as in skilleval's own format. Files are among them when given by name."""
    names = [name for name in _OWN_FIELDS if row[name].is_set and row[name].value.data != ""]
    if row["files"].is_mapping and any(not isinstance(file.value.data, str) for file in row["files"].fields().values()):
        names.append("files")
    return evolve(row, value=Value({name: row[name].value for name in names}, NO_LINE))


def _as_table_row(row: Node, own: Node) -> Node:
    cells = [(column, cell) for column, cell in row.value.data.items() if column not in (*own.value.data, *_OWN_FIELDS)]
    members = row_members(cells, NO_LINE)
    if "judges" not in own:
        members |= blank_expectation(row.value.data, NO_LINE, members)
    return evolve(row, value=Value(members, NO_LINE))


def _with_own_fields(case: Case | None, own: Node) -> Case | None:
    if not own.value.data:
        return case
    for name in own["overrides"].fields().keys() - OVERRIDABLE:
        own["overrides"][name].complain(f"a case cannot override this. {suggest(name, OVERRIDABLE)}")
    more = read_native_case(evolve(own, value=Value({"id": Value("row", NO_LINE), **own.value.data}, NO_LINE)))
    if case is None or more is None:
        return None
    return evolve(
        case,
        files={**case.files, **more.files},
        judges=(*case.judges, *more.judges),
        overrides={**case.overrides, **more.overrides},
        annotations={**case.annotations, **more.annotations},
    )
