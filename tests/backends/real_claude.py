"""What the tests of the real Claude Code share."""

from attrs import evolve

from skilleval import ToolRule
from skilleval._runner.execute.tool_rules import make_guard
from skilleval.events import ToolCall, ToolResult

LOAD_TEA = ToolCall("Skill", {"skill": "tea"})


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def install_skill(root, name, frontmatter=""):
    text = f"---\nname: {name}\ndescription: All about {name}.\n{frontmatter}---\nSteep it. $ARGUMENTS\n"
    write(root / ".claude/skills" / name / "SKILL.md", text)


def bash(command, **more):
    return ToolCall("Bash", {"command": command, **more})


def save(path):
    return ToolCall("Write", {"file_path": path, "content": "tea"})


def refused(events):
    return [each.is_error for each in only(ToolResult, events)]


def guarded(task):
    rules = [ToolRule("Bash", input_filters="forbidden")]
    guard = make_guard(rules, env={}, notes=("", ""), input={}, model=None, journal=None, emit=task.emit)
    return evolve(task, guard=guard)


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]


def delegate(sub_steps):
    def script(request):
        if any("Fetch water" in each.text for each in request.messages if each.role == "user"):
            return sub_steps[request.turn]
        job = {"description": "water", "prompt": "Fetch water", "subagent_type": "general-purpose"}
        return "Done." if request.turn else ToolCall("Agent", job, id="toolu_delegate")

    return script
