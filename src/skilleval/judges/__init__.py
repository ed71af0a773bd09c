"""The built-in judges. Any function of a `Context` is a judge too.

Besides its own arguments, every judge here takes these keywords:

- `name`: Its name in results and thresholds. Two judges with one name become "contains" and "contains#2".
- `weight`: How much it counts in the trial's score. A failed check with weight 0 still fails the trial.
- `scored`: With False, its result is only recorded.
- `when`: A function of the `Context`. The judge is skipped in a trial for which this returns false.
- `step`: The id of the one step whose reply and events it sees.
- `timeout`: Seconds that it may take, 300 unless the judge says otherwise. After that, its result is an error.
- `score_range`: The lowest and the highest rating.
- `version`: Your own name for this version of the judge.

A `path` is a file in the workspace. It is collected even if it is not a declared output, but the other judges do not
then search it. If the file is not there, the check fails. An argument that is not valid raises a `ConfigError`.
"""

import typing as _typing

from skilleval._core.lazy import lazy_names as _lazy_names

if _typing.TYPE_CHECKING:
    from skilleval.judges._agent import AgentJudge
    from skilleval.judges._budget import Budget
    from skilleval.judges._check import InlineCheck
    from skilleval.judges._command import Command
    from skilleval.judges._files import FileExists, MinPages
    from skilleval.judges._golden import Golden
    from skilleval.judges._process import ConsultedDocs, NoToolErrors
    from skilleval.judges._rubric import Rubric
    from skilleval.judges._schema import JsonSchema
    from skilleval.judges._skills import SkillUsed
    from skilleval.judges._text import Contains, Regex
    from skilleval.judges._tools import ToolCalled, ToolOrder
else:
    __getattr__, __dir__ = _lazy_names(
        __name__,
        {
            "judges._agent": ["AgentJudge"],
            "judges._budget": ["Budget"],
            "judges._check": ["InlineCheck"],
            "judges._command": ["Command"],
            "judges._files": ["FileExists", "MinPages"],
            "judges._golden": ["Golden"],
            "judges._process": ["ConsultedDocs", "NoToolErrors"],
            "judges._rubric": ["Rubric"],
            "judges._schema": ["JsonSchema"],
            "judges._skills": ["SkillUsed"],
            "judges._text": ["Contains", "Regex"],
            "judges._tools": ["ToolCalled", "ToolOrder"],
        },
    )

__all__ = [
    "AgentJudge",
    "Budget",
    "Command",
    "ConsultedDocs",
    "Contains",
    "FileExists",
    "Golden",
    "InlineCheck",
    "JsonSchema",
    "MinPages",
    "NoToolErrors",
    "Regex",
    "Rubric",
    "SkillUsed",
    "ToolCalled",
    "ToolOrder",
]
