"""Small builders that the tests share."""

import io
import json
import subprocess
import textwrap
from pathlib import Path

import skilleval as se
from skilleval import events, models


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
    return path


def make_skill(folder="skills/tea", body="Steep for 3 min."):
    folder = Path(folder)
    write(folder / "SKILL.md", f"---\nname: {folder.name}\ndescription: Brews tea.\n---\n\n{body}\n")
    return folder


def cases(*ids, **fields):
    return [se.Case(each, f"Brew {each}", **fields) for each in ids]


def run(agent, judges=(), *, dataset=None, trials=1, runner=None, **config):
    config = se.Config(dataset=cases("cup") if dataset is None else dataset, judges=judges, **config)
    return se.Runner(config, backend=agent, **(runner or {})).run_sync(trials=trials)


def trial(agent, judges=(), **options):
    (only,) = run(agent, judges, **options).trials
    return only


def agent_that(reply="Done.", files=None, emits=()):
    def agent(task):
        for event in emits:
            task.emit(event)
        for name, content in (files or {}).items():
            write(task.workspace / name, content if isinstance(content, bytes) else content.encode())
        return reply

    return agent


def score(judge, reply="Done.", files=None, emits=(), **options):
    """What one judge says of an agent that does just this."""
    (only,) = trial(agent_that(reply, files, emits), [judge], **options).scores.values()
    return only


def follows_skill(task):
    """Loads the skill if there is one, and answers with its text."""
    task.emit(events.SkillLoaded(task.skill.name) if task.skill else events.Message("No idea."))
    return task.skill.body if task.skill else "No idea."


def always(ctx):
    return True


def statuses(run):
    return [each.status for each in run.trials]


def pdf_of(*pages):
    """A PDF with one line of text on each page."""
    from pypdf import PdfWriter
    from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

    def named(**fields):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in fields.items()})

    writer, file = PdfWriter(), io.BytesIO()
    font = named(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in pages:
        page, content = writer.add_blank_page(200, 200), DecodedStreamObject()
        content.set_data(f"BT /F1 12 Tf 10 100 Td ({text}) Tj ET".encode())
        page.update(named(Resources=named(Font=named(F1=font))))
        page.replace_contents(content)
    writer.write(file)
    return file.getvalue()


def judge_model(answer):
    """A model that answers each request's text with JSON, and keeps the texts in `.asked`."""

    async def model(request):
        model.asked.append(request.turns[0].text)
        return models.Reply(json.dumps(answer(request.turns[0].text)), usage=events.Usage(cost_usd=0.01))

    model.asked = []
    return model


def git(*arguments):
    identity = ["-c", "user.name=T", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True, text=True).stdout


def commit():
    """Commits everything in the current folder, and gives the commit's hash."""
    git("init", "-q"), git("add", "-A"), git("commit", "--allow-empty", "-qm", "a version")
    return git("rev-parse", "HEAD").strip()
