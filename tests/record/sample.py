"""A small run that uses every part of the record. The copy in stored/ was written by it, and must never change."""

import skilleval as se
from skilleval import backends, events, judges
from tests.support import cases, judge_model, make_skill

PLAN = {"type": "object", "properties": {"pots": {"type": "array"}}}


async def agent(task):
    task.emit(events.SkillLoaded("tea"))
    task.emit(events.Usage(input_tokens=10, output_tokens=2, cost_usd=0.25))
    if task.case_id == "broken":
        raise RuntimeError("No kettle.")
    if task.prompt.startswith("Plan"):
        task.emit(events.Message("Planning."))
        return '{"pots": ["big"]}'
    await task.call_tool("mcp__tools__order", {"tea": "sencha"})
    (task.workspace / "cup.txt").write_text("Steep 3 min", encoding="utf-8")
    (task.workspace / "menu.txt").write_text("sencha", encoding="utf-8")
    return "Poured."


class Guarded(backends.Backend):
    supports = frozenset({"tools", "tool_rules"})

    async def __call__(self, task):
        return await agent(task)


def sample_run(run_id="r", **options):
    config = se.Config(
        skill=make_skill(),
        dataset=cases("cup", "broken", should_trigger=True, files={"menu.txt": b"assam"}),
        steps=[se.Step("plan", "Plan", returns=PLAN, replies=["Yes"]), se.Step("pour", "{item}", for_each="plan.pots")],
        tools=[se.Tool("order", result=se.Tool.Result("Ordered.", files={"bill.txt": b"4.20"}), side_effects=True)],
        tool_rules=[se.ToolRule(match="Refunds", prompt="Deny them.")],
        hooks={"before_all": lambda ctx: {"data": {"water": "soft"}}},
        judges=[judges.Contains("3 min"), judges.Rubric("Tasty?", score_range=(1, 5))],
        thresholds={"rubric": {"min_mean": 3}},
    )
    rule = {"patterns": ["refund"], "input_filters": [], "action": "deny", "env_checks": []}
    model = judge_model(lambda text: {"reason": "So it is.", "score": 4, **rule})
    runner = se.Runner(config, backend=Guarded(), judge_model=model, payload={"by": "test"}, **options)
    return runner.run_sync(run_id=run_id)
