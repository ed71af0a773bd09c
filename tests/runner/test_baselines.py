from pathlib import Path

import pytest

import skilleval as se
from skilleval import judges
from tests.support import always, cases, commit, follows_skill, git, judge_model, make_skill, write

pytestmark = pytest.mark.slow


def runner_for(skill="skills/tea", backend=follows_skill, **options):
    config = se.Config(skill=skill, dataset=cases("a", "b"), judges=[judges.Contains("3 min")])
    return se.Runner(config, backend=backend, **options)


def test_against_a_folder_the_roles_do_not_follow_from_names():
    make_skill("a/tea"), make_skill("z/tea", "Guess.")

    assert runner_for("a/tea").compare_sync("z/tea").verdict == "better"
    assert runner_for("z/tea").compare_sync(baseline=Path("a/tea")).verdict == "worse"


def test_against_a_git_ref_which_leaves_the_repository_alone():
    make_skill(body="Guess.")
    write("common/notes.md", "old notes")
    Path("skills/tea/notes.md").symlink_to("../../common/notes.md")
    write("skills/tea/evals/answers.txt", "3 min")
    write(".gitignore", "eval/\n")
    commit()
    make_skill(), write("common/notes.md", "new notes"), git("add", "common")
    before = git("status", "--porcelain")

    step = runner_for().compare_sync("git:HEAD")

    assert step.verdict == "better"
    assert sorted(each.name for each in (step.baseline.path / "skill").iterdir()) == ["SKILL.md", "notes.md"]
    assert (step.baseline.path / "skill/notes.md").read_text() == "old notes"
    assert git("status", "--porcelain") == before


@pytest.mark.parametrize(
    ("ref", "said"), [("git:nope", "no commit"), ("git:--all", "no commit"), ("git:HEAD", "is not in")]
)
def test_a_bad_ref_is_found_before_anything_is_spent(ref, said):
    write("README.md", "x"), commit(), make_skill()

    with pytest.raises(se.ConfigError, match=said):
        runner_for().compare_sync(ref)
    assert not Path("eval").exists()


def test_in_prompt_mode_a_git_ref_is_the_old_docs_without_the_answers():
    write("docs/tea.md", "Guess.")
    write("cases/a/input.yaml", "prompt: How long?")
    write("eval.yaml", "execution: {prompt: '{prompt}'}\nrunner: {workspace_mode: repo}\ndataset: {path: cases}")
    commit()
    write("docs/tea.md", "3 min")

    def agent(task):
        assert not (task.workspace / "cases").exists()
        return (task.workspace / "docs/tea.md").read_text()

    config = se.Config.load("eval.yaml").evolve(judges=[judges.Contains("3 min")])
    step = se.Runner(config, backend=agent).compare_sync("git:HEAD")

    assert (step.verdict, step.baseline.tally.measured) == ("better", 3)


def test_against_another_config():
    new = se.Config(prompt="{prompt} for 3 min", dataset=cases("a", "b"), judges=[judges.Contains("3 min")])

    assert se.Runner(new, backend=lambda task: task.prompt).compare_sync(new.evolve(prompt="{prompt}")).delta == 1


def test_against_a_stored_run_only_the_candidate_is_paid_for():
    make_skill(body="Guess.")
    old = runner_for().run_sync(trials=3)
    make_skill()
    started = []

    step = runner_for(on_event=started.append).compare_sync(old.path)

    assert (step.verdict, step.baseline.id) == ("better", old.id)
    assert {each.run_id for each in started if hasattr(each, "case_id")} == {step.candidate.id}
    with pytest.raises(se.ConfigError, match="none of these cases"):
        runner_for().compare_sync(old, cases=cases("other"))


def test_the_arms_take_turns():
    make_skill()
    order = []
    runner_for(backend=lambda task: order.append(bool(task.skill)), concurrency=1).compare_sync(trials=2)

    assert order == [False, True, True, False, True, False, False, True]


def test_a_comparison_that_cannot_be_significant_warns_before_spending(recwarn):
    make_skill()
    warned = []
    runner_for(backend=lambda task: warned.append(len(recwarn))).compare_sync(trials=1)

    assert set(warned) == {1}
    assert "Use trials=2 or more" in str(recwarn[0].message)


def test_a_comparison_judges_pairs_when_the_config_says_how():
    config = se.Config(skill=make_skill(), dataset=cases("a"), judges=always, pairwise=judges.Rubric("Clearer"))
    model = judge_model(lambda text: {"better": "tie", "reason": "Alike."})

    assert se.Runner(config, backend=follows_skill, judge_model=model).compare_sync().pairwise.ties == 3


def test_a_matrix_runs_every_combination():
    make_skill()
    seen = set()

    def agent(task):
        seen.add((task.settings.model, bool(task.skill)))
        return follows_skill(task)

    matrix = runner_for(backend=agent).matrix_sync(models=["small", "big"], versions=[None, "skills/tea"])

    assert seen == {("small", False), ("small", True), ("big", False), ("big", True)}
    assert [(each["model"], each["version"]) for each in matrix.to_records()] == [
        (model, version) for model in ("small", "big") for version in ("no skill", "skills/tea")
    ]


def test_the_matrix_of_an_eval_yaml_lays_other_factors_over_the_input():
    write("cases/a/input.yaml", "prompt: Brew")
    write(
        "eval.yaml",
        """
        execution: {prompt: "{prompt} {time}"}
        dataset: {path: cases}
        judges: [{name: timed, check: "return '3 min' in outputs['reply']"}]
        matrix: {factors: {time: [soon, 3 min]}, replications: 4}
        """,
    )

    def agent(task):
        assert task.prompt.removeprefix("Brew ") in (task.workspace / "input.yaml").read_text()
        return task.prompt

    rows = se.Runner("eval.yaml", backend=agent).matrix_sync().to_records()

    assert (rows[1]["time"], rows[1]["verdict"]) == ("3 min", "better")


def test_a_stored_run_with_other_judges_is_refused_before_spending_and_can_be_rescored():
    old = se.Runner(se.Config(dataset=cases("a", "b"), judges=always), backend=follows_skill).run_sync(trials=3)
    make_skill()

    with pytest.raises(se.ConfigError, match="rescore"):
        runner_for().compare_sync(old.id)
    assert runner_for().compare_sync(runner_for().rescore_sync(old)).verdict == "better"
