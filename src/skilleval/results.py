"""The types that you are handed by the main objects, for annotations and `isinstance`."""

from skilleval._collect.files import Files
from skilleval._collect.walk import FileState
from skilleval._compare.changes import CaseChange, Change, JudgeChange, Triggering
from skilleval._compare.history import Iteration
from skilleval._compare.matrix import MatrixCell
from skilleval._compare.pairwise import Pair, Pairwise
from skilleval._core.errors import Problem
from skilleval._core.logs import Log, Logs
from skilleval._core.score import Check
from skilleval._core.tools import BoundTool, Guard
from skilleval._platforms.harbor.exporting import HarborExport
from skilleval._record.info import AgentInfo, Fingerprint, Origin, RunInfo, SkillInfo
from skilleval._record.review import Agreement, Review, TrialReview
from skilleval._record.reward import Reward
from skilleval._record.routing import Routing
from skilleval._record.summary import RunSummary
from skilleval._record.tally import Tally
from skilleval._record.thresholds import Threshold
from skilleval._record.uncertain import UncertainCall
from skilleval._runner.schedule.estimate import Estimate
from skilleval._suite.discovery import Suites
from skilleval._suite.examples import InstalledExamples
from skilleval._suite.lint import Finding

__all__ = [
    "AgentInfo",
    "Agreement",
    "BoundTool",
    "CaseChange",
    "Change",
    "Check",
    "Estimate",
    "FileState",
    "Files",
    "Finding",
    "Fingerprint",
    "Guard",
    "HarborExport",
    "InstalledExamples",
    "Iteration",
    "JudgeChange",
    "Log",
    "Logs",
    "MatrixCell",
    "Origin",
    "Pair",
    "Pairwise",
    "Problem",
    "Review",
    "Reward",
    "Routing",
    "RunInfo",
    "RunSummary",
    "SkillInfo",
    "Suites",
    "Tally",
    "Threshold",
    "TrialReview",
    "Triggering",
    "UncertainCall",
]
