"""Reuse where the agent's work depends on more than the skill: a project's files, a plugin, other suites."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import skilleval as se
from skilleval import backends, judges
from tests.support import always, cases, commit, follows_skill, make_skill, write

ROOT = "$AGENT_EVAL_PROJECT_ROOT"
SCRIPTS = {
    "tools/seed.sh": '# See notes.txt\nHERE="$(dirname "$0")"\n. "$HERE/lib.sh"\n',
    "tools/lib.sh": f'cp "${{{ROOT[1:]}}}"/data/stock.txt .\n',
    "tools/seed.py": "import helper\n",
    "tools/helper.py": (
        "import pathlib, shutil\nshutil.copy(pathlib.Path(__file__).parents[1] / 'data' / 'stock.txt', '.')\n"
    ),
}


def reads_stock(task):
    return "".join(path.read_text() for path in task.workspace.rglob("stock.txt"))


class Program(backends.Backend):
    supports = frozenset({"tools", "plugins", "agent_settings"})

    async def __call__(self, task):
        return "Done."


def run(backend=reads_stock, **config):
    return se.Runner(se.Config(dataset=cases("cup"), judges=[always], **config), backend=backend, reuse=True).run_sync()


def is_reused(run):
    return all(trial.reused_from for trial in run.trials)


def copies_folder(ctx):
    shutil.copytree("data", ctx.workspace / "data")


def copying(source):
    return lambda ctx: (ctx.workspace / "stock.txt").write_text(source.read_text())


SEEDS = {
    "a file": lambda: {"before_each": f"cp {ROOT}/data/stock.txt ."},
    "a folder": lambda: {"before_each": f'cp -r "{ROOT}"/data/. .'},
    "a pattern": lambda: {"before_each": f"cp {ROOT}/data/*.txt ."},
    "a name in a variable": lambda: {"before_each": f"NAME=stock; cp {ROOT}/data/$NAME.txt ."},
    "after cd": lambda: {"before_each": f"cd {ROOT} && cp data/stock.txt $CASE_WORKSPACE"},
    "a script that loads another": lambda: {"before_each": f"bash {ROOT}/tools/seed.sh"},
    "a Python module": lambda: {"before_each": f"{sys.executable} {ROOT}/tools/seed.py"},
    "before_all": lambda: {
        "before_all": "cp data/stock.txt $AGENT_EVAL_WORKSPACE",
        "before_each": "cp $AGENT_EVAL_WORKSPACE/stock.txt .",
    },
    "a string in a function": lambda: {"before_each": copies_folder},
    "a path in a function": lambda: {"before_each": copying(Path("data/stock.txt").absolute())},
}


@pytest.mark.slow
@pytest.mark.parametrize("how", SEEDS)
def test_a_file_that_a_hook_hands_to_the_agent_must_be_the_same(how):
    for path, text in {**SCRIPTS, "data/stock.txt": "12 tins"}.items():
        write(path, text)
    run(hooks=SEEDS[how]())
    write("notes.txt", "No hook reads this.")
    assert is_reused(run(hooks=SEEDS[how]()))

    write("data/stock.txt", "9 tins")
    changed = run(hooks=SEEDS[how]())

    assert changed.trials[0].outputs.reply == "9 tins"
    assert "it differs in the project's data" in changed.notes[-1]


def stock() -> str:
    """Says how much is left."""
    return Path("server.py").read_text()


@pytest.mark.parametrize("how", ["tool", "server", "agent's hook"])
def test_a_file_behind_a_mock_or_the_agents_settings_must_be_the_same(how):
    path = str(Path("server.py").absolute())
    config = {
        "tool": {"tools": [stock]},
        "server": {"agent_settings": {"mcpServers": {"shop": {"command": "python", "args": [path]}}}},
        "agent's hook": {"agent_settings": {"hooks": {"Stop": [{"hooks": [{"command": f"python {path}"}]}]}}},
    }[how]
    reused = []
    for text in ("print(12)", "print(12)", "print(9)"):
        write(path, text)
        reused.append(is_reused(run(Program(), **config)))

    assert reused == [False, True, False]


def test_logs_and_the_names_of_a_workspace_do_not_stop_reuse():
    hook = f'mkdir src; date +%N >> "{ROOT}/calls.txt"; mktemp | tee -a {ROOT}/seen.txt; cp /dev/null {ROOT}/hook.log'
    run(hooks={"before_each": hook})
    write("src/main.py", "print()")

    assert is_reused(run(hooks={"before_each": hook}))


def test_a_run_during_which_such_a_file_changed_gives_nothing():
    def edits(task):
        write("stock.txt", "9 tins")

    hooks = {"before_each": f"cp {ROOT}/stock.txt ."}
    for _ in range(2):
        write("stock.txt", "12 tins")
        assert not is_reused(run(edits, hooks=hooks))


@pytest.mark.slow
@pytest.mark.parametrize("backend", [Program(), follows_skill])
def test_an_edit_in_a_plugin_pays_for_the_arms_that_it_reaches(backend):
    write("kitchen/.claude-plugin/plugin.json", json.dumps({"name": "kitchen"}))
    write("kitchen/skills/coffee/SKILL.md", "---\nname: coffee\ndescription: Brews coffee.\n---\nGrind.\n")
    config = se.Config(skill=make_skill("kitchen/skills/tea"), dataset=cases("cup", "pot"), judges=[always])
    commit()

    def reused(baseline=None):
        comparison = se.Runner(config, backend=backend, reuse=True).compare_sync(baseline)
        return is_reused(comparison.baseline), is_reused(comparison.candidate)

    assert reused() == (False, False)
    make_skill("kitchen/skills/tea", "Steep for 4 min.")
    assert [reused(), reused("git:HEAD")] == [(True, False), (True, True)]
    write("kitchen/skills/coffee/beans.md", "Arabica.")
    assert reused() == (False, False)


def test_run_all_pays_only_for_the_suite_that_changed():
    def run_all():
        configs = [
            se.Config(name=name, skill=f"{name}/tea", dataset=cases("cup"), judges=[judges.Contains("3 min")])
            for name in ("green", "black")
        ]
        return se.run_all_sync(configs, backend=follows_skill, reuse=True)

    make_skill("green/tea", "3 min at 80 C.")
    make_skill("black/tea", "3 min at 95 C.")
    run_all()
    make_skill("black/tea", "Boil it.")

    again = run_all()

    assert {name: is_reused(run) for name, run in again.runs.items()} == {"green": True, "black": False}
    assert again.gate.exit_code == 1


def test_a_green_suite_is_not_skipped_once_a_file_of_its_hook_has_changed():
    hooks = {"before_each": f"cp {ROOT}/stock.txt ."}
    config = se.Config(dataset=cases("cup"), judges=[judges.Contains("12")], hooks=hooks)
    results = []
    for text in ("12 tins", "12 tins", "9 tins"):
        write("stock.txt", text)
        runs = se.run_all_sync([config], backend=reads_stock, skip_green=True)
        results.append((len(runs.skipped), runs.gate.exit_code))

    assert results == [(0, 0), (1, 0), (0, 1)]


def test_a_matrix_says_which_cells_were_reused():
    config = se.Config(skill=make_skill(), dataset=cases("cup"), judges=[always])
    runner = se.Runner(config, backend=follows_skill, reuse=True)
    first = runner.run_sync(trials=3)

    matrix = runner.matrix_sync(versions=[None, "skills/tea"], trials=5)

    assert matrix.notes[-1] == f'In the cell "skills/tea": 3 of 5 trials reused from {first.id}.'
    assert matrix.notes[-1] in " ".join(str(matrix).split())


def test_a_note_names_a_killed_run_that_could_be_resumed():
    def copy_as_if_killed(event):
        if isinstance(event, se.events.TrialFinished):
            shutil.copytree("eval/runs", "killed")

    config = se.Config(dataset=cases("cup"), judges=[always])
    first = se.Runner(config, backend=reads_stock, on_event=copy_as_if_killed).run_sync()

    later = se.Runner(config, backend=reads_stock, reuse=True, runs_dir="killed").run_sync()

    assert later.notes == (
        f'Not reused from "{first.id}": it is still running, or was killed. Give its run_id to resume it.',
    )
