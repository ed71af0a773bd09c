"""Same means same: what makes a judge or an agent a different one, and what does not."""

import functools
import shutil
import sys
import tempfile
import time
import uuid
from contextlib import chdir
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skilleval as se
from skilleval import backends, events, judges, models
from skilleval.testing import ScriptedModel
from tests.support import always, cases, judge_model, make_skill, statuses, write

pytestmark = pytest.mark.slow

IMPORTS = "import collections, dataclasses, functools, itertools, pathlib, re, types, attrs, skilleval as se\n"
READS = {
    "global text": "WORD = {0!r}\ndef judge(ctx): return WORD in ctx.outputs.reply",
    "global list": "WORDS = [{0!r}]\ndef judge(ctx): return all(word in ctx.outputs.reply for word in WORDS)",
    "in a helper": (
        "W = {{'w': {0!r}}}\ndef has(text): return W['w'] in text\njudge = lambda ctx: has(ctx.outputs.reply)"
    ),
    "closure": "def make(words):\n    return lambda ctx: words[0] in ctx.outputs.reply\njudge = make([{0!r}])",
    "default": "def judge(ctx, words={{{0!r}}}): return words <= set(ctx.outputs.reply.split())",
    "partial": "def has(words, ctx): return words[0] in ctx.outputs.reply\njudge = functools.partial(has, [{0!r}])",
    "class attribute": (
        "class J:\n    W = [{0!r}]\n    def __call__(self, ctx): return self.W[0] in ctx.outputs.reply\njudge = J()"
    ),
    "dataclass": (
        "@dataclasses.dataclass\nclass J:\n    words: list\n    seen: list\n    def __call__(self, ctx):\n"
        "        self.seen.append(1)\n        return self.words[0] in ctx.outputs.reply\njudge = J([{0!r}], [])"
    ),
    "method": (
        "@attrs.define\nclass J:\n    words: dict\n    calls: int = 0\n    def check(self, ctx):\n"
        "        self.calls += 1\n"
        "        return self.words['a b'] in ctx.outputs.reply\njudge = J({{'a b': {0!r}}}).check"
    ),
    "beside a counter": (
        "STATE = {{'calls': 0, 'word': {0!r}}}\ndef judge(ctx):\n    STATE['calls'] += 1\n"
        "    return STATE['word'] in ctx.outputs.reply"
    ),
    "beside a log that a helper writes": (
        "LOG, S = [], types.SimpleNamespace(word={0!r})\ndef note(log): log.append(1)\n"
        "def judge(ctx):\n    note(LOG)\n    return S.word in ctx.outputs.reply"
    ),
    "beside a cache": (
        "CACHE, N, P = {{}}, 0, re.compile({0!r})\ndef judge(ctx):\n    global N\n    N += 1\n    CACHE[N] = 1\n"
        "    return bool(P.search(ctx.outputs.reply))"
    ),
    "built-in judges": "ALL = [se.judges.Contains({0!r})]\ndef judge(ctx): return ALL[0](ctx)",
    "subclass": (
        "W = [{0!r}]\nclass J(se.judges.Contains):\n"
        "    def __call__(self, ctx): return W[0] in ctx.outputs.reply\njudge = J('x')"
    ),
    "condition": "W = [{0!r}]\njudge = se.judges.Contains('tea', when=lambda ctx: W[0])",
    "file": (
        "F = pathlib.Path('word.txt')\nF.write_text({0!r})\ndef judge(ctx): return F.read_text() in ctx.outputs.reply"
    ),
    "beside a method that never runs": (
        "class J:\n    def __init__(self, word): self.words = [word]\n"
        "    def add(self, word): self.words.append(word)\n"
        "    def __call__(self, ctx): return self.words[0] in ctx.outputs.reply\njudge = J({0!r})"
    ),
    "beside a default": (
        "O = {{'w': {0!r}}}\ndef judge(ctx): return O.setdefault('n', 1) and O['w'] in ctx.outputs.reply"
    ),
    "folder": (
        "D = pathlib.Path('gold')\nD.mkdir(exist_ok=True)\n(D / 'cup').write_text({0!r})\n"
        "def judge(ctx): return (D / ctx.case.id).read_text() in ctx.outputs.reply"
    ),
    "cached helper": ("@functools.cache\ndef word(): return {0!r}\ndef judge(ctx): return word() in ctx.outputs.reply"),
}


def defined(source, name="judge"):
    """What a notebook cell with this source defines."""
    scope = {"__name__": __name__}
    exec(IMPORTS + source, scope)
    return scope[name]


def says_tea(task):
    return "tea"


def runner(judge=always, agent=says_tea, **options):
    return se.Runner(se.Config(name="s", dataset=cases("cup"), judges=[judge]), backend=agent, **options)


def skipped(runner, **options):
    return bool(se.run_all_sync([runner.config], skip_green=True, **options).skipped)


@pytest.mark.parametrize("source", READS.values(), ids=READS)
def test_a_judge_is_its_code_and_the_data_that_it_reads_but_not_what_it_changes(source):
    same = runner(defined(source.format("tea")))
    first = same.run_sync(run_id="r")

    assert len(se.compare(first, same.run_sync()).cases) == 1
    assert len(same.run_sync(run_id="r", trials=2).trials) == 2
    assert runner(defined(source.format("tea"))).run_sync(run_id="r", trials=3).gate.passed
    assert skipped(same, backend=says_tea)

    other = runner(defined(source.format("coffee")))
    assert not skipped(other, backend=says_tea)
    assert se.compare(first, other.run_sync()).left_out == {"cup": "no shared judge"}
    with pytest.raises(se.ConfigError, match="the judge"):
        other.run_sync(run_id="r")


ASKS = (
    "RUBRIC = {0!r}\n@se.judge(version={1!r})\nasync def judge(ctx):\n"
    "    return 'true' in (await ctx.model(se.models.Request([se.models.Turn('user', RUBRIC)]))).text"
)


@pytest.mark.parametrize(
    ("before", "after", "asked"),
    [
        (("Kind?", None), ("Kind?", None), []),
        (("Kind?", None), ("Brief?", None), ["Brief?"]),
        (("Kind?", "1"), ("Kind, is it?", "1"), []),
        (("Kind?", "1"), ("Kind?", "2"), ["Kind?"]),
    ],
)
def test_a_rescore_asks_again_when_the_data_or_else_the_version_has_changed(before, after, asked):
    model = judge_model(lambda text: True)
    run = runner(defined(ASKS.format(*before)), judge_model=model).run_sync()

    runner(defined(ASKS.format(*after)), judge_model=model).rescore_sync(run)

    assert model.asked[1:] == asked


class Service(backends.Backend):
    def __init__(self, reply="tea", url="http://127.0.0.1:8001", api_key="first", folder=None):
        self.reply, self.url, self.api_key, self.folder, self.calls = reply, url, api_key, folder, 0
        self.started, self.session_id = time.time(), uuid.uuid4().hex

    async def __call__(self, task):
        self.calls += 1
        task.logs.notes.append(f"{self.session_id} started at {self.started}")
        return self.url and self.api_key and (self.folder or True) and self.reply


def script(text):
    return backends.Command([sys.executable, write(Path(tempfile.mkdtemp(), "agent.py"), text)])


def with_env(**env):
    return backends.Command(["echo", "tea"], env=env)


def api_agent(url="http://localhost:1", key="a", **options):
    return backends.Agent(models.Anthropic("any", base_url=url, api_key=key), **options)


@pytest.mark.parametrize(
    ("first", "same", "other"),
    [
        (Service, lambda: Service(url="http://127.0.0.1:9002", api_key="second"), lambda: Service("green tea")),
        (
            lambda: Service(folder=tempfile.mkdtemp()),
            lambda: Service(folder=tempfile.mkdtemp()),
            lambda: Service(url="https://other.example"),
        ),
        (lambda: script("print('tea')"), lambda: script("print('tea')"), lambda: script("print('tea.')")),
        (lambda: with_env(MODE="a", KEY="1"), lambda: with_env(MODE="a", KEY="2"), lambda: with_env(MODE="b")),
        (lambda: says_tea, lambda: says_tea, lambda: functools.partial(lambda reply, task: reply, "tea")),
    ],
)
def test_an_agent_is_its_code_and_arguments_but_not_its_secrets_ports_and_paths(first, same, other):
    run = runner(agent=first()).run_sync(run_id="r")

    assert skipped(runner(), backend=same())
    assert runner(agent=same()).run_sync(run_id="r", trials=2).gate.passed
    assert not any("agent differs" in note for note in se.compare(run, runner(agent=same()).run_sync()).notes)

    assert not skipped(runner(), backend=other())
    assert any("agent differs" in note for note in se.compare(run, runner(agent=other()).run_sync()).notes)
    for retry_errors in (False, True):
        with pytest.raises(se.ConfigError, match="another agent"):
            runner(agent=other()).run_sync(run_id="r", retry_errors=retry_errors)


def test_the_built_in_agent_is_known_by_its_settings_and_not_by_its_key_or_port():
    with ScriptedModel(lambda request: "tea") as one, ScriptedModel(lambda request: "tea") as two:
        runner(agent=api_agent(one.url)).run_sync()

        assert skipped(runner(), backend=api_agent(two.url, key="b"))
        assert not skipped(runner(), backend=api_agent(two.url, temperature=0.5))


@pytest.mark.parametrize("way", ["import", "script", "module", "hook", "judge"])
def test_an_edit_to_a_module_that_runs_is_a_change(way, monkeypatch):
    main = write("main.py", "import brewing\nprint(brewing.WORD)").absolute()
    write("brewing.py", "WORD = 'tea'")
    monkeypatch.syspath_prepend(main.parent)
    agent = {
        "import": defined("def agent(task):\n    import brewing\n    return brewing.WORD", "agent"),
        "script": backends.Command([sys.executable, main]),
        "module": backends.Command([sys.executable, "-m", "main"], env={"PYTHONPATH": str(main.parent)}),
    }.get(way, says_tea)
    hooks = {"before_each": f'{sys.executable} "$AGENT_EVAL_PROJECT_ROOT/main.py"'} if way == "hook" else {}
    suite = runner(judges.Command([sys.executable, main]) if way == "judge" else always)
    suite = suite.evolve(suite.config.evolve(hooks=hooks), backend=agent)
    suite.run_sync()

    assert skipped(suite, backend=agent)
    write("brewing.py", "WORD = 'mate'")
    assert not skipped(suite, backend=agent)


def test_a_script_that_is_edited_during_a_run_is_not_taken_for_a_log():
    agent = script("print('tea')")
    run = runner(agent=agent, on_event=lambda event: write(agent.argv[1], "print('mate')")).run_sync()

    assert "edited during the run" in run.notes[0]
    assert not skipped(runner(), backend=agent)


@pytest.mark.parametrize("argv", [[sys.executable, "agent.py"], ["sh", "-c", "no-such-agent"], ["sh", "agent.sh"]])
def test_a_command_that_never_started_its_agent_is_not_the_skills_fault(argv):
    assert runner(agent=backends.Command(argv)).check_sync(expect_fail=True).exit_code == 2


@pytest.mark.parametrize(
    ("reply", "change", "why"),
    [
        ("crash", {}, "no score for d"),
        ("tea", {"dataset": cases(*"abc")}, "no score for d"),
        ("tea", {"timeout": 9}, "timeout"),
    ],
)
def test_a_better_score_on_part_of_the_suite_or_with_other_settings_is_not_promoted(reply, change, why):
    def agent(task):
        return task.skill.body if task.case_id != "d" else {"Old": "tea", "tea": "tea"}[task.skill.body.split()[-1]]

    config = se.Config(skill=make_skill(body="Old"), dataset=cases(*"abcd"), judges=[judges.Contains("tea")])
    history = se.History("history")
    history.add(se.Runner(config, backend=agent).run_sync(trials=3))
    make_skill(body=f"tea {reply}")

    added = history.add(se.Runner(config.evolve(**change), backend=agent).run_sync(trials=3))

    assert (added.verdict, history.current_best) == ("better", "v0")
    assert why in added.decision


def test_a_comparison_is_not_green_when_the_judge_that_fails_was_left_out():
    def run_with(word):
        config = se.Config(dataset=cases(*"abc"), judges=[always, judges.Contains(word)])
        return se.Runner(config, backend=says_tea).run_sync(trials=3)

    assert se.compare(run_with("tea"), run_with("te")).gate.passed
    assert se.compare(run_with("tea"), run_with("mate")).gate.exit_code == 2


def test_what_a_variable_stands_for_is_part_of_the_agent(monkeypatch):
    suite = runner().evolve(runner().config.evolve(env={"MODE": "$MODE", "TEA_TOKEN": "$TEA_TOKEN"}))
    monkeypatch.setenv("MODE", "fast"), monkeypatch.setenv("TEA_TOKEN", "one")
    suite.run_sync()

    monkeypatch.setenv("TEA_TOKEN", "two")
    assert skipped(suite, backend=says_tea)
    monkeypatch.setenv("MODE", "slow")
    assert not skipped(suite, backend=says_tea)


def test_a_fixed_backend_finishes_a_run_and_the_run_says_that_two_agents_made_it():
    def buggy(task):
        return {"cup": "tea"}[task.case_id]

    config = se.Config(name="s", dataset=cases("cup", "pot"), judges=[always])
    se.Runner(config, backend=buggy).run_sync(run_id="r")
    fixed = se.Runner(config, backend=says_tea)

    run = fixed.run_sync(run_id="r", retry_errors=True)

    assert statuses(run) == statuses(fixed.run_sync(run_id="r")) == ["passed", "passed"]
    assert "2 different agents" in se.Run.load(run.path).notes[0]
    assert not skipped(fixed, backend=says_tea)
    assert "The baseline was made by 2 different agents." in se.compare(run, fixed.run_sync()).notes


@pytest.mark.parametrize(("edited", "state"), [("in.txt", "finished"), ("golden.txt", "unfinished")])
@pytest.mark.filterwarnings("ignore:The run stopped early")
def test_an_edit_during_a_run_is_never_used(edited, state):
    write("in.txt", "wrong"), write("golden.txt", "right")
    case = se.Case("a", "Copy", files={"in.txt": "in.txt"}, judges=[judges.Golden("golden.txt", exact=True)])

    def edit(event):
        if isinstance(event, events.RunStarted):
            write(edited, "right" if edited == "in.txt" else "wrong")

    run = se.Runner(se.Config(dataset=[case]), backend=backends.Command(["cat", "in.txt"]), on_event=edit).run_sync()

    assert (run.state, run.tally.passed) == (state, 0)


@pytest.mark.parametrize("damage", ["cut output", "lost output", "copied result", "edited result"])
def test_a_damaged_record_is_refused(damage):
    agent = backends.Command(["sh", "-c", "cat > out.txt"])
    suite = se.Runner(se.Config(name="s", dataset=cases("a", "b"), judges=[always]), backend=agent)
    run = suite.run_sync()
    result = run.path / "results/b.json"
    {
        "cut output": lambda: write(run.path / "cases/b/out.txt", "Br"),
        "lost output": (run.path / "cases/b/out.txt").unlink,
        "copied result": lambda: shutil.copy(run.path / "results/a.json", result),
        "edited result": lambda: write(result, result.read_text().replace("1.0", "0.5")),
    }[damage]()

    with pytest.raises(se.SkillEvalError, match="is damaged"):
        suite.rescore_sync(run.path)
    assert not skipped(suite, backend=agent)


def test_a_run_whose_line_ends_git_has_changed_still_opens():
    run = runner().run_sync()
    for file in run.path.rglob("*.json"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))

    assert runner().rescore_sync(run.path).gate.passed


def test_a_version_that_scores_better_and_triggers_worse_is_not_promoted():
    def agent(task):
        is_new = "3 min" in task.skill.body
        task.emit(events.Message("Hm.") if is_new else events.SkillLoaded("tea"))
        return task.skill.body

    dataset = cases(*"abcd", should_trigger=True)
    config = se.Config(skill=make_skill(body="Steep."), dataset=dataset, judges=[judges.Contains("3 min")])
    history, suite = se.History("history"), se.Runner(config, backend=agent)
    history.add(suite.run_sync(trials=3))
    make_skill(body="Steep for 3 min.")

    added = history.add(suite.run_sync(trials=3))

    assert (added.verdict, history.current_best) == ("better", "v0")
    assert "triggers worse" in added.decision
    comparison = history.compare("v0", "v1")
    assert "Better, but triggers worse" in comparison.report("report.html").read_text(encoding="utf-8")
    assert "triggers worse" in str(comparison).partition("\n\n")[0]


THINGS = ("skill", "fixture", "golden", "judge", "agent", "setting")


def version_of(changed):
    """A suite that passes while every thing says "tea". Any one of them can make it fail."""
    word = {thing: "mate" if thing == changed else "tea" for thing in THINGS}
    write("in.txt", word["fixture"]), write("golden.txt", "tea " * 3 + word["golden"])
    agent = defined(
        f"WORDS = [{word['agent']!r}]\ndef agent(task):\n"
        "    return ' '.join([task.skill.body, (task.workspace / 'in.txt').read_text(), task.settings.effort, *WORDS])",
        "agent",
    )
    judge = defined(READS["dataclass"].format(word["judge"]))
    case = se.Case("a", "Say it", files={"in.txt": "in.txt"}, judges=[judges.Golden("golden.txt", exact=True), judge])
    config = se.Config(name="s", skill=make_skill(body=word["skill"]), dataset=[case], effort=word["setting"])
    return se.Runner(config, backend=agent), agent


@settings(max_examples=28)
@given(st.sampled_from([*THINGS, None]), st.sampled_from(["resume", "skip_green", "rescore", "compare"]))
@pytest.mark.filterwarnings("ignore::skilleval.SkillEvalWarning")
def test_after_one_change_each_shortcut_gives_what_a_fresh_run_would_or_says_why_not(changed, shortcut):
    with chdir(tempfile.mkdtemp(dir=".")):
        old = version_of(None)[0].run_sync(run_id="old")
        suite, agent = version_of(changed)
        fresh = suite.evolve(runs_dir="fresh").run_sync()
        assert (old.gate.passed, fresh.gate.passed) == (True, changed is None)

        if shortcut == "resume":
            gate = suite.check_sync(run_id="old", trials=2)
            assert gate.passed if changed is None else "cannot be resumed" in gate.reasons[0]
        elif shortcut == "skip_green":
            runs = se.run_all_sync([suite.config], backend=agent, skip_green=True)
            assert (runs.gate.passed, bool(runs.skipped)) == (fresh.gate.passed, changed is None)
        elif shortcut == "rescore":
            again = suite.rescore_sync(old)
            is_agents_side = changed not in ("golden", "judge", None)
            assert again.gate.passed == (is_agents_side or fresh.gate.passed)
            assert any("rescore judges" in note or "agent saw" in note for note in again.notes) == is_agents_side
        else:
            notes = " ".join(se.compare(old, fresh).notes)
            expected = {
                "fixture": "left out",
                "golden": "shared judges",
                "judge": "shared judges",
                "agent": "agent differs",
            }
            assert (expected | {"setting": "settings differ"}).get(changed, "") in notes
            assert bool(notes) == (changed not in ("skill", None))


@pytest.mark.parametrize(
    ("name", "path", "is_same"),
    [("a.txt", "output/a.json", False), ("b.json", None, False), ("b.json", "output/a.json", True)],
)
def test_a_goldens_name_counts_where_it_decides_the_result(name, path, is_same):
    def agent(task):
        write(task.workspace / "output/a.json", '{"tea":  1}')
        write(task.workspace / "output/b.json", "{}")

    def runner(golden):
        write(Path(golden), '{"tea": 1}')
        return se.Runner(se.Config(dataset=cases("cup"), judges=[judges.Golden(golden, path)]), backend=agent)

    first = runner("a.json").run_sync()
    renamed = runner(name).rescore_sync(first)

    assert (first.gate.passed, renamed.gate.passed) == (True, is_same)
    assert bool(se.compare(first, renamed).left_out) is not is_same
