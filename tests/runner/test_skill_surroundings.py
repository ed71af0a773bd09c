"""A skill runs with its plugin and the files that it links to, and what it will lack is said before the run."""

import json
import subprocess

import pytest

import skilleval as se
from skilleval import backends, improve, models
from tests.improve import scripted
from tests.support import always, cases, commit, make_skill, run, write

pytestmark = pytest.mark.slow


class Listing(backends.Backend):
    """An agent with plugins, which replies with the text of each file that it got."""

    supports = frozenset({"plugins"})

    async def __call__(self, task):
        return listing(task)


def listing(task):
    top = task.workspace.parent
    return json.dumps({path.relative_to(top).as_posix(): path.read_text() for path in top.rglob("*") if path.is_file()})


def seen(result):
    return json.loads(result.trials[0].outputs.reply)


def kitchen(folder="kitchen", body="Read ../../references/heat.md"):
    write(f"{folder}/.claude-plugin/plugin.json", '{"name": "kitchen"}')
    write(f"{folder}/references/heat.md", "80 C")
    write(f"{folder}/evals/cup/graders/answer.md", "3 min")
    write(f"{folder}/skills/toast/evals/evals.json", "{}")
    make_skill(f"{folder}/skills/toast", "Brown it.")
    return make_skill(f"{folder}/skills/tea", body)


def runner(skill, backend, **config):
    return se.Runner(se.Config(skill=skill, dataset=cases("cup"), judges=[always], **config), backend=backend)


@pytest.mark.parametrize("plugins", [[], ["kitchen"]])
def test_the_arms_have_the_same_plugin_but_for_the_skill(plugins):
    comparison = runner(kitchen(), Listing(), plugins=plugins).compare_sync(trials=1)

    shared = [".claude-plugin/plugin.json", "references/heat.md", "skills/toast/SKILL.md"]
    assert sorted(seen(comparison.baseline)) == [f"plugins/kitchen/{name}" for name in shared]
    assert seen(comparison.candidate).keys() - seen(comparison.baseline) == {"plugins/kitchen/skills/tea/SKILL.md"}
    assert not any("differ" in note for note in comparison.notes)


def test_an_older_version_is_swapped_into_todays_plugin():
    kitchen(body="Boil it.")
    commit()
    skill = kitchen()
    write("kitchen/references/heat.md", "70 C")

    files = seen(runner(skill, Listing()).compare_sync("git:HEAD", trials=1).baseline)

    assert "Boil it." in files["plugins/kitchen/skills/tea/SKILL.md"]
    assert files["plugins/kitchen/references/heat.md"] == "70 C"


@pytest.mark.parametrize("backend", [Listing(), listing])
def test_a_run_resumes_only_with_the_same_shared_files(backend):
    tea = runner(kitchen("."), backend)
    tea.run_sync(run_id="first")
    resumed = tea.run_sync(run_id="first", trials=2)
    assert len(resumed.trials) == 2
    assert not any("changed since" in note for note in tea.rescore_sync(resumed).notes)
    write("references/heat.md", "70 C")

    with pytest.raises(se.ConfigError, match="beside the skill"):
        tea.run_sync(run_id="first", trials=3)


@pytest.mark.parametrize("plugins", [[], ["kitchen"]])
def test_only_a_listed_plugin_keeps_its_servers(plugins):
    skill = kitchen()
    write("kitchen/.claude-plugin/plugin.json", '{"name": "kitchen", "mcpServers": {"shop": {"command": "false"}}}')
    write("kitchen/.mcp.json", '{"mcpServers": {"till": {"command": "false"}}}')

    result = runner(skill, Listing(), plugins=plugins).run_sync()

    assert str(seen(result)).count("mcpServers") == 2 * len(plugins)
    assert any("not started" in note for note in result.notes) is not bool(plugins)


def test_an_agent_without_plugins_gets_what_it_can_use():
    skill = kitchen(body="Read ../../references/heat.md, and run ${CLAUDE_PLUGIN_ROOT}/brew.sh")

    with pytest.warns(se.SkillEvalWarning, match="does not set"):
        result = runner(skill, listing).run_sync()

    names = ["references/heat.md", "skills/tea/SKILL.md", "skills/toast/SKILL.md"]
    assert sorted(seen(result)) == [f"workspace/.claude/{name}" for name in names]
    assert any("this agent has no plugins" in note for note in result.notes)


def test_a_linked_answer_is_named_and_not_staged():
    write("references/heat.md", "80 C")
    write("evals/goldens/cup.md", "3 min")
    skill = make_skill(body="See [heat](../../references/heat.md) and ../../evals/goldens/cup.md.")

    with pytest.warns(se.SkillEvalWarning, match=r"refers to \.\./\.\./evals/goldens/cup.md, which"):
        files = seen(runner(skill, listing).run_sync())

    assert sorted(files) == ["workspace/.claude/references/heat.md", "workspace/.claude/skills/tea/SKILL.md"]


def test_a_skill_that_the_model_may_not_choose_is_named():
    write("tea/SKILL.md", "---\nname: tea\ndescription: Brews tea.\ndisable-model-invocation: true\n---\nSteep.")

    with pytest.warns(se.SkillEvalWarning, match="disable-model-invocation.*trigger checks of cup"):
        run(listing, skill="tea", dataset=cases("cup", should_trigger=True))


def test_a_missing_shell_is_named():
    skill = make_skill(body="Run scripts/brew.sh")
    write(skill / "scripts/brew.sh", "echo tea")

    async def model(request):
        return models.Reply("Done.")

    with pytest.warns(se.SkillEvalWarning, match="scripts/brew.sh, but the agent has no shell"):
        runner(skill, backends.Agent(model)).run_sync()
    assert not any("shell" in note for note in runner(skill, backends.Agent(model, shell=True)).run_sync().notes)


@pytest.mark.parametrize("clean", ["git clean -fd", "git clean -fdx"])
def test_a_hook_makes_the_same_repository_in_both_arms(clean):
    skill = make_skill()
    write(skill / ".gitignore", "*.log")
    identity = "-c user.name=T -c user.email=t@example.com -c commit.gpgsign=false"
    hook = f"git init -q && echo tea > menu.txt && git add -A && git {identity} commit -qm start && {clean}"

    def agent(task):
        if task.skill:
            assert (task.skill.path / "SKILL.md").exists()
            assert (task.skill.path / ".gitignore").read_text() == "*.log"
        return subprocess.check_output("git ls-files; git status --short", shell=True, cwd=task.workspace, text=True)

    comparison = runner(skill, agent, hooks={"before_each": hook}).compare_sync(trials=1)

    assert [arm.trials[0].outputs.reply for arm in (comparison.baseline, comparison.candidate)] == ["menu.txt\n"] * 2


def test_an_edit_is_tried_in_the_plugin():
    places = set()

    class Watching(Listing):
        async def __call__(self, task):
            places.add((task.skill.path.parent.parent.name, (task.skill.path / "../../references/heat.md").exists()))
            return "hot" if scripted.FIX in task.skill.body else "lukewarm"

    config = se.Config(skill=kitchen(), dataset=scripted.cases(8), judges=[scripted.is_hot])
    proposer = scripted.model(scripted.edit(scripted.FIX))

    result = improve.optimize_sync(se.Runner(config, backend=Watching()), model=proposer, iterations=1)

    assert (result.improved, places) == (True, {("kitchen", True)})
