"""What a model judge is shown, and what it can fetch. Against the scripted server, over real HTTP."""

import json
import random
import re
from contextlib import ExitStack

import anyio
import pytest

import skilleval as se
from skilleval import events, models
from skilleval.judges import AgentJudge, Command, Contains, Golden, Rubric
from skilleval.testing import Answer, Fault, ScriptedModel
from tests.documents import files
from tests.judges.test_model_judges import FAIL, PASS, outside_fences, says
from tests.support import agent_that, cases, run, statuses, write

pytestmark = pytest.mark.slow

RUBRIC = [Rubric("Is right")]
SMALL = [Rubric("Is right", max_evidence=4000)]
ROWS = "\n".join(f"{number},{'NEEDLE' if number == 1500 else 'hay'}" for number in range(3000))
LONG = agent_that(files={"rows.csv": ROWS})


@pytest.fixture
def judged():
    """Runs an agent, and gives its trial and the requests that the judge model got."""
    with ExitStack() as stack:

        def go(agent, script=PASS, judges=RUBRIC, given=None, client=models.Anthropic, **options):
            server = stack.enter_context(ScriptedModel(script))
            url = server.url if client is models.Anthropic else f"{server.url}/v1"
            model = client("judge", base_url=url, api_key="dummy", max_retries=0)
            options.setdefault("dataset", cases("cup", files=given or {}))
            return run(agent, judges, runner={"judge_model": model}, **options).trials[0], server.requests

        yield go


def number_of(label, text):
    return int(re.search(rf"part (\d+): {re.escape(label)}", text)[1])


def images_in(request):
    return sum(block["type"] == "image" for message in request.body["messages"] for block in message["content"])


def calls(count, result="ok"):
    for number in range(1, count + 1):
        yield events.ToolCall("Bash", {"command": "pytest -q" if number == 41 else f"echo {number}"}, id=str(number))
        yield events.ToolResult("7 passed" if number == 41 else result, id=str(number))


def test_a_workbook_is_seen_as_cells_and_formulas(judged):
    right, typed = (
        judged(agent_that(files={"sales.xlsx": files.workbook(total)}))[1][0].text for total in ("=SUM(B2:B3)", 1237.5)
    )

    assert ("=SUM(B2:B3)" in right, "=SUM" in typed, "1237.5" in typed, "binary" in typed) == (True, False, True, False)


def test_inputs_edits_and_deletions_are_shown(judged):
    def agent(task):
        write(task.workspace / "app.py", "a = 1\nb = 3\n")
        write(task.workspace / "memo.docx", files.word("Dear Ana", "Price 5.00"))
        (task.workspace / "old.txt").unlink()

    given = {"in.csv": b"sencha,4.20", "app.py": b"a = 1\nb = 2\n", "old.txt": b"stale"}
    _, (request,) = judged(agent, given=given | {"memo.docx": files.word("Dear Ana", "Price 4.20")})

    expected = ["sencha,4.20", " a = 1\n-b = 2\n+b = 3", "-Price 4.20\n+Price 5.00", 'deleted">\nold.txt', "stale"]
    assert [text for text in expected if text not in request.text] == []
    assert "sencha" not in outside_fences(request.text)


def test_an_input_that_holds_a_secret_reaches_no_model(judged, monkeypatch):
    monkeypatch.setenv("TEA_API_KEY", "dummy-0123456789abcdef")

    trial, (request,) = judged(agent_that(), given={"settings.ini": b"key=dummy-0123456789abcdef"})

    assert "0123456789abcdef" not in request.text
    assert "settings.ini" in trial.notes[-1]


def test_nothing_is_cut_while_there_is_room(judged):
    content = ROWS[:20_000]
    emitted = [events.ToolCall("Read", {"file_path": "a.csv"}), events.ToolResult(content), *calls(81)]

    trial, (request,) = judged(agent_that(files={f"{n}.txt": f"tea {n}." for n in range(90)}, emits=emitted))

    assert all(text in request.text for text in (content, "pytest -q", "82. Bash", *(f"tea {n}." for n in range(90))))
    assert (trial.notes, request.tools, list(request.schema["properties"])) == ((), (), ["reason", "passed"])


@pytest.mark.parametrize("count", [81, 600])
def test_every_call_is_listed_when_their_results_do_not_fit(judged, count):
    trial, (request,) = judged(agent_that(files={"rows.csv": ROWS * 5}, emits=list(calls(count, "line\n" * 900))))

    assert re.findall(r"^(\d+)\. Bash", request.text, re.MULTILINE) == [str(n + 1) for n in range(count)]
    assert "pytest -q" in request.text
    assert "tool calls, in order" in trial.notes[0]


@pytest.mark.parametrize("folder", ["env", "build", "dist/assets"])
def test_the_work_comes_before_dependencies_and_build_output(judged, folder):
    made = {f"{folder}/m{n}.py": "x = 1\n" * 500 for n in range(70)} | {"env/pyvenv.cfg": "home = /usr"}

    _, (request,) = judged(agent_that(files=made | {"summary.md": ROWS}))

    assert ROWS in request.text
    assert "the files in env/" in request.text


def test_a_page_is_seen_without_its_embedded_font(judged):
    page = f"<style>@font-face{{src:url(data:font/woff2;base64,{'QUJD' * 40_000})}}</style><h1>Tea menu</h1>"

    trial, (request,) = judged(agent_that(files={"menu.html": page}))

    assert ("# Tea menu" in request.text, "QUJDQUJD" in request.text, trial.notes) == (True, False, ())


def test_a_damaged_file_is_shown_as_such_and_an_encrypted_one_is_an_error(judged):
    damaged, (request,) = judged(agent_that(files={"memo.docx": "just text"}), FAIL)
    encrypted, requests = judged(agent_that(files={"memo.pdf": files.pdf("Hi", password="x")}), FAIL)

    assert (damaged.status, "This file is damaged" in request.text, damaged.notes) == ("failed", True, ())
    assert (encrypted.status, "memo.pdf is encrypted" in encrypted.error, len(requests)) == ("error", True, 0)


@pytest.mark.office
def test_slides_are_seen_as_text_and_as_pages(judged):
    trial, (request,) = judged(agent_that(files={"deck.pptx": files.deck()}))

    assert ("Speak slowly" in request.text, images_in(request), trial.notes) == (True, 2, ())


def test_another_judge_does_not_change_what_the_model_sees(judged):
    agent = agent_that(files={"out/a.txt": "tea", "scratch.py": "print(1)", "env/pyvenv.cfg": "", "env/a/b.py": ""})

    (alone,), (beside,) = (
        judged(agent, judges=[*RUBRIC, *others], given={"in.txt": b"leaf"}, outputs=["out"])[1]
        for others in ([], [Contains("1", path="scratch.py"), Contains("leaf", path="in.txt"), Command(["true"])])
    )

    assert alone.text == beside.text
    assert "print(1)" in alone.text


@pytest.mark.parametrize("client", [models.Anthropic, models.OpenAI])
def test_the_judge_searches_and_reads_what_did_not_fit(judged, client):
    def script(request):
        part = number_of("file rows.csv", request.text)
        if request.turn == 0:
            assert "NEEDLE" not in request.text
            return events.ToolCall("search", {"text": "needle", "part": 0})
        if request.turn == 1:
            offset = int(re.search(r"from offset (\d+)\]", request.tool_results[0].content)[1])
            return events.ToolCall("read_part", {"part": part, "offset": offset})
        return PASS

    trial, requests = judged(LONG, script, SMALL, client=client)

    assert (trial.status, trial.scores["rubric"].usage.total_tokens) == ("passed", 45)
    assert all("1500,NEEDLE" in result.content for result in requests[-1].tool_results)
    assert "NEEDLE" not in outside_fences(requests[-1].text)
    assert re.match(r"Not seen by the judge rubric: file rows.csv \([\d,]+ of [\d,]+ characters", trial.notes[0])


def test_the_judge_can_see_a_page_that_was_not_attached(judged):
    def script(request):
        part = number_of("pages of file a.pdf", request.text)
        return PASS if request.turn else events.ToolCall("see_page", {"part": part, "page": 9})

    trial, requests = judged(agent_that(files={"a.pdf": files.pdf(*"123456789")}), script)

    assert ([images_in(request) for request in requests], trial.notes) == ([8, 9], ())


@pytest.mark.parametrize(
    "call",
    [
        events.ToolCall("write", {}),
        events.ToolCall("read_part", {"part": 99, "offset": 0}),
        events.ToolCall("read_part", {"part": "../a", "offset": -1}),
        events.ToolCall("read_part", {"part": 2, "offset": 10**9}),
        events.ToolCall("search", {"part": 0}),
        events.ToolCall("see_page", {"part": 2, "page": 1}),
    ],
)
def test_a_bad_call_is_answered_and_the_judge_goes_on(judged, call):
    trial, requests = judged(LONG, [call, PASS], SMALL)

    assert (trial.status, requests[1].tool_results[0].is_error) == ("passed", True)


def test_fetching_has_a_bound(judged):
    trial, requests = judged(LONG, lambda request: events.ToolCall("search", {"text": "x", "part": 0}), SMALL)

    assert (trial.status, len(requests), "You cannot fetch any more" in requests[6].text) == ("error", 8, True)


def cannot_tell(label):
    return lambda request: says(reason="It is cut.", cannot_tell=number_of(label, request.text), passed=False)


def test_cannot_tell_is_an_error_that_names_what_was_withheld(judged):
    trial, _ = judged(LONG, cannot_tell("file rows.csv"), SMALL)

    assert (trial.status, "cannot tell without file rows.csv" in trial.error) == ("error", True)


def test_cannot_tell_may_be_about_a_file_that_was_never_kept(judged):
    def agent(task):
        (task.workspace / "result.csv").symlink_to("elsewhere")

    trial, (request,) = judged(agent, cannot_tell("result.csv"))

    assert (trial.status, "result.csv (not kept, because" in trial.error, request.tools) == ("error", True, ())


@pytest.mark.parametrize(("agent", "asked"), [(agent_that(), 1), (LONG, 2)])
@pytest.mark.parametrize("part", [1, 77, "report.md"])
def test_work_left_undone_fails_though_the_judge_says_it_cannot_tell(judged, agent, asked, part):
    answer = says(reason="There is no report.", cannot_tell=part, passed=False)

    trial, requests = judged(agent, lambda request: answer, SMALL)

    assert (trial.status, len(requests)) == ("failed", asked)


def test_a_part_that_was_fetched_is_no_reason_not_to_tell(judged):
    def script(request):
        read = events.ToolCall("read_part", {"part": 2, "offset": 2500})
        return says(reason="Hm.", cannot_tell=2, passed=False) if request.turn else read

    trial, _ = judged(agent_that(files={"rows.csv": ROWS[:5000]}), script, SMALL)

    assert (trial.status, trial.notes) == ("failed", ())


@pytest.mark.parametrize(("other", "status"), [(True, "error"), (False, "failed")])
def test_an_unmet_expectation_fails_whatever_an_undecided_one_would_be(judged, other, status):
    first = {"number": 1, "quote": "", "reason": "Cut.", "cannot_tell": 2, "passed": False}
    answer = says(verdicts=[first, {"number": 2, "quote": "", "reason": "Seen.", "passed": other}])

    trial, _ = judged(
        agent_that(files={"rows.csv": ROWS * 4}), answer, [], dataset=cases("cup", expectations=["Sum", "Polite"])
    )

    score = trial.scores["expectations"]
    assert (trial.status, [check.text for check in score.checks]) == (status, ["Polite"])
    assert "Not decided: Sum" in (score.error or score.reason)


@pytest.mark.parametrize(
    ("others", "status"), [([PASS, PASS], "passed"), ([FAIL, FAIL], "failed"), ([PASS, FAIL], "error")]
)
def test_an_undecided_sample_matters_only_if_it_could_change_the_majority(judged, others, status):
    answers = iter([says(reason="Cut.", cannot_tell=2, passed=False), *others])

    trial, _ = judged(LONG, lambda request: next(answers), [Rubric("Is right", max_evidence=4000, samples=3)])

    assert trial.status == status


def test_the_schema_with_every_field_is_strict(judged):
    _, (request,) = judged(LONG, PASS, SMALL, client=models.OpenAI)

    assert list(request.schema["properties"]) == ["fetch", "reason", "cannot_tell", "passed"]
    assert request.body["response_format"]["json_schema"]["strict"] is True


def answer_by_fetching(text):
    if "1500,NEEDLE" in text:
        return PASS
    return says(fetch=[{"tool": "search", "text": "needle", "part": 0}])


def test_a_function_that_ignores_tools_fetches_through_its_answer():
    def model(request):
        return answer_by_fetching("".join(turn.text for turn in request.turns))

    assert statuses(run(LONG, SMALL, runner={"judge_model": model})) == ["passed"]


def test_an_agent_as_the_model_fetches_through_its_answer():
    class Grader(se.backends.Backend):
        name = "grader"

        async def __call__(self, task):
            return answer_by_fetching(task.prompt)

    assert statuses(run(LONG, SMALL, runner={"judge_model": Grader()})) == ["passed"]


def test_a_model_that_takes_no_tools_no_images_and_little_text_still_judges(judged):
    def script(request):
        if images_in(request):
            return Fault(400, "This model does not support image input")
        if request.tools:
            return Fault(400, "This model does not support tools")
        if len(request.messages[0].text) > 12_000:
            return Fault(400, "prompt is too long")
        return answer_by_fetching(request.text)

    trial, _ = judged(agent_that(files={"rows.csv": ROWS, "a.pdf": files.pdf("Hi")}), script)

    assert trial.status == "passed"
    assert "pages of file a.pdf (the judge model does not take images)" in trial.notes[0]


def test_a_model_too_small_to_hold_what_it_fetches_can_still_say_that_it_cannot_tell(judged):
    def script(request):
        if request.turn:
            return Fault(400, "the request exceeds the available context size")
        return answer_by_fetching(request.text) if request.tools else cannot_tell("file rows.csv")(request)

    trial, requests = judged(LONG, script, SMALL)

    assert ("cannot tell without file rows.csv" in trial.error, len(requests)) == (True, 3)


@pytest.mark.parametrize(("asks_the_same", "requests"), [(True, [1, 3, 3]), (False, [1, 3, 1])])
def test_fetching_is_replayed_on_resume_and_every_answer_is_counted_once(asks_the_same, requests):
    asked = []

    async def model(request):
        if len(asked) == 2 and request.tools and not asks_the_same:
            raise se.SkillEvalError("Tools are not supported any more.")
        asked.append(len(request.turns))
        if len(asked) == 2:
            scope.cancel()
            await anyio.sleep_forever()
        fetches = [events.ToolCall("search", {"text": "needle", "part": 0}, id="a")] * (len(asked) == 1)
        return models.Reply("" if fetches else PASS, tool_calls=fetches, usage=events.Usage(cost_usd=1))

    runner = se.Runner(se.Config(dataset=cases("cup"), judges=SMALL), backend=LONG, judge_model=model)

    async def interrupted():
        nonlocal scope
        with anyio.CancelScope() as scope:
            await runner.run(run_id="cut")

    scope = None
    anyio.run(interrupted)
    resumed = runner.run_sync(run_id="cut")

    assert (asked, statuses(resumed), resumed.cost_usd) == (requests, ["passed"], 2)


@pytest.mark.parametrize(
    "template", ["{{ outputs }}", "{% for text in outputs.files.values() %}{{ text }}{% endfor %}"]
)
def test_a_template_sees_documents_and_inputs(judged, template):
    agent = agent_that(files={"memo.docx": files.word("Sencha 4.20")})

    _, (request,) = judged(agent, judges=[Rubric(template, template=True)], given={"in.csv": b"assam,3"})

    assert (request.text.count("Sencha 4.20"), request.text.count("assam,3")) == (1, 1)


def test_a_golden_that_is_cut_can_be_fetched(judged):
    golden = Golden(write("rows.csv", "Many rows"), "rows.csv")
    agent = agent_that(files={"rows.csv": "hay\n" * 30_000 + ROWS})

    trial, requests = judged(agent, lambda request: answer_by_fetching(request.text), [golden])

    assert (trial.status, "Many rows" in requests[0].text, "rows.csv" in trial.notes[0]) == ("passed", True, True)


def test_an_agent_judge_finds_what_did_not_fit_and_the_pages_as_files():
    def judging(task):
        part = number_of("input file rows.csv", task.prompt)
        has_all = (task.workspace / f".evidence/part-{part}.txt").read_text() == ROWS
        return says(reason="Read.", passed=has_all and (task.workspace / ".evidence/image-1.png").is_file())

    judge = AgentJudge("Is right", backend=judging, max_evidence=4000)
    dataset = cases("cup", files={"rows.csv": ROWS.encode()})

    assert statuses(run(agent_that(files={"a.pdf": files.pdf("Hi")}), [judge], dataset=dataset)) == ["passed"]


def test_pairwise_sees_inputs_and_documents_and_cannot_fetch_the_calls():
    dataset = cases("cup", files={"in.csv": b"assam,3"})
    made = {"memo.docx": files.word("Sencha"), "rows.csv": ROWS * 2}
    agents = [agent_that(files=made, emits=emits) for emits in ([], [events.ToolCall("Skill", {"skill": "oolong"})])]
    runs = [run(agent, [Contains("Done")], dataset=dataset) for agent in agents]

    def script(request):
        search = events.ToolCall("search", {"text": "oolong", "part": 0})
        return says(reason="Same.", better="tie") if request.turn else Answer(tool_calls=[search])

    with ScriptedModel(script) as server:
        model = models.Anthropic("judge", base_url=server.url, api_key="dummy")
        result = se.Runner(se.Config(dataset=dataset), backend=agents[0], judge_model=model).pairwise_sync(*runs)

    first, last = server.requests[1].text, server.requests[3].text
    assert first == last
    assert (result.ties, first.count("assam,3"), first.count("Sencha"), "Matches: 0" in first) == (1, 1, 2, True)


@pytest.mark.parametrize("seed", range(8))
def test_any_evidence_keeps_to_its_room_and_what_is_missing_is_in_the_index(seed):
    rng, texts = random.Random(seed), []
    budget = rng.choice([500, 5000, 60_000])
    made = {f"f{n}.txt": f"<{n}>" + "word\n" * rng.choice([1, 200, 9000]) + f"<{n}>" for n in range(rng.randrange(40))}

    def model(request):
        texts.append(request.turns[0].text)
        return PASS

    agent = agent_that(files=made, emits=list(calls(rng.randrange(60), "x" * rng.choice([1, 3000]))))
    (trial,) = run(agent, [Rubric("Is right", max_evidence=budget)], runner={"judge_model": model}).trials

    index = texts[0].partition("index of what you have not been shown")[2]
    assert [path for path, text in made.items() if (text in texts[0]) == (f"file {path} (" in index)] == []
    assert len(texts[0]) - len(index) < budget + 250 * (len(made) + 4)
    assert bool(index) == bool(trial.notes)


@pytest.mark.parametrize("seed", range(6))
def test_any_diff_turns_the_original_into_the_edit(seed):
    rng, texts = random.Random(seed), []
    old = [f"row {rng.randrange(rng.choice([5, 10**6]))}" for _ in range(rng.choice([30, 6000]))]
    new = list(old)
    for _ in range(5):
        at = rng.randrange(len(new))
        new[at : at + rng.randrange(3)] = [f"new {at}"] * rng.randrange(1, 3)

    def model(request):
        texts.append(request.turns[0].text)
        return json.dumps({"reason": "", "passed": True})

    dataset = cases("cup", files={"a.txt": "\n".join(old).encode()})
    run(agent_that(files={"a.txt": "\n".join(new)}), RUBRIC, dataset=dataset, runner={"judge_model": model})

    patched, position = [], 0
    for line in re.search(r'"diff of a.txt.*?>\n(.*?)\n</agent-data', texts[0], re.DOTALL)[1].split("\n"):
        if line.startswith("@@"):
            start = int(re.match(r"@@ -(\d+)", line)[1]) - 1
            patched, position = patched + old[position:start], start
        else:
            patched += [line[1:]] * (line[0] != "-")
            position += line[0] != "+"
    assert patched + old[position:] == new
