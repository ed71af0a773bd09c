"""A skill from memory has no folder, so nothing that should last is written beside it."""

from pathlib import Path

import pytest

import skilleval as se
from skilleval import improve
from tests.improve.scripted import FIX, cases, edit, is_hot, model, noisy
from tests.improve.test_analyze import answer, judge
from tests.improve.test_generate import as_asked


@pytest.fixture
def skill():
    return se.Skill.from_files({"SKILL.md": "---\nname: tea\ndescription: Brews tea.\n---\nSteep for 3 min.\n"})


def test_an_improvement_is_given_as_text_and_not_applied(skill):
    runner = se.Runner(se.Config(skill=skill, judges=[is_hot], dataset=cases(2)), backend=noisy(0, 0, 1))
    result = improve.optimize_sync(runner, model=model(edit(FIX)))

    with pytest.raises(se.SkillEvalError, match="from memory"):
        result.apply()
    assert FIX in result.texts["SKILL.md"] and FIX not in (skill.path / "SKILL.md").read_text(encoding="utf-8")


def test_an_analysis_gives_a_config_and_is_not_saved(skill):
    proposal = answer(judge("has_cup", "file_exists", "**/*.txt"), outputs=())
    analysis = improve.analyze_sync(skill, model=model(proposal))

    with pytest.raises(se.ConfigError, match="from memory"):
        analysis.save()
    assert analysis.config.load_skill().body == skill.body


def test_drafts_are_saved_in_the_project(skill):
    generation = improve.generate_sync(se.Config(skill=skill), model=model(as_asked()), count=2)

    assert generation.path.is_file() and generation.path.is_relative_to(Path.cwd() / "evals")
