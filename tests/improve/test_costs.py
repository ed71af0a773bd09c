"""Each result says when its total leaves something out, as a run does."""

import json

import pytest

import skilleval as se
from skilleval import events, improve, models
from tests.improve.scripted import FIX, cases, edit, is_hot, model
from tests.improve.test_analyze import USUAL
from tests.improve.test_generate import as_asked
from tests.record.schemas import checked
from tests.support import make_skill

pytestmark = pytest.mark.slow


def second_try(answer, costs):
    """A model whose first answer cannot be used. `costs` are those of that answer and of all later ones."""
    asked = []

    async def scripted(request):
        asked.append(request)
        if len(asked) == 1:
            return models.Reply("Let me think.", usage=events.Usage(cost_usd=costs[0]))
        return models.Reply(json.dumps(answer(request)), usage=events.Usage(cost_usd=costs[1]))

    return scripted


def runner(original_cost, edited_cost):
    """Each run has a whole cost or none, so no single run is partial."""
    original = se.Skill.load("skills/tea").body

    async def agent(task):
        task.emit(events.Usage(cost_usd=original_cost if task.skill.body == original else edited_cost))
        return "hot" if FIX in task.skill.body else "lukewarm"

    return se.Runner(se.Config(skill="skills/tea", judges=[is_hot], dataset=cases(2)), backend=agent)


JOBS = {
    "analyze": lambda costs: improve.analyze_sync("skills/tea", model=second_try(lambda request: USUAL, costs)),
    "generate": lambda costs: improve.generate_sync("skills/tea", model=second_try(as_asked(), costs), count=1),
    "sabotage": lambda costs: improve.sabotage_sync(runner(*costs)),
    "optimize, by its runs": lambda costs: improve.optimize_sync(
        runner(*costs), model=model(edit(FIX), cost=costs[0]), iterations=1
    ),
    "optimize, by its model": lambda costs: improve.optimize_sync(
        runner(costs[0], costs[0]), model=model(edit("Smile."), cost=costs[1]), iterations=1
    ),
}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize(("costs", "is_partial"), [((0.01, 0.01), False), ((0.01, None), True), ((None, None), False)])
def test_a_total_that_leaves_something_out_says_so(job, costs, is_partial):
    make_skill()

    result = JOBS[job](costs)

    assert (result.cost_usd is None) == (costs[0] is None)
    assert result.cost_is_partial is checked(result)["cost_is_partial"] is is_partial
    assert ("(partial)" in str(result)) is is_partial
