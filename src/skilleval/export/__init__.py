"""Results in the formats of other tools."""

from skilleval.export._atif import atif
from skilleval.export._atif_replay import AtifReplay
from skilleval.export._csv import csv
from skilleval.export._junit import junit
from skilleval.export._markdown import markdown
from skilleval.export._mlflow import mlflow
from skilleval.export._skill_creator import skill_creator

__all__ = ["AtifReplay", "atif", "csv", "junit", "markdown", "mlflow", "skill_creator"]
