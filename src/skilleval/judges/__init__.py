"""Ready-made judges. Any function of a Context is one too."""

from skilleval.judges._agent import AgentJudge
from skilleval.judges._budget import Budget
from skilleval.judges._check import InlineCheck
from skilleval.judges._files import FileExists, MinPages
from skilleval.judges._golden import Golden
from skilleval.judges._process import ConsultedDocs, NoToolErrors
from skilleval.judges._rubric import Rubric
from skilleval.judges._schema import JsonSchema
from skilleval.judges._text import Contains, Regex
from skilleval.judges._tools import ToolCalled, ToolOrder

__all__ = [
    "AgentJudge",
    "Budget",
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
    "ToolCalled",
    "ToolOrder",
]
