import anyio
import pytest

import skilleval as se
from skilleval import events
from tests.support import agent_that, always, cases, follows_skill, make_skill, write

pytestmark = pytest.mark.slow


def suite(name, body="Steep for 3 min.", count=2):
    make_skill(f"skills/{name}", body)
    checks = '[{"type": "contains", "value": "3 min"}]'
    listed = ", ".join(f'{{"id": {n}, "prompt": "Brew", "assertions": {checks}}}' for n in range(count))
    write(f"skills/{name}/evals/evals.json", f'{{"evals": [{listed}]}}')


def test_one_gate_and_one_summary_in_which_a_broken_suite_stops_no_other():
    suite("tea"), suite("mate")
    write("skills/mate/evals/evals.json", '{"evals": [{"prompt": "Brew", "files": ["gone.txt"]}]}')
    runs = se.run_all_sync(backend=follows_skill)

    assert (list(runs.runs), list(runs.refused), runs.gate.exit_code) == (["tea"], ["mate"], 2)
    assert "could not start" in str(runs)

    suite("chai", "Guess.")
    assert se.run_all_sync(backend=follows_skill).gate.exit_code == 1


def test_nothing_to_run_is_not_green():
    assert se.run_all_sync(backend=follows_skill).gate.exit_code == 2


def test_one_concurrency_limit():
    suite("tea", count=4), suite("mate", count=4)
    busy, most = set(), []

    async def agent(task):
        busy.add(task.workspace)
        most.append(len(busy))
        await anyio.sleep(0.05)
        busy.remove(task.workspace)
        return task.skill.body

    assert se.run_all_sync(backend=agent, concurrency=3).gate.passed
    assert (len(most), max(most) <= 3) == (8, True)


def test_one_ceiling_and_a_resume():
    suite("tea"), suite("mate")

    def agent(task):
        task.emit(events.Usage(cost_usd=1))
        return task.skill.body

    with pytest.warns(se.SkillEvalWarning, match="cost ceiling"):
        stopped = se.run_all_sync(backend=agent, max_cost_usd=3, run_id="night")
    resumed = se.run_all_sync(backend=agent, max_cost_usd=4, run_id="night")

    assert [(each.cost_usd, each.gate.exit_code) for each in (stopped, resumed)] == [(3, 2), (4, 0)]


def test_only_suites_that_are_unchanged_and_green_are_skipped():
    suite("tea"), suite("mate"), suite("chai", "Guess.")
    first = se.run_all_sync(backend=follows_skill, skip_green=True)
    make_skill("skills/mate", "Steep for 3 min, or 4.")
    second = se.run_all_sync(backend=follows_skill, skip_green=True)

    assert (first.skipped, second.skipped) == ((), ("tea",))
    assert second.runs["tea"].id == first.runs["tea"].id
    assert se.run_all_sync(backend=follows_skill, skip_green=True, trials=2).skipped == ()


def test_a_suite_whose_agent_is_missing_or_that_cannot_resume_stops_no_other():
    def suite(name, program="cat", **more):
        return se.Config(name=name, dataset=cases("a"), judges=always, backend=se.backends.Command([program]), **more)

    se.run_all_sync([suite("edited")], run_id="r")
    runs = se.run_all_sync([suite("lost", "no-such-program"), suite("edited", timeout=5), suite("fine")], run_id="r")

    assert (list(runs.runs), list(runs.refused), runs.gate.exit_code) == (["fine"], ["lost", "edited"], 2)
    assert runs.runs["fine"].gate.passed
    assert se.run_all_sync([suite("lost", "no-such-program")]).gate.exit_code == 2


def test_a_rescored_run_does_not_vouch_for_a_prompt_that_never_ran():
    config = se.Config(dataset=cases("a"), judges=always, system_prompt="Be kind.")
    changed = config.evolve(system_prompt="Be rude.")
    se.Runner(changed).rescore_sync(se.Runner(config, backend=agent_that()).run_sync())

    assert se.run_all_sync([changed], backend=agent_that(), skip_green=True).skipped == ()


@pytest.mark.filterwarnings("ignore:The run stopped early")
def test_a_newer_run_that_is_red_counts_even_if_it_is_unfinished():
    def worse(task):
        raise se.backends.AgentFailed("No.") if task.case_id == "a" else se.UnavailableError("Out of credit.")

    config = se.Config(dataset=cases("a", "b"), judges=always)
    se.run_all_sync([config], backend=agent_that())
    se.run_all_sync([config], backend=worse)

    assert se.run_all_sync([config], backend=agent_that(), skip_green=True).skipped == ()


GREEN = '{"evals": [{"id": 1, "prompt": "Brew", "contains": ["ok"]}]}'


@pytest.mark.filterwarnings("ignore::skilleval.SkillEvalWarning")
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cases.csv", 'id,prompt,contains\n1,"Brew,hot\n'),
        ("cases.csv", "id,request_text,contains\n1,Brew,hot\n"),
        ("cases.csv", ""),
        ("smoke.csv", "id,prompt,contains\n1,Brew, now,hot\n"),
        ("smoke.jsonl", '{"id": 1, "prompt": "Bre'),
        ("smoke.json", '[{"id": 1, "prompt": "Bre'),
        ("cases.yaml", "kases: 3\n"),
        ("evals.json", None),
    ],
)
def test_a_broken_suite_is_refused_and_the_gate_is_not_green(name, text):
    write(make_skill() / "evals/evals.json", GREEN)
    write("skills/tea/evals/menu.csv", 'tea,price\n"oolong,3\n'), write("skills/tea/evals/log.jsonl", '{"level": ')
    file = write(make_skill("skills/coffee") / "evals" / name, text or "")
    if text is None:
        file.unlink(), file.symlink_to("gone.json")

    runs = se.run_all_sync(backend=lambda task: "ok")

    assert (list(runs.runs), list(runs.refused), runs.gate.exit_code) == (["tea"], [str(file)], 2)


@pytest.mark.parametrize("home", ["outside/tea", "project/vendor/tea", "project/node_modules/tea"])
def test_a_linked_skill_is_found_once(home, tmp_path):
    write(make_skill(home) / "evals/evals.json", GREEN)
    for name in (".claude/skills/tea", ".agents/skills/tea", "skills/all"):
        link = tmp_path / "project" / name
        link.parent.mkdir(parents=True)
        link.symlink_to(tmp_path / ("project" if name == "skills/all" else home))

    runs = se.run_all_sync("project", backend=lambda task: "no")

    assert (list(runs.runs), runs.refused, runs.gate.exit_code) == (["tea"], {}, 1)


def test_a_link_to_a_skill_that_is_gone_is_refused():
    write(make_skill() / "evals/evals.json", GREEN).parents[2].joinpath("coffee").symlink_to("gone")

    with pytest.warns(se.SkillEvalWarning, match="leads nowhere"):
        runs = se.run_all_sync(backend=lambda task: "ok")

    assert (list(runs.refused), runs.gate.exit_code) == (["skills/coffee"], 2)


def test_a_skill_is_not_taken_for_a_fixture_by_its_name_or_its_files():
    for name in ("files", "tea"):
        write(make_skill(f"skills/{name}") / "evals/evals.json", GREEN)
    write("skills/tea/input.json", "{}")

    assert [config.name for config in se.discover()] == ["files", "tea"]


def test_any_suite_name_gives_a_run_id():
    suite("tea-aux"), suite("tea")
    write("skills/tea/evals/template-rendering.json", '{"evals": [{"prompt": "Brew", "contains": "3 min"}]}')
    runs = se.run_all_sync(backend=follows_skill)

    assert (len(runs.runs), runs.refused) == (3, {})


@pytest.mark.filterwarnings("ignore:Passed over")
def test_the_summary_and_the_report_name_the_files_that_were_passed_over():
    suite("tea")
    write("evals/promptfooconfig.yaml", "prompts: [Brew]\nproviders: [echo]\ntests: []\n")

    for suites in (".", se.discover()):
        runs = se.run_all_sync(suites, backend=follows_skill)
        for text in (str(runs), runs.report("all.html").read_text(encoding="utf-8")):
            assert "promptfooconfig.yaml (written for promptfoo)" in text
