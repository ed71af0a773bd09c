import pytest
from ruamel.yaml import YAML

import skilleval as se
from skilleval import events
from tests.support import agent_that, always, cases, make_skill, run, write


def shared_out(names, pattern=None, dataset=None):
    agent = agent_that(files={f"out/{name}": name for name in names})
    dataset = dataset or cases("a", "b", "c")
    result = run(agent, [always], mode="batch", dataset=dataset, outputs=[se.Output("out", batch_pattern=pattern)])
    return [[path.removeprefix("out/") for path in each.outputs.files] for each in result.trials], result


def test_one_invocation_whose_cost_counts_once():
    make_skill()
    write("cases/a/input.yaml", "prompt: First\nid: '007'")
    write("cases/b/input.yaml", "- prompt: Second\n- prompt: Third")
    write("cases/c/input.json", '{"prompt": "Fourth"}')
    write(
        "eval.yaml",
        """
        execution: {mode: batch, skill: tea, arguments: "--input batch.yaml {prompt}"}
        dataset: {path: cases}
        outputs: [{path: out, batch_pattern: "RFE-{n:03d}"}, {path: report, batch_pattern: "*"}]
        judges: [{name: wrote, check: "return len(outputs['files']), outputs['conversation']"}]
    """,
    )
    seen = []

    def agent(task):
        seen.append(
            (task.prompt, *(YAML(typ="safe").load(task.workspace / name) for name in ("batch.yaml", "case_order.yaml")))
        )
        for name in ("out/RFE-001-x.md", "out/RFE-002-x.md", "out/RFE-003-x.md", "out/RFE-004/y.md", "report/all.md"):
            write(task.workspace / name, "text")
        task.emit(events.Message("All done"))
        task.emit(events.Usage(input_tokens=100, cost_usd=0.75))

    result = se.Runner("eval.yaml", backend=agent).run_sync()

    entries = [{"prompt": "First", "id": "007"}, {"prompt": "Second"}, {"prompt": "Third"}, {"prompt": "Fourth"}]
    order = [{"case_id": case, "entry_count": count} for case, count in zip("abc", (1, 2, 1), strict=True)]
    assert seen == [("/tea --input batch.yaml First", entries, order)]
    assert [each.scores["wrote"] for each in result.trials] == [se.Score(n, "All done") for n in (2, 3, 2)]
    assert result.usage == events.Usage(input_tokens=100, cost_usd=0.75)
    assert result.verify() == []


def test_a_short_prefix_does_not_claim_a_longer_number():
    files, _ = shared_out(["RFE-1-x.md", "RFE-10-x.md"], "RFE-{n}", cases(*"abcdefghij"))

    assert (files[0], files[9]) == (["RFE-1-x.md"], ["RFE-10-x.md"])


def test_a_file_that_fits_no_case_is_reported_and_kept():
    files, result = shared_out(["RFE-1.md", "RFE-12.md", "notes.md"], "RFE-{n}")

    assert files == [["RFE-1.md"], [], []]
    assert "out/RFE-12.md, out/notes.md" in result.trials[0].notes[0]
    assert (result.path / "attachments/a/unassigned/out/notes.md").read_text() == "notes.md"


@pytest.mark.parametrize(
    ("names", "expected", "is_doubted"),
    [
        (["T-001-a.md", "T-001-b.md", "T-003.md"], [["T-001-a.md", "T-001-b.md"], [], ["T-003.md"]], False),
        (["002-b.md", "001-a.md", "003-c.md"], [["001-a.md"], ["002-b.md"], ["003-c.md"]], False),
        (["T-98.md", "T-99.md", "T-100.md"], [["T-98.md"], ["T-99.md"], ["T-100.md"]], False),
        (["x.md", "y.md", "z.md"], [["x.md"], ["y.md"], ["z.md"]], False),
        (["x.md", "z.md"], [["x.md"], ["z.md"], []], True),
    ],
)
def test_without_a_pattern_files_go_by_number_or_else_by_position(names, expected, is_doubted):
    files, result = shared_out(names)

    assert (files, "may be wrong" in str(result.trials[0].notes)) == (expected, is_doubted)


def test_cases_that_need_different_files_of_one_name_are_refused():
    dataset = [*cases("a", files={"in.txt": b"1"}), *cases("b", files={"in.txt": b"2"})]

    with pytest.raises(se.ConfigError, match="one workspace"):
        shared_out([], dataset=dataset)
