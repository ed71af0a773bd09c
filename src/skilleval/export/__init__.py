"""Results and suites in the formats of other tools."""

import typing as _typing

from skilleval._core.lazy import lazy_names as _lazy_names
from skilleval.export._atif import atif
from skilleval.export._atif_replay import AtifReplay
from skilleval.export._csv import csv
from skilleval.export._junit import junit
from skilleval.export._markdown import markdown
from skilleval.export._mlflow import mlflow
from skilleval.export._skill_creator import skill_creator

if _typing.TYPE_CHECKING:
    from skilleval._platforms.evalhub.provider import evalhub
    from skilleval._platforms.harbor.exporting import harbor
else:
    __getattr__, _ = _lazy_names(
        __name__, {"_platforms.evalhub.provider": ["evalhub"], "_platforms.harbor.exporting": ["harbor"]}
    )

    def __dir__():
        return __all__


__all__ = ["AtifReplay", "atif", "csv", "evalhub", "harbor", "junit", "markdown", "mlflow", "skill_creator"]
