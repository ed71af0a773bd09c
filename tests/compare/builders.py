"""Runs whose every trial is scripted."""

import json
from pathlib import Path

import skilleval as se
from skilleval import events
from skilleval._core.errors import AgentFailed
from tests.support import cases, make_skill


def has_a(ctx):
    if "!" in ctx.outputs.reply:
        raise RuntimeError("The judge broke.")
    return "a" in ctx.outputs.reply


def has_b(ctx):
    return "b" in ctx.outputs.reply


def scripted(replies, *, cost=None, tokens=None):
    """`replies` gives each case one word for each trial. "?" is an error, "x" a failure, and "+" loads the skill."""

    async def agent(task):
        reply = replies[task.case_id].split()[task.trial - 1]
        task.emit(events.SkillLoaded("tea") if "+" in reply else events.Message("Thinking."))
        task.emit(events.Usage(input_tokens=tokens, cost_usd=cost))
        if reply == "?":
            raise RuntimeError("No connection.")
        if reply == "x":
            raise AgentFailed("Out of turns.")
        return reply

    return agent


def run_of(replies, judges=(has_a,), *, body="Steep.", dataset=None, cost=None, tokens=None, backend=None, **config):
    skill = config.pop("skill", None) or (body and make_skill(body=body))
    config = se.Config(skill=skill, dataset=dataset or cases(*replies), judges=judges, **config)
    trials = len(next(iter(replies.values())).split())
    return se.Runner(config, backend=backend or scripted(replies, cost=cost, tokens=tokens)).run_sync(trials=trials)


BAD = {"cup": "- - -", "pot": "- - -"}
GOOD = {"cup": "a a a", "pot": "a a a"}


def read(path):
    return json.loads(Path(path).read_text("utf-8"))


def cut_short(run, key):
    """The run as a kill would have left it."""
    (run.path / "results" / f"{key}.json").unlink()
    return se.Run.load(run.path)
