import dataclasses
import functools
import pickle
from datetime import date
from pathlib import Path
from typing import Annotated, Literal, NotRequired, TypedDict

import anyio
import pytest

import skilleval as se
from skilleval._runner.plan.hashing import Hasher
from tests.support import write

pytestmark = pytest.mark.anyio
Result = se.Tool.Result


class Link(TypedDict):
    url: str
    label: NotRequired[str]


def create_issue(
    title: Annotated[str, "One line."],
    priority: Literal["low", "high"] = "low",
    links: "list[Link] | None" = None,
    *,
    extra=None,
) -> "OnlyForTypeCheckers":  # noqa: F821
    """Creates an issue."""
    return {"key": "OPS-1", "title": title}


def test_a_function_describes_itself():
    (tool,) = se.Config(tools=[create_issue]).tools
    link = {"type": "object", "properties": {"url": {"type": "string"}, "label": {"type": "string"}}}
    assert (tool.name, tool.description, tool.side_effects) == ("mcp__tools__create_issue", "Creates an issue.", True)
    assert tool.input_schema == {
        "type": "object",
        "properties": {
            "title": {"type": "string", "description": "One line."},
            "priority": {"type": "string", "enum": ["low", "high"]},
            "links": {"anyOf": [{"type": "array", "items": link | {"required": ["url"]}}, {"type": "null"}]},
            "extra": {},
        },
        "required": ["title"],
        "additionalProperties": False,
    }


async def test_what_a_partial_binds_is_not_the_agents(attempt):
    def find(query: str, token: str, **more):
        return f"{query} {token}"

    tool = se.Tool("find", functools.partial(find, token="ours"))
    assert list(tool.input_schema["properties"]) == ["query"]
    assert "theirs" not in (await attempt(tool).call(query="a", token="theirs"))[0]


def takes_a_date(day: date): ...


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: se.Tool(create_issue), "The name comes first"),
        (lambda: se.Tool("create issue"), "cannot name a tool"),
        (lambda: se.Tool("mcp__jira"), "cannot name a tool"),
        (lambda: se.Tool("a", "OK"), "Give a canned value as result="),
        (lambda: se.Tool("a", create_issue, result="OK"), "both a function and canned results"),
        (lambda: se.Tool("a", takes_a_date), 'the type of "day" has no JSON form'),
        (lambda: se.Tool("a", input_schema={"type": "array"}), 'must be "object"'),
        (lambda: se.Tool("a", input_schema={"required": "x"}), "input_schema: the JSON Schema is not valid"),
        (lambda: se.Tool("a", input_schema={"properties": {"x": {"$ref": "#/nowhere"}}}), "#/nowhere"),
        (lambda: se.Tool("a", results=["one", "two"]), "expected a list such as"),
        (lambda: se.Tool("a", results=[Result("one"), Result("two")]), "never given"),
        (lambda: se.Tool("a", results=[Result("one")], result="two"), "never given"),
        (lambda: se.Tool("a", result=Result("one", when={"id": 1})), "in results"),
        (lambda: se.Tool("a", side_effects="no"), "expected True or False"),
        (lambda: Result(files={"../x": b""}), "climbs out"),
        (lambda: Result(files={"x": "some text"}), "the content as bytes"),
        (lambda: se.Config(tools=[lambda: 1]), "no name of its own"),
        (lambda: se.Config(tools=["create_issue"]), r"tools\[0\]: expected a Tool or a function"),
        (lambda: se.Config(tools=[create_issue, se.Tool("create_issue")]), "two are called"),
    ],
)
def test_a_wrong_declaration_says_how_to_fix_it(make, message):
    with pytest.raises(se.ConfigError, match=message):
        make()


def test_the_revision_follows_all_that_the_agent_can_get():
    def digest(content, **fields):
        result = Result("Here.", files={"a.txt": write("a.txt", content)})
        return Hasher().digest(pickle.loads(pickle.dumps(se.Tool("a", result=result, **fields))))

    assert digest("one") == digest("one")
    assert len({digest("one"), digest("two"), digest("one", description="New.")}) == 3
    assert Hasher().digest(se.Tool("a", lambda: 1)) != Hasher().digest(se.Tool("a", lambda: 2))


async def test_canned_results_are_chosen_by_the_input(attempt):
    results = [
        Result({"status": "Öffen"}, when={"id": 1, "filter": {"open": True}}),
        Result("Locked.", is_error=True, when={"id": 2}),
    ]
    trial = attempt(se.Tool("a", results=results), se.Tool("b", results=results, result=[]), se.Tool("c"))
    assert await trial.call(id=1, filter={"open": True, "mine": 1}, page=3) == ('{"status": "Öffen"}', False)
    assert await trial.call(id=2) == ("Locked.", True)
    assert await trial.call(id=1, filter={"open": 1}) == ("The tool has no result for this input.", True)
    assert await trial.call(1, id=3) == ("[]", False)
    assert await trial.call(2) == ("OK", False)


async def test_any_value_becomes_text(attempt):
    @dataclasses.dataclass
    class Issue:
        due: date

    async def listing():
        return {"issues": [Issue(date(2030, 1, 2))]}

    assert await attempt(listing).call() == ('{"issues": [{"due": "2030-01-02"}]}', False)


async def test_a_side_effect_is_made_once_and_its_files_come_back(attempt):
    made = []

    async def export(labels: list[str]):
        made.append(labels.pop())
        await anyio.sleep(0.01)
        return Result(f"Export {len(made)}", files={"deep/a.bin": b"\0\xff"})

    first = attempt(export)
    async with anyio.create_task_group() as group:
        for _ in range(3):
            group.start_soon(functools.partial(first.call, labels=["x"]))
    resumed = attempt(export)
    assert await resumed.call(labels=["x"]) == ("Export 1\nSaved in the workspace: attachments/deep/a.bin", False)
    assert (made, resumed.states) == (["x"], ["confirmed"])
    assert resumed.attached == first.attached == {"deep/a.bin": b"\0\xff"}
    assert (resumed.workspace / "attachments/deep/a.bin").read_bytes() == b"\0\xff"


async def test_reads_are_really_made_and_then_replayed(attempt):
    answers = iter("abc")
    tool = se.Tool("next", lambda: next(answers), side_effects=False)
    first = attempt(tool)
    assert [(await first.call())[0] for _ in range(2)] == ["a", "b"]
    resumed = attempt(tool)
    assert [(await resumed.call())[0] for _ in range(3)] == ["a", "b", "c"]


async def test_input_that_does_not_fit_makes_no_call(attempt):
    trial = attempt(create_issue)
    content, is_error = await trial.call(title=7, colour="red")
    assert is_error and "$.title: 7 is not of type 'string'" in content and "'colour'" in content
    assert trial.states == []


@pytest.mark.parametrize(
    ("error", "side_effects", "state", "calls"),
    [
        (TimeoutError("slow"), True, "uncertain", 1),
        (SystemExit("slow"), True, "uncertain", 1),
        (se.Tool.Refused("slow"), True, "failed", 2),
        (TimeoutError("slow"), False, "failed", 2),
    ],
)
async def test_a_function_that_raises(attempt, error, side_effects, state, calls):
    made = []

    def send():
        made.append(1)
        raise error

    tool = se.Tool("send", send, side_effects=side_effects)
    content, is_error = await attempt(tool).call()
    assert is_error and "slow" in content
    resumed = attempt(tool)
    content, is_error = await resumed.call()
    assert is_error and ("not called again" in content) == (calls == 1)
    assert (len(made), resumed.states) == (calls, [state])


async def test_a_cancelled_call_stays_uncertain_until_the_user_settles_it(attempt):
    async def send():
        scope.cancel()
        await anyio.sleep_forever()

    trial = attempt(send)
    with anyio.CancelScope() as scope:
        await trial.call()
    assert trial.states == ["uncertain"]
    trial.journal.settle(trial.journal.effects[0].id, "confirmed", {"key": "OPS-9"})
    assert await attempt(send).call() == ('{"key": "OPS-9"}', False)


async def test_files_never_overwrite_or_leave_the_workspace(attempt):
    def download(text: str, name: str = "a.txt"):
        return Result(files={name: text.encode()})

    trial = attempt(download)
    write(trial.workspace / "attachments/a.txt", "an input")
    assert [(await trial.call(text=each))[0][-7:] for each in "xyx"] == ["a-2.txt", "a-3.txt", "a-2.txt"]
    assert (trial.workspace / "attachments/a.txt").read_text() == "an input"
    Path("outside").mkdir()
    (trial.workspace / "attachments/out").symlink_to(Path("outside").absolute())
    assert "Outside the workspace" in (await trial.call(text="z", name="out/b.txt"))[0]
    assert not list(Path("outside").iterdir())
    assert trial.attached == {"a-2.txt": b"x", "a-3.txt": b"y", "out/b.txt": b"z"}
