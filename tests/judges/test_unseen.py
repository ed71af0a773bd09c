"""A check whose answer depends on what was not kept is an error. One that the rest settles keeps its answer."""

import random

import pytest

import skilleval as se
from skilleval import judges
from skilleval._core.logs import UNREADABLE_OUTPUT_NOTE
from skilleval._runner.execute import agent_caller, trace
from skilleval.events import Message, ToolCall, ToolResult
from skilleval.judges import Contains, FileExists, Golden, InlineCheck, JsonSchema, Regex, ToolCalled, ToolOrder
from skilleval.testing import ScriptedModel
from tests.support import agent_that, pdf_of, score, trial, write

pytestmark = pytest.mark.slow

ONE_FILE = {"collector": se.Collector(max_files=1)}
FILES = {"a.txt": "sencha", "b.json": '"oolong"'}


def outcome(score):
    return "error" if score.error else score.value


def limit(monkeypatch, *, text=1_000_000, events=50_000):
    monkeypatch.setattr(trace, "MAX_TEXT", text)
    monkeypatch.setattr(agent_caller, "MAX_TEXT", text)
    monkeypatch.setattr(trace, "MAX_EVENTS", events)


@pytest.mark.parametrize(
    ("judge", "expected"),
    [
        (Contains("oolong"), "error"),
        (Contains("oolong", absent=True), "error"),
        (Contains("oolong", path="b.json"), "error"),
        (Contains("sencha"), True),
        (Contains("sencha", "oolong", absent=True), False),
        (Contains("oolong", path="a.txt"), False),
        (Contains("oolong", path="c.txt"), False),
        (Regex("sencha", times=1), "error"),
        (Regex("sencha", times=0), False),
        (Regex("oolong", target="reply"), False),
        (Regex(r"b\.json", target="file_names"), True),
        (FileExists("*.json"), True),
        (FileExists("b.json", absent=True), False),
        (FileExists("c.txt", absent=True), True),
        (JsonSchema({"type": "string"}), "error"),
        (judges.MinPages(1, "b.json", optional=True), "error"),
        (InlineCheck('return "b.json" not in outputs["files"]'), "error"),
        (InlineCheck('return len(outputs["files"]) == 1'), "error"),
        (InlineCheck('return outputs["files"]["a.txt"] == outputs["main_content"]'), True),
        (InlineCheck('return "c.txt" in outputs["files"]'), False),
        (lambda ctx: ctx.outputs.files.get("b.json") is None, "error"),
        (lambda ctx: "oolong" in ctx.outputs.text("b.json"), "error"),
    ],
)
def test_a_file_past_the_limit(judge, expected):
    result = score(judge, files=FILES, runner=ONE_FILE)

    assert outcome(result) == expected
    assert expected != "error" or "b.json was not kept, because there are over 1 files" in result.error


def test_a_golden_is_not_excused_or_compared_with_another_file():
    golden = write("b.json", '"oolong"')

    for judge in (Golden(golden), Golden(golden, "b.json", optional=True)):
        assert "b.json was not kept" in score(judge, files=FILES, runner=ONE_FILE).error


def test_files_that_are_too_many_to_name_may_be_anywhere_in_their_folder():
    files = {f"out/{n:03}.txt": "" for n in range(210)}
    checks = [FileExists("out/*.csv", absent=True), FileExists("**/*.csv"), FileExists("other/*.csv", absent=True)]

    scores = trial(agent_that(files=files), checks, runner=ONE_FILE).scores

    assert [outcome(result) for result in scores.values()] == ["error", "error", True]


def test_a_link_is_the_agents_own_doing():
    def agent(task):
        write(task.workspace / "a.txt", "sencha")
        (task.workspace / "latest.txt").symlink_to("a.txt")
        return "Done."

    checks = [
        Contains("oolong", absent=True),
        InlineCheck('return len(outputs["files"]) == 1'),
        Contains("sencha", path="latest.txt"),
        FileExists("latest.txt"),
        FileExists("latest.txt", absent=True),
    ]

    assert [outcome(result) for result in trial(agent, checks).scores.values()] == [True, True, False, False, False]


@pytest.mark.parametrize(
    ("judge", "expected"),
    [
        (Contains("middle", absent=True), "error"),
        (Contains("skilleval"), "error"),
        (Contains("start", "end"), True),
        (Regex("^start", target="reply"), True),
        (Regex("end$", target="reply"), True),
        (Regex("x$", target="reply"), "error"),
        (Regex("(?s)start(?!.*middle)", target="reply"), "error"),
        (Regex(r"\d+ min", times=1), False),
        (Regex("(?s)1.*end|min", times=1), "error"),
        (InlineCheck('return "middle" not in outputs["reply"]'), "error"),
        (InlineCheck('return outputs["exit_code"] == 0'), True),
    ],
)
def test_a_reply_that_was_cut(judge, expected, monkeypatch):
    limit(monkeypatch, text=300)

    assert outcome(score(judge, f"start 1 min 22 min {'x' * 300} middle {'x' * 300} end")) == expected


@pytest.mark.parametrize(
    ("judge", "expected"),
    [
        (ToolCalled("Bash", times=0), "error"),
        (ToolCalled("Bash"), "error"),
        (ToolCalled("Read"), True),
        (ToolCalled("Read", times=0), False),
        (ToolOrder("Read", "Write"), True),
        (ToolOrder("Write", "Read"), "error"),
        (ToolOrder("Bash", "Read", first=True), False),
        (judges.NoToolErrors(), "error"),
        (judges.Budget(max_steps=2), "error"),
        (judges.Budget(max_steps=1), False),
        (Regex("Bash", target="trace"), "error"),
    ],
)
def test_calls_past_the_limit(judge, expected, monkeypatch):
    limit(monkeypatch, events=2)

    result = score(judge, emits=[ToolCall("Read"), ToolCall("Write"), ToolCall("Bash")])

    assert outcome(result) == expected
    assert expected != "error" or "past the limit on events" in result.error


def test_messages_that_the_config_does_not_record():
    checks = [Contains("TODO", absent=True, all_messages=True), Regex("TODO", target="trace"), ToolCalled("Read")]

    scores = trial(agent_that(emits=[Message("TODO"), ToolCall("Read")]), checks, traces=["stdout"]).scores

    assert [outcome(result) for result in scores.values()] == ["error", "error", True]


def test_a_line_that_an_agent_program_garbled_may_have_been_any_call():
    def agent(task):
        task.emit(ToolCall("Read")), task.emit(ToolCall("Write"))
        task.logs.notes.append(UNREADABLE_OUTPUT_NOTE)
        return "Done."

    checks = [ToolCalled("Bash", times=0), ToolOrder("Read", "Write", first=True), ToolOrder("Read", "Write")]

    assert [outcome(result) for result in trial(agent, checks).scores.values()] == ["error", "error", True]


def random_agent(chance):
    def text():
        return " ".join(chance.choices(["tea", "3 min", "pot", "x" * 250, "\n"], k=chance.randrange(1, 7)))

    names = chance.sample(["a.txt", "b.json", "c.json", "out/d.txt", "out/e.pdf"], chance.randrange(5))
    makers = {"txt": text, "json": lambda: chance.choice(["[]", "{}"]), "pdf": lambda: pdf_of("tea")}
    emits = [Message(text())]
    for _ in range(chance.randrange(5)):
        tool = chance.choice(["Read", "Bash", "Write"])
        arguments = {"file_path": "guide.md"} if tool == "Read" else {"command": text()}
        emits += [ToolCall(tool, arguments), ToolResult(text(), is_error=chance.random() < 0.2), Message(text())]
    files = {name: makers[name.rpartition(".")[2]]() for name in names}
    return agent_that(chance.choice([text(), text(), "[]", None]), files, emits)


def every_check():
    golden = write("b.json", "[]")
    places = [{}, {"path": "out/d.txt"}, {"all_messages": True}]
    targets = [*places, *({"target": target} for target in ("reply", "trace", "file_names"))]
    patterns = ["tea", r"\d+ min", "x$", r"\bx{1,249}\b", "(?s)tea.*pot", "(?s)tea(?!.*pot)", "json$", "Bash"]
    counts = [{}, {"times": 1}, {"times": 2}]
    return [
        *(Contains("tea", "pot", absent=absent, **place) for place in places for absent in (False, True)),
        *(Regex(pattern, **target, **count) for pattern in patterns for target in targets for count in counts),
        *(FileExists(glob, absent=absent) for glob in ("*.json", "out", "**/*.txt") for absent in (False, True)),
        *(Golden(golden), Golden(golden, "b.json", optional=True), judges.MinPages(2, "out/e.pdf", optional=True)),
        *(JsonSchema({"type": "array"}), JsonSchema({"type": "array"}, "c.json")),
        *(ToolCalled("Bash", input_pattern=pattern, **count) for pattern in (None, "pot") for count in counts),
        *(ToolOrder("Read", "Bash", first=first, input_patterns=["", "tea"]) for first in (False, True)),
        *(judges.NoToolErrors(), judges.ConsultedDocs(), judges.Budget(max_steps=2)),
        InlineCheck('return "c.json" in outputs["files"] or "pot" in outputs["main_content"]'),
        InlineCheck('return len(outputs["tool_calls"]) == 2 or "pot" in outputs["reply"]'),
    ]


@pytest.mark.parametrize("seed", range(12))
def test_with_random_limits_each_check_gives_its_unlimited_answer_or_an_error(seed, monkeypatch):
    chance, checks = random.Random(seed), every_check()
    agent = random_agent(chance)
    dataset = [se.Case("cup", "Brew", annotations={"expected_files": ["guide.md"]})]
    whole = [outcome(result) for result in trial(agent, checks, dataset=dataset).scores.values()]

    limit(monkeypatch, text=chance.choice([200, 400, 10_000]), events=chance.choice([1, 3, 8, 100]))
    collector = se.Collector(max_files=chance.randrange(1, 6), max_bytes=chance.choice([100, 600, 10_000]))
    limited = trial(agent, checks, dataset=dataset, runner={"collector": collector}).scores.values()

    assert "error" not in whole
    assert [result.traceback for result in limited if result.traceback] == []
    answers = zip(checks, whole, map(outcome, limited), strict=True)
    assert [check for check, unlimited, answer in answers if answer not in (unlimited, "error")] == []


def test_what_the_built_in_agent_shortens_for_its_own_model_is_not_missing():
    steps = [ToolCall("Bash", {"command": "seq 100000"}), "Done."]
    with ScriptedModel(steps) as server:
        agent = se.backends.Agent(
            se.models.Anthropic("claude-haiku-4-5", base_url=server.url, api_key="dummy"), shell=True
        )
        result = trial(agent, [Regex("rm -rf", target="trace", absent=True)])

    assert "more characters]" in str(result.transcript) and result.status == "passed"
