"""Judges of your own: any function of a Context, sync or async."""

from stand_in import SKILL, agent

import skilleval as se
from skilleval import events, judges


def is_one_sentence(ctx: se.Context) -> bool:
    """A bool is a check: when it is False, the trial fails."""
    return ctx.outputs.reply.count(".") == 1


async def names_the_thing(ctx: se.Context) -> tuple[bool, str]:
    """The case's annotations never reach the agent. The reason shows in every report."""
    name = ctx.case.annotations["name"]
    return name in ctx.outputs.reply, f'The reply should name "{name}".'


def loaded_a_skill(ctx: se.Context) -> bool:
    return any(isinstance(event, events.SkillLoaded) for event in ctx.transcript)


@se.judge(score_range=(1, 5), when=loaded_a_skill)
def brevity(ctx: se.Context) -> float:
    """A number is a rating: it moves the score, and fails only a threshold."""
    return max(1, 5 - len(ctx.outputs.reply.split()) // 5)


config = se.Config(
    skill=SKILL,
    dataset=[
        se.Case("wifi", "What is the office wifi network?", annotations={"name": "Kestrel"}),
        se.Case("parking", "Where do office visitors park?", annotations={"name": "bay"}, judges=judges.Regex(r"\d+")),
        se.Case("plant", "What is the office plant called?", annotations={"name": "Fern"}),
    ],
    judges=[is_one_sentence, names_the_thing, brevity],
    thresholds={"names_the_thing": {"min_pass_rate": 0.6}, "brevity": {"min_mean": 3}},
)
run = se.Runner(config, backend=agent).run_sync()

print(run)
raise SystemExit(run.gate.exit_code)
