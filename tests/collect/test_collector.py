import pytest

import skilleval as se
from skilleval import events
from tests.support import agent_that, always, trial, write

INPUTS = {"notes.md": b"old", "same.md": b"same", "untouched.md": b"x"}
WRITTEN = {"notes.md": "new", "same.md": "same", "out/b.md": "B", "out/a/deep.md": "deep", "stray.txt": "s"}


def collected(**options):
    return trial(agent_that(files=WRITTEN), [always], dataset=[se.Case("cup", "Brew", files=INPUTS)], **options).outputs


def test_declared_outputs_and_edits_in_place():
    outputs = collected(outputs=[se.Output("out")])

    assert dict(outputs.files) == {"notes.md": "new", "out/a/deep.md": "deep", "out/b.md": "B"}
    assert dict(outputs.modified_files) == outputs["modified_files"] == {"notes.md": "new"}
    assert sorted(outputs["files"]) == ["_modified/notes.md", "out/a/deep.md", "out/b.md"]
    assert (outputs["out_content"], outputs["out_file"]) == ("B", f"{outputs['case_dir']}/out/b.md")


def test_with_nothing_declared_all_that_is_new_or_changed():
    assert list(collected().files) == ["notes.md", "out/a/deep.md", "out/b.md", "stray.txt"]


def test_an_edit_of_a_large_file_that_keeps_its_size():
    def agent(task):
        with (task.workspace / "big.bin").open("r+b") as file:
            file.write(b"!")

    case = se.Case("cup", "Brew", files={"big.bin": write("big.bin", b"x" * 2**20)})

    assert list(trial(agent, [always], dataset=[case]).outputs.modified_files) == ["big.bin"]


def test_alone_on_a_folder_and_a_transcript():
    write("job/artifacts/rfe-tasks/logo.png", b"\x89PNG\0")
    write("job/artifacts/rfe-tasks/task.md", "# Task")
    write("job/report.md", "All well")
    transcript = [
        events.ToolCall("Read", {"file_path": "x"}),
        events.ToolCall("mcp__atlassian__create_issue", {"title": "Leak"}, id="1"),
        events.ToolResult("made", id="1"),
        events.Usage(input_tokens=5, cost_usd=0.5),
    ]
    declared = [
        se.Output("artifacts/rfe-tasks"),
        se.Output("report.md"),
        se.Output("none"),
        se.Output(tool="create_issue"),
    ]

    outputs = se.Collector(declared).collect("job", transcript, reply="Filed.")

    assert outputs["tool_calls"] == [{"name": "mcp__atlassian__create_issue", "input": {"title": "Leak"}}]
    assert [outputs[f"{name}_content"] for name in ("rfe-tasks", "report.md", "none")] == ["# Task", "All well", ""]
    assert outputs["files"]["artifacts/rfe-tasks/logo.png"]["_binary"] is True
    assert outputs.files["artifacts/rfe-tasks/logo.png"] == b"\x89PNG\0"
    assert (outputs["cost_usd"], outputs["token_usage"], outputs["conversation"]) == (0.5, {"input": 5}, "Filed.")
    assert outputs["events"][2]["tool_name"] == "mcp__atlassian__create_issue"
    assert outputs.get("nothing") is None


@pytest.mark.parametrize("path", ["..", "../out", "a/../b", "/tmp/out", ".", "./", "", "C:\\out", "a\\..\\..\\b"])
def test_unsafe_paths_are_refused(path):
    with pytest.raises(se.ConfigError, match="workspace"):
        se.Output(path=path)


@pytest.mark.parametrize("fields", [{}, {"path": "out", "tool": "Write"}])
def test_an_output_is_a_path_or_a_tool(fields):
    with pytest.raises(se.ConfigError, match="either path or tool"):
        se.Output(**fields)
