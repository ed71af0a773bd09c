import csv
from pathlib import Path

import pytest

import skilleval as se
from skilleval import export
from tests import support


def rows(path, delimiter=","):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


def dataset_of(*prompts):
    return se.Dataset(se.Case(str(number), prompt, tags=["茶", "b"]) for number, prompt in enumerate(prompts))


def test_a_run_has_a_row_for_each_trial(run_of):
    path = export.csv(run_of("good", "crash", also=[se.judge(name="drift")(lambda ctx: -0.5)]), "out/run.csv")

    header, *body = rows(path)
    good, crash = (dict(zip(header, row, strict=True)) for row in body)
    assert (good["status"], good["tokens"], good["cost_usd"], good["judge.drift"]) == ("passed", "12", "", "-0.5")
    assert (crash["status"], crash["score"], crash["error"]) == ("error", "", "RuntimeError: the kettle broke")
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+2", "@SUM(A1)", "  =1", "\t=1", "\r=1", "＝1", "a;=1", 'a\n"=1'])
def test_text_never_starts_a_formula(text):
    path = export.csv(dataset_of(text), "cases.csv")

    cell = rows(path)[1][1]
    assert cell != text and cell.replace("'", "") == text
    cells = [cell for delimiter in ",;\t" for row in rows(path, delimiter) for cell in row]
    assert [each for each in cells if each.lstrip().startswith(tuple("=+-@＝"))] == []


def test_other_text_is_kept_and_fits_a_cell():
    ordinary = 'Steep, "gently" - 3 min\nthen x=1; pour 茶'

    _, first, second, third = rows(export.csv(dataset_of(ordinary, "a\0\ud83d", "x" * 50_000), "cases.csv"))

    assert (first[1], second[1]) == (ordinary, r"a\x00\ud83d")
    assert '["茶", "b"]' in first
    assert len(third[1]) < 32_767 and "characters cut" in third[1]


def test_a_comparison_is_exported_too():
    config = se.Config(
        skill=support.make_skill(), dataset=support.cases("cup", "pot"), judges=se.judges.Contains("min")
    )
    comparison = se.Runner(config, backend=support.follows_skill).compare_sync()

    assert len(rows(export.csv(comparison, "lift.csv"))) == 3
    assert comparison.verdict in export.markdown(comparison).lower()


def test_markdown_replaces_a_file_but_adds_to_the_job_summary(run_of, monkeypatch):
    run = run_of("good", "bad")
    for name in ("comment.md", "summary.md"):
        support.write(name, "Earlier.")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")

    text = export.markdown(run, "comment.md")
    export.markdown(run, "summary.md")

    assert "1/2" in text
    assert Path("comment.md").read_text("utf-8") == text
    assert Path("summary.md").read_text("utf-8") == f"Earlier.\n{text}\n"


@pytest.mark.parametrize("function", [export.csv, export.markdown])
def test_what_is_no_result_is_refused(function):
    with pytest.raises(se.ConfigError, match="Give a Run"):
        function("eval/runs/latest", "out")


@pytest.mark.integrations
def test_pandas_reads_the_records_and_the_csv_alike(run_of):
    import pandas

    run = run_of("good", "bad", "crash")

    frame, read_back = run.to_dataframe(), pandas.read_csv(export.csv(run, "run.csv"))

    assert list(frame.columns) == list(read_back.columns)
    for each in (frame, read_back):
        assert list(each["status"]) == ["passed", "failed", "error"]
        assert (each["score"].mean(), each["score"].count(), each["tokens"].sum()) == (0.5, 2, 36)
        assert each["cost_usd"].isna().all()
    assert list(run.trials[0].to_dataframe()["judge"]) == ["timed"]
    assert list(dataset_of("a", "b").to_dataframe()["prompt"]) == ["a", "b"]
    assert se.compare(run, run).to_dataframe()["delta"].count() == 2
