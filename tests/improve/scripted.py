"""A model that follows a script, and a noisy agent whose success depends on the skill's text."""

import json
import random

import skilleval as se
from skilleval import events, models

FIX = "Warm the pot first."


def model(*answers, cost=0.01):
    """Gives each answer in turn, and then the last for good. `.asked` has the text of each request."""

    async def scripted(request):
        answer = answers[min(len(scripted.asked), len(answers) - 1)]
        scripted.asked.append("\n".join(turn.text for turn in request.turns))
        if isinstance(answer, Exception):
            raise answer
        answer = answer(request) if callable(answer) else answer
        return models.Reply(json.dumps(answer), usage=events.Usage(cost_usd=cost))

    scripted.asked = []
    return scripted


def edit(new, old="", file="SKILL.md"):
    return {"summary": "An edit.", "edits": [{"file": file, "old": old, "new": new}]}


def noisy(seed, usual, fixed):
    """The same trial of the same call gets the same luck, in whatever order they run."""

    async def agent(task):
        text = task.skill.body if task.skill else task.prompt
        text += "".join(each.read_text() for each in task.workspace.glob("docs/*.md"))
        agent.calls.append(key := (task.case_id, task.trial, text))
        task.emit(events.Usage(cost_usd=0.01))
        luck = random.Random(repr((seed, key, agent.calls.count(key)))).random()
        return "hot" if luck < (fixed if FIX in text else usual) else "lukewarm"

    agent.calls = []
    return agent


def is_hot(ctx):
    return ctx.outputs.reply == "hot", f"The tea was {ctx.outputs.reply}."


def cases(count):
    return [se.Case(f"case{n}", f"Request number {n}.") for n in range(count)]
