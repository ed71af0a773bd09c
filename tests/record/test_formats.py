import json
import shutil
from pathlib import Path

import jsonschema
import pytest

import skilleval as se
from skilleval import events
from tests.record.sample import sample_run
from tests.record.schemas import FOLDER, published, schemas
from tests.support import commit, write

STORED = Path(__file__).parent / "stored/format-1"
FILES = {
    "run": "runs/*/run.json",
    "suite": "runs/*/suite.json",
    "manifest": "runs/*/manifest.json",
    "attempts": "runs/*/attempts.json",
    "scores": "runs/*/transcripts/*/scores.json",
    "installed": "runs/*/inputs/installed.json",
    "effects": "runs/*/effects.json",
    "tool_rules": "runs/*/tool_rules.json",
    "result": "runs/*/results/*.json",
    "attempt": "runs/*/transcripts/*/attempt.json",
    "usage": "runs/*/transcripts/*/usage.json",
    "event": "runs/*/transcripts/*/events.jsonl",
    "consultation": "runs/*/steps/*/*/consultation.json",
    "journal": "runs/.broker/*/journal.jsonl",
    "history-version": "history/versions/*/version.json",
    "history-scores": "history/versions/*/scores.json",
}


def test_the_published_schemas_are_up_to_date():
    files = {each.stem: json.loads(each.read_bytes()) for each in FOLDER.iterdir()}

    assert files == published(), "Run: python -m tests.record.schemas"


@pytest.mark.slow
def test_what_is_written_fits_its_published_schema():
    se.History("eval/history").add(sample_run())
    sample_run("again", reuse=True)
    write("others/coffee/SKILL.md", "---\nname: coffee\ndescription: Brews coffee.\n---\nPour.\n")
    routing = se.Config(other_skills="others", dataset=[se.Case("cup", "Brew.")], judges=[se.judges.Contains("Done")])
    se.History("eval/history").add(se.Runner(routing, backend=lambda task: "Done.").run_sync())

    for name in schemas():
        schema = json.loads((FOLDER / f"{name}.json").read_bytes())
        files = list(Path("eval").glob(FILES[name]))
        assert files, name
        for file in files:
            for document in filter(
                None, file.read_bytes().splitlines() if file.suffix == ".jsonl" else [file.read_bytes()]
            ):
                jsonschema.validate(json.loads(document), schema)


def test_a_run_of_format_1_opens_whole():
    run = se.Run.load(STORED)
    cup, broken = run.trials

    assert (run.verify(), run.state, run.gate.exit_code, run.uncertain) == ([], "finished", 2, ())
    assert (run.info.origin.payload, run.cost_usd) == ({"by": "test"}, pytest.approx(1.02))
    assert (cup.status, cup.score, cup.triggered, cup.usage.total_tokens) == ("passed", 0.875, True, 36)
    assert {name: each.value for name, each in cup.scores.items()} == {"trigger": True, "contains": True, "rubric": 4}
    assert dict(cup.outputs.files) == {"cup.txt": "Steep 3 min", "menu.txt": "sencha"}
    assert (list(cup.outputs.modified_files), cup.outputs["hook_outputs"]) == (["menu.txt"], {"water": "soft"})
    assert cup.outputs["steps"]["plan"]["result"] == {"pots": ["big"]}
    assert [each.input for each in cup.outputs.of_step("pour").tool_calls] == [{"tea": "sencha"}]
    assert events.Message("Yes", role="user") in cup.transcript
    assert (broken.status, broken.error) == ("error", "Step plan: RuntimeError: No kettle.")
    assert "Steep 3 min" in run.report("report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["run.json", "suite.json"])
def test_a_newer_format_is_refused(name):
    file = Path(shutil.copytree(STORED, "run"), name)
    file.write_text(json.dumps(json.loads(file.read_bytes()) | {"format": 2}), encoding="utf-8")

    with pytest.raises(se.SkillEvalError, match="Upgrade skilleval"):
        se.Run.load("run")


def test_verify_names_each_changed_missing_or_added_file():
    run = se.Run.load(shutil.copytree(STORED, "run"))
    (run.path / "cases/cup/cup.txt").write_text("Steep 4 min")
    (run.path / "skill/SKILL.md").unlink()
    (run.path / "results/extra.json").write_text("{}")

    assert run.verify() == [
        "cases/cup/cup.txt: changed",
        "skill/SKILL.md: missing",
        "results/extra.json: not in the manifest",
    ]


def test_the_record_says_what_started_the_run(monkeypatch):
    monkeypatch.setenv("GITHUB_RUN_ID", "7"), monkeypatch.setenv("GITHUB_REPOSITORY", "tea/pot")
    monkeypatch.setenv("GITHUB_SERVER_URL", "https://git.example.com")
    head = commit()
    origin = sample_run().info.origin

    assert (origin.git_commit, origin.ci_job) == (head, "https://git.example.com/tea/pot/actions/runs/7")
