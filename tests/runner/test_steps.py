import json

import pytest

import skilleval as se
from skilleval import events, judges
from skilleval.backends import AgentFailed, Backend
from tests.support import always, cases, judge_model, make_skill, run, trial, write

FINDINGS = {
    "type": "object",
    "properties": {"findings": {"type": "array", "items": {"type": "string"}}},
    "required": ["findings"],
}
FIX = {"type": "object", "properties": {"fixed": {"type": "string"}, "note": {"type": "string"}}}


def saying(*replies):
    """An agent that gives these replies in turn, and keeps its tasks."""

    def agent(task):
        agent.tasks.append(task)
        reply = replies[len(agent.tasks) - 1]
        task.emit(events.Usage(cost_usd=0.5))
        if isinstance(reply, Exception):
            raise reply
        task.emit(events.Message(reply))
        return reply

    agent.tasks = []
    return agent


def stored(done, name):
    return json.loads((done.path / "steps/cup" / name).read_text(encoding="utf-8"))


def test_steps_share_a_workspace_and_later_templates_see_earlier_steps():
    def agent(task):
        if task.prompt.startswith("Draft:"):
            write(task.workspace / "draft.md", "tea")
            return "Drafted."
        return f"{task.prompt} | {(task.workspace / 'draft.md').read_text()}"

    review = "{{ steps.draft.output }} {{ steps.draft.exit_code }} {{ steps.draft.files }}"
    done = trial(agent, [always], steps=[se.Step("draft", "Draft: {prompt}"), se.Step("review", review)])

    assert done.prompt == "Draft: Brew cup"
    assert done.outputs.reply == "Drafted. 0 ['draft.md'] | tea"


def test_returns_and_for_each_are_recorded():
    agent = saying(
        'Here:\n```json\n{"findings": ["cold", "weak"]}\n```', '{"fixed": "a"}', '{"fixed": "b", "note": "n"}', "ok"
    )
    steps = [
        se.Step("look", "Look", returns=FINDINGS),
        se.Step("fix", "Fix {item}", for_each="look.findings", returns=FIX),
        se.Step("tell", "{{ steps.fix.fixed | join('+') }} of {{ steps.look.findings | length + 0 }}"),
    ]
    done = run(agent, [always], steps=steps)

    assert [task.prompt.splitlines()[0] for task in agent.tasks] == ["Look", "Fix cold", "Fix weak", "a+b of 2"]
    assert json.dumps(FINDINGS) in agent.tasks[0].prompt
    assert stored(done, "look/outputs.json") == {"findings": ["cold", "weak"]}
    assert stored(done, "fix/items/1.json") == {"fixed": "b", "note": "n"}
    assert stored(done, "fix/outputs.json") == {"fixed": ["a", "b"], "note": [None, "n"]}
    assert (done.gate.exit_code, done.usage.cost_usd, done.verify()) == (0, 2, [])


@pytest.mark.parametrize("reply", ['{"findings": "cold"}', "All is well."])
def test_no_step_reads_a_result_that_does_not_fit(reply):
    agent = saying(reply, "never")
    steps = [se.Step("look", "Look", returns=FINDINGS), se.Step("fix", "Fix {{ steps.look.findings }}")]
    done = run(agent, [always], steps=steps)

    assert (done.trials[0].status, len(agent.tasks)) == ("failed", 1)
    assert "Step look: what it returned does not fit" in done.trials[0].error
    assert not (done.path / "steps").exists()


@pytest.mark.parametrize(("on_failure", "prompts"), [("fail", ["A"]), ("continue", ["A", "B 1"])])
def test_a_failed_step_never_passes(on_failure, prompts):
    agent = saying(AgentFailed("Gave up."), "Tidied.")
    steps = [se.Step("a", "A", on_failure=on_failure), se.Step("b", "B {{ steps.a.exit_code }}")]
    done = trial(agent, [always], steps=steps)

    assert [task.prompt for task in agent.tasks] == prompts
    assert (done.status, done.error) == ("failed", "Step a: Gave up.")


def test_a_step_that_lacks_a_failed_steps_result_does_not_turn_the_failure_into_an_error():
    steps = [se.Step("a", "A", returns=FINDINGS, on_failure="continue"), se.Step("b", "B", for_each="a.findings")]

    assert trial(saying("No JSON."), [always], steps=steps).status == "failed"


@pytest.mark.parametrize("traces", [("events",), ()])
def test_a_judge_can_look_at_one_step(traces):
    def agent(task):
        task.emit(events.Message("Working."))
        task.emit(events.ToolCall(task.prompt))
        task.emit(events.Usage(cost_usd=len(task.prompt)))
        return f"Did {task.prompt}"

    @se.judge(step="first")
    def seen(ctx):
        outputs = ctx.outputs
        return True, f"{ctx.prompt} {outputs.reply} {[each.name for each in outputs.tool_calls]} {outputs['cost_usd']}"

    steps = [se.Step("first", "Read"), se.Step("second", "Write")]
    done = trial(agent, [seen, judges.ToolCalled("Read", step="second")], steps=steps, traces=traces)

    assert done.scores["seen"].reason == "Read Did Read ['Read'] 4"
    assert done.status == "failed"
    assert done.outputs["steps"]["second"]["output"] == "Did Write"


def test_skill_steps_invoke_their_own_skill_and_a_baseline_lacks_only_the_one_under_test():
    make_skill(), make_skill("skills/cake")
    seen = set()

    def agent(task):
        installed = sorted(each.name for each in task.workspace.glob(".claude/skills/*"))
        seen.add((task.prompt, task.skill and task.skill.name, *installed))
        return "ok"

    steps = [se.Step("a", skill="tea", arguments="hot"), se.Step("b", skill="cake", arguments="sweet")]
    config = se.Config(skill="tea", steps=steps, dataset=cases("cup"), judges=[always])
    se.Runner(config, backend=agent).compare_sync()

    assert seen == {
        ("/tea hot", "tea", "cake", "tea"),
        ("/cake sweet", "cake", "cake", "tea"),
        ("hot", None, "cake"),
        ("/cake sweet", "cake", "cake"),
    }


def test_a_step_has_its_own_backend_and_settings():
    first, second = saying("one"), saying("two")
    steps = [se.Step("a", "A"), se.Step("b", "B", backend=second, overrides={"timeout": 7, "env": {"TEA": "green"}})]
    trial(first, [always], steps=steps, env={"TEA": "black", "POT": "big"})

    assert [(task.timeout, task.env["TEA"], task.env["POT"]) for task in (*first.tasks, *second.tasks)] == [
        (600, "black", "big"),
        (7, "green", "big"),
    ]


@pytest.mark.parametrize(
    ("steps", "judge", "said"),
    [
        (lambda: [se.Step("a", "{{ steps.b.output }}"), se.Step("b", "B")], always, "step a: the template"),
        (lambda: [se.Step("a", "A", returns=FINDINGS), se.Step("b", "{{ steps.a.finding }}")], always, "finding"),
        (lambda: [se.Step("a", "A"), se.Step("b", "{{ steps.a.output }} {{ input.size }}")], always, "size"),
        (lambda: [se.Step("a", "A", for_each="b.items")], always, "no earlier step"),
        (lambda: [se.Step("a", "A"), se.Step("A", "B")], always, "another step has this id"),
        (lambda: [se.Step("../a", "A")], always, "cannot be an id"),
        (lambda: [se.Step("a", "A", returns={"type": 3})], always, "not valid"),
        (lambda: [se.Step("look", "A")], judges.Contains("x", step="lok"), 'Did you mean "look"'),
    ],
)
def test_faults_are_found_before_anything_is_spent(steps, judge, said):
    agent = saying()
    with pytest.raises(se.ConfigError, match=said):
        run(agent, [judge], steps=steps())
    assert agent.tasks == []


def test_a_scripted_conversation_keeps_every_turn_and_version():
    agent = saying("Which pot?", '{"fixed": "a"}', '{"fixed": "b", "note": "n"}', "You are welcome.")
    done = run(agent, [always], steps=[se.Step("plan", "Plan", returns=FIX, replies=["Big", "Not a", "Thanks"])])
    talk = stored(done, "plan/consultation.json")

    assert [(each["from"], each["version"]) for each in talk["turns"]] == [
        *[("user", None), ("agent", None), ("user", None), ("agent", 1)],
        *[("user", 1), ("agent", 2), ("user", 2), ("agent", 2)],
    ]
    assert talk["versions"][1]["diff"] == {"added": ["note"], "removed": [], "changed": ["fixed"]}
    assert (talk["status"], stored(done, "plan/outputs.json")) == ("converged", {"fixed": "b", "note": "n"})
    assert "Which pot?" in agent.tasks[1].prompt and agent.tasks[1].prompt.endswith("Big\n</user>")


def test_a_model_plays_the_user_of_a_backend_that_converses_up_to_the_cap():
    class Talker(Backend):
        supports = frozenset({"conversation"})

        async def __call__(self, task):
            said = task.prompt
            while message := await task.next_message(f"You said {said}"):
                said = message
            return "Bye."

    model = judge_model(lambda text: {"done": False, "message": f"more {text.count('<agent>')}"})
    steps = [se.Step("chat", "hello", persona="Never satisfied.", max_replies=2)]
    done = run(Talker(), [always], steps=steps, runner={"judge_model": model})
    talk = stored(done, "chat/consultation.json")

    assert [each["message"] for each in talk["turns"]][-3:] == ["You said more 1", "more 2", "You said more 2"]
    assert (talk["status"], done.usage.cost_usd) == ("capped", 0.02)


def test_steps_run_from_an_eval_yaml():
    make_skill()
    write("cases/cup/input.yaml", "kind: green")
    write(
        "eval.yaml",
        """
        execution:
          steps:
            - {id: brew, skill: tea, arguments: "{kind}", timeout: 9}
            - {id: taste, prompt: "Taste {{ steps.brew.output }}"}
        dataset: {path: cases}
        judges:
          - {name: brewed, step: brew, check: "return outputs['conversation'] == 'sencha'"}
          - {name: tasted, check: "return outputs['steps']['taste']['output'] == 'good'"}
        """,
    )
    agent = saying("sencha", "good")

    assert se.Runner("eval.yaml", backend=agent).check_sync().exit_code == 0
    assert [(task.prompt, task.timeout) for task in agent.tasks] == [("/tea green", 9), ("Taste sencha", 3600)]
