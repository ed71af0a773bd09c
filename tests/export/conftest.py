import pytest

import skilleval as se
from skilleval import events, judges
from tests import support


def by_case_name(task):
    """Does what its case is called."""
    task.emit(events.Usage(input_tokens=10, output_tokens=2))
    if task.case_id.startswith("crash"):
        raise RuntimeError("the kettle broke")
    if task.case_id.startswith("refused"):
        raise se.UnavailableError("The key was refused.")
    return "Steep 3 min" if task.case_id.startswith("good") else "No idea"


@pytest.fixture
def run_of():
    """Makes a run from case names that start with good, bad, crash or refused."""

    def make(*names, also=(), **options):
        checks = [judges.Contains("min", name="timed"), *also]
        dataset = support.cases(*names)
        return support.run(by_case_name, checks, dataset=dataset, name="tea", runner={"concurrency": 1}, **options)

    return make
