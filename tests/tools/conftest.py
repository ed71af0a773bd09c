import pytest

from skilleval._record.journal import Journal
from skilleval._record.redaction import Redactor
from skilleval.backends._tools.calls import bind_tools
from skilleval.backends._tools.tool import as_tools


class Attempt:
    """One go at a trial. Each has a new workspace and reads the journal from disk, as a resumed trial does."""

    def __init__(self, folder, journal, tools):
        self.workspace = folder / "workspace"
        self.workspace.mkdir(parents=True)
        self.journal = Journal(journal, Redactor({}))
        self.ledger = self.journal.for_trial("cup")
        self.attached = {}
        self.tools = bind_tools(
            as_tools(tools), workspace=self.workspace, journal=self.ledger, attach=self.attached.__setitem__
        )

    @property
    def states(self):
        return [each.state for each in self.journal.effects]

    async def call(self, position=0, /, **input):
        result = await self.tools[position].call(input)
        return result.content, result.is_error


@pytest.fixture
def attempt(tmp_path):
    numbers = iter(range(1000))
    return lambda *tools, under="": Attempt(tmp_path / under / f"try-{next(numbers)}", tmp_path / "journal", tools)
