import copy
import json
import random
from collections import Counter
from contextlib import suppress

import pytest

import skilleval as se
from skilleval import backends, export, judges
from skilleval._core.events import with_results
from skilleval.events import Message, SkillLoaded, ToolCall, ToolResult, Usage
from tests import support

pytestmark = pytest.mark.slow

FOREIGN = {
    "schema_version": "ATIF-v1.7",
    "agent": {"name": "kettle", "version": "2", "model_name": "brew-1"},
    "steps": [
        {"step_id": 1, "source": "system", "message": "You make drinks."},
        {"step_id": 2, "source": "user", "message": "Brew a cup"},
        {
            "step_id": 3,
            "source": "agent",
            "message": "",
            "reasoning_content": "A skill fits.",
            "tool_calls": [
                {"tool_call_id": "a", "function_name": "Skill", "arguments": {"skill": "tea"}},
                {"tool_call_id": "b", "function_name": "Task", "arguments": {}},
            ],
            "observation": {
                "results": [
                    {"source_call_id": "a", "content": "Loaded."},
                    {"source_call_id": "b", "content": "Hot.", "subagent_trajectory_ref": [{"trajectory_id": "boil"}]},
                ]
            },
            "metrics": {"prompt_tokens": 100, "cached_tokens": 60, "completion_tokens": 5},
        },
        {
            "step_id": 4,
            "source": "agent",
            "message": [
                {"type": "text", "text": "Steep 3 min"},
                {"type": "image", "source": {"media_type": "image/png", "path": "cup.png"}},
            ],
            "metrics": {"prompt_tokens": 20, "completion_tokens": 2},
        },
    ],
    "subagent_trajectories": [
        {
            "trajectory_id": "boil",
            "agent": {"name": "kettle", "version": "2"},
            "steps": [{"step_id": 1, "source": "agent", "message": "Boiling."}],
        }
    ],
}


def judged(trajectories, checks=support.always, trials=1, **config):
    replay = export.AtifReplay(trajectories)
    config.setdefault("dataset", replay.dataset)
    return support.run(replay, checks, trials=trials, **config)


def replayed(trajectory, **config):
    return judged({"cup": trajectory}, **config).trials[0]


def test_a_trial_becomes_a_trajectory():
    emits = [
        Message("Check first.", role="reasoning"),
        Message("Looking."),
        ToolCall("Read", {"path": "menu"}, id="r1"),
        ToolResult("No such file", id="r1", is_error=True),
        Usage(input_tokens=10, output_tokens=4, cache_read_tokens=100, cache_write_tokens=7),
    ]
    trial = support.trial(support.agent_that("Steep 3 min", emits=emits), support.always)

    data = export.atif(trial, "out/trajectory.json")

    assert replayed("out/trajectory.json").transcript == tuple(emits)
    assert data["steps"][0].pop("timestamp")
    assert data["steps"] == [
        {"step_id": 1, "source": "user", "message": "Brew cup"},
        {
            "step_id": 2,
            "source": "agent",
            "reasoning_content": "Check first.",
            "message": "Looking.",
            "tool_calls": [{"tool_call_id": "r1", "function_name": "Read", "arguments": {"path": "menu"}}],
            "observation": {
                "results": [{"source_call_id": "r1", "content": "No such file", "extra": {"is_error": True}}]
            },
        },
        {"step_id": 3, "source": "agent", "message": "Steep 3 min", "extra": {"is_reply": True}},
    ]
    assert data["final_metrics"] == {
        "total_prompt_tokens": 117,
        "total_completion_tokens": 4,
        "total_cached_tokens": 100,
        "total_steps": 3,
        "extra": {"total_cache_creation_input_tokens": 7},
    }
    assert (data["schema_version"], data["extra"]["skilleval"]["status"]) == ("ATIF-v1.8", "passed")


def test_a_trace_from_elsewhere_is_judged():
    case = se.Case("cup", "Brew a cup", should_trigger=True)

    trial = replayed(FOREIGN, checks=judges.Contains("3 min"), dataset=[case], skill=support.make_skill())

    assert (trial.status, trial.triggered, trial.model) == ("passed", True, "brew-1")
    assert trial.transcript == (
        Message("A skill fits.", role="reasoning"),
        ToolCall("Skill", {"skill": "tea"}, id="a"),
        ToolCall("Task", id="b"),
        ToolResult("Loaded.", id="a"),
        SkillLoaded("tea"),
        Message("Boiling.", parent="b"),
        ToolResult("Hot.", id="b"),
        Message("Steep 3 min\n[image: cup.png]"),
        Usage(input_tokens=60, output_tokens=7, cache_read_tokens=60),
    )
    assert export.AtifReplay({"cup": FOREIGN}).dataset[0].prompt == "Brew a cup"
    assert len(trial.notes) == 1


def test_a_skill_that_failed_to_load_did_not_trigger():
    trajectory = copy.deepcopy(FOREIGN)
    trajectory["steps"][2]["observation"]["results"][0]["extra"] = {"tool_result_is_error": True}

    assert replayed(trajectory, skill=support.make_skill()).triggered is False


def test_a_missing_trace_is_an_error_and_another_prompt_is_noted():
    run = judged({"cup": [FOREIGN, FOREIGN], "pot": FOREIGN}, trials=2, dataset=support.cases("cup", "pot"))

    assert support.statuses(run) == ["passed", "passed", "passed", "error"]
    assert run.trials[3].error == 'No trajectory was given for trial 2 of "pot".'
    assert "The trajectory starts with another prompt: Brew a cup" in run.trials[0].notes


@pytest.mark.parametrize(("fault", "status"), [(backends.AgentFailed, "failed"), (RuntimeError, "error")])
def test_a_crash_does_not_replay_as_a_pass(fault, status):
    def agent(task):
        task.emit(Message("Starting."))
        raise fault("out of water")

    trial = replayed(export.atif(support.trial(agent, support.always)))

    assert trial.status == status and "out of water" in trial.error


def test_silence_does_not_pass_a_negative_case():
    config = {"skill": support.make_skill(), "dataset": support.cases("cup", should_trigger=False)}
    eventless = export.atif(support.trial(support.agent_that(), **config))

    assert replayed(eventless, checks=(), **config).status == "error"
    assert replayed({"steps": FOREIGN["steps"][:2]}, checks=(), **config).status == "error"


def said(text, **fields):
    return {"source": "agent", "message": text, **fields}


def test_a_sub_agents_words_are_not_the_reply():
    aside = said("Boiling.", extra={"is_sidechain": True, "agent_id": "a1"})

    trial = replayed({"steps": [said("Steep 3 min"), aside]})

    assert (trial.outputs.reply, trial.transcript[1].parent) == ("Steep 3 min", "a1")


def test_linked_files_are_followed():
    handover = {
        "source": "system",
        "observation": {"results": [{"subagent_trajectory_ref": [{"trajectory_path": "s.json"}]}]},
    }
    files = {
        "first.json": {"steps": [said("One"), handover], "continued_trajectory_ref": "next.json"},
        "s.json": {"steps": [said("One", is_copied_context=True), said("Summary")]},
        "next.json": {
            "steps": [said("One", is_copied_context=True), said("Two")],
            "final_metrics": {"total_cost_usd": 2},
        },
    }
    for name, data in files.items():
        support.write(f"logs/{name}", json.dumps(data))

    trial = replayed("logs/first.json")

    assert [(each.text, bool(each.parent)) for each in trial.transcript[:-1]] == [
        ("One", False),
        ("Summary", True),
        ("Two", False),
    ]
    assert (trial.outputs.reply, trial.usage.cost_usd) == ("Two", 2)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "t.json:1: this is not an ATIF trajectory"),
        ({"steps": [said("a")], "schema_version": "ATIF-v2.0"}, "Convert it"),
        ({"steps": [{"source": "assistant"}]}, r"steps\[0\]\.source: .* is not known here"),
        ({"steps": [said("a", tool_call=[])]}, 'Did you mean "tool_calls"'),
        ({"steps": [said("a", tool_calls=[{"arguments": {}}])]}, "function_name: missing"),
        ({"steps": [said("a", metrics={"prompt_tokens": -1})]}, "too small"),
        ({"steps": [said("a")], "continued_trajectory_ref": "t.json"}, "read already"),
        ({"steps": [said("a")], "continued_trajectory_ref": "gone.json"}, "was not found"),
        ({"steps": [said("a")], "continued_trajectory_ref": "../outside.json"}, "was not found"),
    ],
)
def test_a_bad_trajectory_is_refused_with_its_place(data, message):
    support.write("outside.json", json.dumps(FOREIGN))

    with pytest.raises(se.ConfigError, match=message):
        export.AtifReplay({"cup": support.write("logs/t.json", json.dumps(data))})


@pytest.mark.parametrize("given", [{}, "t.json", FOREIGN, {"cup": 3}, {"cup": []}, {"cup": "gone.json"}])
def test_a_wrong_argument_is_refused(given):
    with pytest.raises(se.ConfigError):
        export.AtifReplay(given)


def random_events(rng):
    """Ids repeat or are missing, results come late or never, and parents may name no call."""

    def one():
        text, call_id = rng.choice(["a", "茶\n", "007", "\0", '"}']), rng.choice([None, "x", "y", "z", "call_1"])
        parent = rng.choice([None, None, None, "x", "y"])
        amounts = ("output_tokens", "cache_read_tokens", "cache_write_tokens", "turns")
        usage = Usage(input_tokens=rng.randrange(9), **{each: rng.choice([None, 0, 7]) for each in amounts})
        return rng.choice(
            [
                Message(text, role=rng.choice(["assistant", "reasoning", "user"]), parent=parent),
                *[ToolCall("Run", {text: [1.5, None, {"n": rng.randrange(99)}]}, id=call_id, parent=parent)] * 2,
                *[ToolResult(rng.choice([text, ""]), id=call_id, is_error=rng.random() < 0.3)] * 2,
                rng.choice([SkillLoaded(text), usage]),
            ]
        )

    return [one() for _ in range(rng.randrange(14))]


def random_run(count):
    def agent(task):
        rng = random.Random(task.case_id)
        for event in random_events(rng):
            task.emit(event)
        return rng.choice([None, "a", "Done."])

    return support.run(agent, support.always, dataset=support.cases(*map(str, range(count))))


def meaning(trial):
    """ATIF orders each agent's own steps, but not those of one agent against another's."""
    events = trial.transcript
    messages = [(each.parent is None, each.role, each.text) for each in events if isinstance(each, Message)]
    calls = [
        (call.parent is None, json.dumps(call.input), result and (result.content, result.is_error))
        for call, result in with_results(events)
    ]
    return (
        [(Counter(each), [item for item in each if item[0]]) for each in (messages, calls)],
        [each for each in events if isinstance(each, SkillLoaded)],
        sum(isinstance(each, ToolResult) for each in events),
        (trial.prompt, trial.outputs.reply, trial.usage),
    )


def check_the_rules(trajectory):
    assert [step["step_id"] for step in trajectory["steps"]] == list(range(1, len(trajectory["steps"]) + 1))
    children = {each["trajectory_id"]: each for each in trajectory.get("subagent_trajectories", ())}
    for step in trajectory["steps"]:
        assert step["source"] == "agent" or not step.keys() & {"tool_calls", "reasoning_content"}
        ids = [call["tool_call_id"] for call in step.get("tool_calls", ())]
        assert len(set(ids)) == len(ids)
        for result in step.get("observation", {}).get("results", ()):
            assert result.get("source_call_id") in [None, *ids]
            assert all(each["trajectory_id"] in children for each in result.get("subagent_trajectory_ref", ()))
    for child in children.values():
        check_the_rules(child)


def test_any_trial_survives_the_round_trip():
    run = random_run(80)
    trajectories = {trial.case_id: export.atif(trial) for trial in run.trials}

    for before, after in zip(run.trials, judged(trajectories).trials, strict=True):
        check_the_rules(trajectories[before.case_id])
        assert meaning(after) == meaning(before), before.transcript


def places(value):
    for key, each in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places(each)


def test_any_input_gives_a_value_or_a_config_error():
    rng = random.Random(0)
    ours = export.atif(support.trial(support.agent_that(emits=random_events(random.Random(5))), support.always))
    junk = [None, True, -1, 1.5, 10**400, float("nan"), "", "\ud83d", "agent", [], [None], [[]], {}, {"steps": [{}]}]
    accepted = {}
    for number in range(400):
        data = copy.deepcopy(rng.choice([FOREIGN, ours]))
        for holder, key in rng.sample(list(places(data)), 2):
            holder[key] = copy.deepcopy(rng.choice(junk))
        with suppress(se.ConfigError):
            export.AtifReplay({"cup": data})
            accepted[str(number)] = data
    endless = {"steps": []}
    endless["steps"].append(endless)

    assert 30 < len(accepted) < 370
    errors = {trial.error for trial in judged(dict(list(accepted.items())[:30])).trials}
    assert errors <= {None, "The trajectory has no step by the agent."}
    with pytest.raises(se.ConfigError):
        export.AtifReplay({"cup": endless})


def test_an_estimated_cost_is_still_one_in_a_replay():
    def agent(task):
        task.emit(Usage(input_tokens=10, cost_usd=0.5, cost_is_estimate=True))
        return "Done."

    config = se.Config(dataset=[se.Case("cup", "Brew")], judges=[judges.Contains("Done")])
    trajectory = export.atif(se.Runner(config, backend=agent).run_sync().trials[0])
    replayed = se.Runner(config, backend=export.AtifReplay({"cup": trajectory})).run_sync()

    assert (replayed.cost_usd, replayed.cost_is_estimate) == (0.5, True)
