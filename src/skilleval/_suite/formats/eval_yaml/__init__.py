"""agent-eval-harness's eval.yaml, under any file name, and its folders of cases."""

from skilleval._parsing.document import Node
from skilleval._suite.config import Config
from skilleval._suite.formats.eval_yaml.cases import is_case_collection, read_cases
from skilleval._suite.formats.eval_yaml.config import detect
from skilleval._suite.formats.eval_yaml.config import read as _read_config
from skilleval._suite.formats.eval_yaml.drafts import drafts_folder, with_accepted_drafts

__all__ = ["detect", "drafts_folder", "is_case_collection", "read", "read_cases"]


def read(document: Node) -> Config | None:
    config = _read_config(document)
    return None if config is None else with_accepted_drafts(config, document)
