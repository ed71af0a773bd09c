import subprocess
import warnings
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

import skilleval as se
from skilleval import backends
from tests.support import make_skill, statuses, write

CHECK = "judges:\n  - name: fine\n    check: return True, 'ok'\n"


def project(config, name="eval.yaml", cases="eval/cases"):
    write(f"{cases}/cup/input.yaml", "prompt: Brew a cup\nleaf: sencha\n")
    write(f"{cases}/cup/annotations.yaml", "hot: yes\nreference: gold.md\n")
    write(f"{cases}/cup/gold.md", "ANSWER")
    return write(name, config)


def seeing(config, **options):
    """Runs the config, and gives what the agent was sent and could see."""
    seen = []

    def agent(task):
        files = {
            each.relative_to(task.workspace).as_posix(): each.read_text()
            for each in task.workspace.rglob("*")
            if each.is_file()
        }
        seen.append((task, files))

    runner = se.Runner(config, backend=agent)
    runner.compare_sync(trials=1) if options.get("compare") else runner.run_sync()
    return sorted(seen, key=lambda pair: pair[0].skill is None)


def test_skill_mode_invokes_the_skill_and_stages_no_answers():
    make_skill()
    write("eval/cases/cup/answers.yaml", "milk: no")
    write("eval/cases/cup/src/pot.py", "pass")
    config = se.Config.load(
        project("""
        execution: {skill: tea, arguments: "{leaf} {cups?}", timeout: 9, env: {SHOP: harbour}}
        models: {skill: big}
        dataset: {path: eval/cases, workspace: {files: [src/, absent.md]}}
        judges:
          - {name: hot, check: "return annotations['hot'] is True, outputs['annotation_reference_content']"}
    """)
    )

    ((task, files),) = seeing(config)

    assert (config.name, config.resolve_skill(), config.is_prompt_mode()) == ("tea", "tea", False)
    assert (task.prompt, task.timeout, task.env["SHOP"], task.settings.model) == ("/tea sencha", 9, "harbour", "big")
    assert sorted(files) == [
        ".claude/skills/tea/SKILL.md",
        "answers.yaml",
        "input.yaml",
        "skills/tea/SKILL.md",
        "src/pot.py",
    ]
    assert se.Runner(config, backend=lambda task: "").run_sync().trials[0].scores["hot"] == se.Score(True, "ANSWER")


def test_prompt_mode_under_any_file_name():
    config = se.Config.load(
        project('execution: {prompt: "{{ input.prompt }}!"}\ndataset: {path: eval/cases}\n' + CHECK, "docs.yml")
    )

    ((task, _),) = seeing(config)

    assert (config.name, config.resolve_skill(), config.is_prompt_mode()) == ("docs", None, True)
    assert (task.prompt, task.skill) == ("Brew a cup!", None)


def test_project_files_are_copied_but_a_baseline_finds_the_skill_nowhere():
    for folder in ("skills/tea", ".claude/skills/tea", "skills/milk"):
        write(make_skill(folder) / "evals/evals.json", "ANSWER")
    write("CLAUDE.md", "Be brief")
    write(".claude/settings.local.json", "{}")
    write("README.md", "not copied")
    config = se.Config.load(project("execution: {skill: tea}\ndataset: {path: eval/cases}\n" + CHECK))

    (with_skill, files), (without, baseline_files) = seeing(config, compare=True)

    assert sorted(baseline_files) == ["CLAUDE.md", "input.yaml", "skills/milk/SKILL.md"]
    assert files.keys() - baseline_files.keys() == {".claude/skills/tea/SKILL.md", "skills/tea/SKILL.md"}
    assert (with_skill.prompt, without.prompt) == ("/tea", "Brew a cup")


def test_repo_mode_is_a_copy_without_eval_material_or_ignored_files():
    subprocess.run(["git", "init", "-q"], check=True)
    write("docs/setup.md", "Boil")
    write(".gitignore", ".env\n")
    write(".env", "KEY=1")
    config = project(
        "execution: {prompt: '{prompt}'}\nrunner: {workspace_mode: repo}\ndataset: {path: cases}\n" + CHECK,
        "eval/eval.yaml",
    )

    for _ in range(2):
        ((task, files),) = seeing(se.Config.load(config))

    assert sorted(files) == [".gitignore", "docs/setup.md", "input.yaml"]
    assert not task.workspace.is_relative_to(Path.cwd())


@pytest.mark.parametrize(
    ("name", "path", "cases"),
    [
        ("eval/eval.yaml", "cases", "eval/cases"),
        ("eval/eval.yaml", "eval\\cases", "eval/cases"),
        ("skills/tea/eval/eval.yaml", "eval/cases", "skills/tea/eval/cases"),
    ],
)
def test_the_dataset_is_looked_for_from_each_parent(name, path, cases):
    assert [case.id for case in se.Dataset.load(project(f"dataset:\n  path: {path}\n", name, cases))] == ["cup"]


def test_a_folder_of_cases_is_a_dataset():
    project("")

    assert se.Dataset.load("eval/cases")["cup"].input == {"prompt": "Brew a cup", "leaf": "sencha"}


def test_the_top_level_skill_is_deprecated():
    with pytest.warns(se.SkillEvalWarning, match=r"eval.yaml:1: skill: .*deprecated"):
        assert se.Config.load(project("skill: tea\ndataset: {path: eval/cases}")).resolve_skill() == "tea"


def test_every_problem_has_its_line():
    path = project("""
        execution:
          skill: tea
          prompt: Brew
          timout: 3
        dataset: {path: eval/cases}
        outputs:
          - path: ../out
          - {path: out, tool: Write}
          - {path: out, batch_pattern: "RFE-{x}"}
        judges:
          - {name: a, builtin: cost_budgt}
          - {name: a, prompt: Rate it, feedback_type: bool, score_range: [1, 5]}
        thresholds:
          a: {min_pass_rate: 90}
        reward: {formula: "__import__('os')"}
    """)
    write("eval/cases/bad/input.yaml", "prompt: a: b")

    with pytest.raises(se.ConfigError) as raised:
        se.Config.load(path)

    assert sorted((each.file, each.line, each.key) for each in raised.value.problems) == [
        ("eval.yaml", 3, "execution.prompt"),
        ("eval.yaml", 4, "execution.timout"),
        ("eval.yaml", 7, "outputs[0].path"),
        ("eval.yaml", 8, "outputs[1]"),
        ("eval.yaml", 9, "outputs[2].batch_pattern"),
        ("eval.yaml", 11, "judges[0].builtin"),
        ("eval.yaml", 12, "judges[1].name"),
        ("eval.yaml", 12, "judges[1].score_range"),
        ("eval.yaml", 14, "thresholds.a.min_pass_rate"),
        ("eval.yaml", 15, "reward.formula"),
        ("eval/cases/bad/input.yaml", 1, None),
    ]
    assert "execution.skill and execution.prompt are mutually exclusive" in str(raised.value)


def test_loading_runs_no_code_and_needs_nothing_present_but_running_does():
    write("marks.py", "open('imported', 'w')")
    config = se.Config.load(
        project("""
        execution: {skill: absent}
        dataset: {path: eval/cases}
        judges:
          - {name: a, module: marks, function: nope}
          - {name: b, module: not_installed, function: f}
          - {name: c, prompt_file: gone.md, feedback_type: bool}
          - {name: d, type: check, code: "print(1)"}
    """)
    )
    assert not Path("imported").exists()

    gate = se.Runner(config, backend=lambda task: pytest.fail("ran")).check_sync()

    assert gate.exit_code == 2
    for part in ('no skill "absent"', "marks.nope", "not_installed", "gone.md", "eval.yaml:7: judges[3]"):
        assert part in str(gate)


def test_permissions_compile_and_a_backend_that_cannot_deny_is_refused():
    config = se.Config.load(
        project("""
        execution: {prompt: Hi}
        dataset: {path: eval/cases}
        permissions:
          allow: [Skill, {path: out/, tools: [Write]}]
          deny: ["mcp__*", {path: eval/, tools: [Read, Bash]}]
    """)
    )

    assert (config.allow, config.deny) == (("Skill", "Write(out/**)"), ("mcp__*", "Read(eval/**)", "Edit(eval/**)"))
    with pytest.raises(se.ConfigError, match="deny: the Command backend cannot honour"):
        se.Runner(config, backend=backends.Command(["true"])).run_sync()


def test_traces_that_are_switched_off_are_not_stored():
    config = se.Config.load(
        project("execution: {prompt: Hi}\ndataset: {path: eval/cases}\ntraces: {stderr: false}\n" + CHECK)
    )

    run = se.Runner(config, backend=backends.Command(["sh", "-c", "echo out; echo err >&2"])).run_sync()

    assert (statuses(run), run.trials[0].outputs["stdout"], run.trials[0].outputs["stderr"]) == (
        ["passed"],
        "out\n",
        "",
    )


WHOLE = """
name: n
execution: {skill: tea, arguments: "{a}", timeout: 1, parallelism: 2, env: {A: b}, mode: case}
runner: {type: claude-code, effort: high, settings: {}, workspace_mode: repo, plugin_dirs: [p], command: [x]}
models: {skill: s, judge: j}
permissions: {allow: [A], deny: [{path: p/, tools: [Bash]}]}
dataset: {path: eval/cases, workspace: {files: [a]}}
outputs: [{path: o, batch_pattern: "A-{n}", types: {a: graph}}, {tool: t}]
judges:
  - {name: a, check: "return 1", if: "annotations", arguments: {x: 1}}
  - {name: b, prompt: "{{ outputs }}", score_range: [1, 5], samples: 2, context: [c], agent: {timeout: 1}}
  - {name: c, builtin: consulted_docs, arguments: {match: exact}}
  - {name: d, module: m, function: f}
thresholds: {a: {min_mean: 1}}
reward: {formula: "a * b", raw: [a], weights: {a: 1}, score_range: [0, 1]}
hooks: {before_each: [{command: "true", timeout: 1}]}
inputs: {tools: [{match: m, prompt: p}]}
matrix: {factors: {model: [a, b]}, replications: 2}
generation: {seeds: [{category: c, count: 1, builtin: docs/navigation}]}
mlflow: {experiment: e}
traces: {stdout: true}
"""
ODD_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 9)
    | st.floats()
    | st.text(max_size=8)
    | st.sampled_from(["{{", "{n", "/", "x" * 300]),
    lambda each: st.lists(each, max_size=2) | st.dictionaries(st.text(max_size=4), each, max_size=2),
    max_leaves=3,
)


@pytest.mark.slow
@given(st.data())
def test_any_value_in_any_place_gives_a_config_or_a_config_error(data):
    document = YAML(typ="safe").load(WHOLE)
    for _ in range(3):
        node = document
        while isinstance(node, dict | list) and node:
            parent, key = node, data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
            node = parent[key] if data.draw(st.integers(0, 3)) else None
        parent[key] = data.draw(ODD_VALUES)
    YAML(typ="safe").dump(document, project(""))

    try:
        with warnings.catch_warnings(action="ignore"):
            assert isinstance(se.Config.load("eval.yaml"), se.Config)
    except se.ConfigError as error:
        assert all(each.file for each in error.problems)


def test_a_cases_files_are_found_in_any_letter_case():
    write("cases/a/Input.YAML", "prompt: Brew"), write("cases/a/annotations.YAML", "kind: green")
    (case,) = se.Config.load(write("eval.yaml", "execution: {prompt: '{prompt}'}\ndataset: {path: cases}")).dataset

    assert (case.prompt, case.annotations, list(case.files)) == ("Brew", {"kind": "green"}, ["input.yaml"])


def test_a_judges_key_that_cannot_take_effect_is_never_passed_over():
    write("cases/a/input.yaml", "prompt: Brew")
    text = """
        dataset: {path: cases}
        judges:
          - {name: a, check: return True, samples: 3}
          - {name: b, prompt: Good?, feedback_type: bool, agent: {runner: {effort: high}}}
    """
    with pytest.warns(se.SkillEvalWarning, match="samples: only a model judge"):
        config = se.Config.load(write("eval.yaml", text))

    assert [each.key for each in config.blockers] == ["judges[1].agent.runner.effort"]


def test_the_dataset_may_be_a_file_of_cases_but_not_another_config():
    write("cases.csv", "id,prompt\na,Brew\n")
    config = se.Config.load(write("eval.yaml", "execution: {prompt: '{prompt}'}\ndataset: {path: cases.csv}"))
    assert [case.prompt for case in config.dataset] == ["Brew"]

    with pytest.raises(se.ConfigError, match="is a config"):
        se.Config.load(write("other.yaml", "execution: {prompt: '{prompt}'}\ndataset: {path: eval.yaml}"))
