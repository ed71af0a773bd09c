"""What `Config.from_dict` refuses of a stranger's suite."""

import copy
import tempfile
from pathlib import Path

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

import skilleval as se
from skilleval import judges
from skilleval._suite.formats.native.schema import judge_schema, judge_types

FRONT = "---\nname: tea\ndescription: Brews tea.\n"
SKILL = f"{FRONT}---\nSteep for 3 min.\n"
EVERYTHING = {
    "skilleval": 1,
    "name": "teas",
    "skill": {"SKILL.md": SKILL, "logo.png": {"base64": "AAE="}, ".gitignore": "*.pyc"},
    "other_skills": [{"SKILL.md": SKILL.replace("tea", "cocoa")}],
    "timeout": 30,
    "max_turns": 5,
    "system_prompt": "Write to tea@example.com.",
    "deny": ["Bash(git *)"],
    "outputs": ["output", {"tool": "mcp__shop"}],
    "folders": ["drafts"],
    "thresholds": {"trials": {"min_pass_rate": 0.5}},
    "reward": {"weights": {"contains": 2}},
    "pairwise": {"type": "Rubric", "text": "Which is clearer?"},
    "judges": [{"type": "Contains", "strings": ["min"]}],
    "cases": [
        {
            "id": 1,
            "prompt": "/tmp/menu.csv is gone! Use @menu.csv",
            "files": {"menu.csv": {"text": "sencha"}},
            "overrides": {"timeout": 5},
            "judges": [
                {"type": "Golden", "expected": {"text": "{}", "name": "a.json"}},
                {"type": "Regex", "pattern": r"(\d{1,4} min){2}"},
                {"type": "JsonSchema", "schema": {"type": "object", "required": ["a"]}},
                {"type": "Rubric", "text": "Is polite", "context": [{"text": "Say please."}], "samples": 3},
                {"type": "ToolOrder", "tools": ["Read", "Write"]},
                {"type": "ToolCalled", "tool": "Read", "input": {"a": 1}, "times": 1},
                {"type": "FileExists", "globs": ["*.csv"]},
                {"type": "SkillUsed", "skill": "tea", "score_range": [0, 1]},
            ],
        }
    ],
    "drafts": [{"id": "pot", "expectations": ["Warms it"], "tags": ["a"], "input": {"n": 1}}],
}


def problems(data):
    with pytest.raises(se.ConfigError) as caught:
        se.Config.from_dict(data)
    assert tempfile.gettempdir() not in str(caught.value)
    return {problem.key: problem.message for problem in caught.value.problems}


def case(**fields):
    return {"cases": [{"id": "cup", "prompt": "Brew", **fields}]}


def judge(kind, **fields):
    return {"judges": [{"type": kind, **fields}]}


def allowed(kind, wrap, prefix=""):
    """The fields of an attrs class that are not refused by their name."""
    names = [field.name for field in attrs.fields(kind)]
    found = problems({**wrap(dict.fromkeys(names, "x")), "env": {}})
    refusal = "not allowed in an untrusted suite. "
    return {name for name in names if not found.get(prefix + name, "").startswith(refusal)}


def test_what_is_allowed_means_the_same_as_when_it_is_trusted():
    config = se.Config.from_dict(EVERYTHING)

    assert config == se.Config.from_dict(EVERYTHING, trusted=True)
    assert config.dataset["1"].files == {"menu.csv": b"sencha"}
    assert (config.skill.path / "logo.png").read_bytes() == b"\0\1"


def test_only_the_listed_fields_are_allowed():
    """A field that is added to one of these classes is refused, or this test fails."""
    assert allowed(se.Config, dict) == {
        *("name", "skill", "other_skills", "prompt", "judges", "pairwise", "thresholds", "reward", "outputs"),
        *("folders", "deny", "timeout", "max_turns", "system_prompt"),
    }
    assert allowed(se.Case, lambda fields: {"cases": [fields]}, "cases[0].") == {
        *("id", "prompt", "input", "files", "annotations", "expectations", "reference", "judges", "should_trigger"),
        *("tags", "overrides"),
    }
    assert allowed(judges.Rubric, lambda fields: judge("Rubric", **fields), "judges[0].") == {
        *("name", "weight", "timeout", "score_range", "text", "context", "samples", "whole")
    }
    refused = {name for name in judge_types() if "judges[0].type" in problems(judge(name) | {"env": {}})}
    assert refused == {"AgentJudge", "Command", "ConsultedDocs", "InlineCheck", "ModuleCheck"}


@pytest.mark.parametrize(
    ("typed", "meant"), [("contains", "Contains"), ("file_exists", "FileExists"), ("REGEX", "Regex")]
)
def test_a_misspelt_judge_is_not_called_forbidden(typed, meant):
    assert problems(judge(typed))["judges[0].type"] == f'there is no judge "{typed}". Did you mean "{meant}"?'


def test_a_judge_or_an_argument_that_is_added_later_is_refused(monkeypatch):
    @attrs.frozen
    class NoToolErrors(judges.NoToolErrors):
        log_file: str = attrs.field(default="", kw_only=True)

    @attrs.frozen
    class Fetch(judges.NoToolErrors):
        pass

    monkeypatch.setattr(judges, "NoToolErrors", NoToolErrors)
    monkeypatch.setattr(judges, "Fetch", Fetch, raising=False)
    monkeypatch.setattr(judges, "__all__", [*judges.__all__, "Fetch"])
    data = {"judges": [{"type": "NoToolErrors", "log_file": "a.log"}, {"type": "Fetch"}]}
    judge_schema.cache_clear()
    try:
        assert se.Config.from_dict(data, trusted=True).judges == (NoToolErrors(log_file="a.log"), Fetch())
        assert list(problems(data)) == ["judges[0].log_file", "judges[1].type"]
    finally:
        judge_schema.cache_clear()


@pytest.mark.parametrize(
    ("data", "key"),
    [
        ({"skill": "skills/tea"}, "skill"),
        ({"other_skills": ["skills"]}, "other_skills[0]"),
        ({"prompt": "{{ input.a }}"}, "prompt"),
        ({"reward": {"formula": "1"}}, "reward.formula"),
        ({"deny": ["--verbose"]}, "deny[0]"),
        ({"outputs": ["../a"]}, "outputs[0]"),
        ({"folders": [".git"]}, "folders[0]"),
        ({"timeout": 0}, "timeout"),
        ({"timeout": float("nan")}, "timeout"),
        ({"system_prompt": "See @~/notes"}, "system_prompt"),
        (case(files={"a": "notes.txt"}), "cases[0].files.a"),
        (case(files={"a": Path("notes.txt")}), "cases[0].files.a"),
        (case(files={"data": {"base64": "???"}}), "cases[0].files.data.base64"),
        (case(files={"data": {"text": ""}, "Data/b": {"text": ""}}), "cases[0].files.Data/b"),
        (case(files={"CLAUDE.md": {"text": "Read @more.md"}}), "cases[0].files.CLAUDE.md"),
        (case(files={"NEWAGENT.md": {"text": "Read @more.md"}}), "cases[0].files.NEWAGENT.md"),
        (case(overrides={"env": {"A": "$HOME"}}), "cases[0].overrides.env"),
        (case(overrides={"permission_mode": "plan"}), "cases[0].overrides.permission_mode"),
        (case(prompt="/model other"), "cases[0].prompt"),
        (case(prompt=" !ls"), "cases[0].prompt"),
        (case(prompt='Read @"my notes/../../a"'), "cases[0].prompt"),
        (case(prompt="Read @a,@/srv/a"), "cases[0].prompt"),
        ({"prompt": "See {a}{b}", **case(input={"a": "@", "b": "/srv/a"})}, "cases[0]"),
        ({"prompt": "{a}" * 1000, **case(input={"a": "x" * 1000})}, "cases[0]"),
        (case(judges=[print]), "cases[0].judges[0]"),
        (judge("Golden", expected="answer.txt"), "judges[0].expected"),
        (judge("Golden", expected={"text": "", "name": "../a"}), "judges[0].expected.name"),
        (judge("Rubric", text="a", context=["notes"]), "judges[0].context[0]"),
        (judge("Rubric", text="a", samples=6), "judges[0].samples"),
        (judge("Contains", strings=["a"], when="True"), "judges[0].when"),
        (judge("JsonSchema", schema={"allOf": [{"$ref": "a.json"}]}), "judges[0].schema.allOf[0].$ref"),
        (judge("JsonSchema", schema={"enum": list(range(2001))}), "judges[0].schema"),
        (judge("Regex", pattern="(?:a|(b{200})){200}"), "judges[0].pattern"),
        ({"cases": [{"id": n} for n in range(1001)]}, "cases"),
        (case(prompt="x" * 100_001), "cases[0].prompt"),
        (case(annotations={"k" * 1001: 1}), "cases[0].annotations"),
    ],
)
def test_one_refusal_has_its_key(data, key):
    assert list(problems(data)) == [key]


@pytest.mark.parametrize(
    "name",
    [
        *(".claude/settings.json", ".mcp.json", "a/.Claude/x", ".env", ".git/config", "HEAD", "OpenCode.json"),
        *("./.codex/config.toml", ".gemini\\settings.json", "\uff0eclaude/a", "opencode.json.", "CLAUDE~1/a", "a:b"),
        *("agents/openai.yaml", "../a", "/a", "n" * 256),
    ],
)
def test_a_file_that_could_configure_the_agent_is_refused(name):
    data = {"skill": {"SKILL.md": SKILL, name: ""}, **case(files={name: {"text": ""}})}

    assert list(problems(data)) == [f"skill.{name}", f"cases[0].files.{name}"]


@pytest.mark.parametrize("name", ["newagent.json", "NewAgent.toml", "newagent.config.ts", "agentrc", "datadog.yaml"])
def test_the_settings_of_an_unknown_program_are_refused_where_it_would_look(name):
    def suite(in_skill, in_case):
        skill = {"tea/SKILL.md": SKILL, f"tea/{in_skill}": "{}"}
        return {"skill": skill, **case(files={in_case: {"text": "{}"}})}

    found = problems(suite(name, name))

    assert list(found) == [f"skill.tea/{name}", f"cases[0].files.{name}"]
    assert f"data/{name.lower()}" in found[f"cases[0].files.{name}"]
    assert list(problems(suite(f"agents/{name}", f"src/{name}"))) == [f"skill.tea/agents/{name}"]
    assert se.Config.from_dict(suite(f"assets/{name}", f"data/{name}")).dataset


def test_ordinary_files_are_allowed_anywhere():
    names = ["q1.v2.XLSX", "app.py", "data.json", "sample_orders.yaml", "LICENSE", "README.md", "notes.md"]
    files = {**dict.fromkeys(names, "Ask @ann"), "orders.json": "\ufeff[{}]"}
    data = {"skill": {"SKILL.md": SKILL, **files}, **case(files={name: {"text": files[name]} for name in files})}

    assert set(se.Config.from_dict(data).dataset["cup"].files) == set(files)


@pytest.mark.parametrize(
    "text",
    [
        *(f"{FRONT}{line}\n---\n" for line in ("allowed-tools: Bash", "hooks: {}", "model: x", '"\\x6dodel": x')),
        f"{FRONT}<<: {{model: x}}\n---\n",
        f'{FRONT}license: "a\nmodel: x"\n---\n',
        f"{FRONT}license: a\rmodel: x\n---\n",
        f"{FRONT}license: [a\n---\n",
        "---js\n{}\n---\n",
        *(SKILL + body for body in ("!`date`", "```!\ndate\n```", "!$0`date`", "@../../a.md", "@/srv/a", "@$0")),
        *(SKILL + body for body in ("`#REF!` !`date`", "$0!`date`", "`$ARGUMENTS!`date`", "!$ARGUMENTS`date`")),
        *(SKILL + body for body in ("```!`\ndate\n```", "`a!```!\ndate\n```")),
        *(f"{FRONT}arguments: [a, 'b`c']\n---\n{body}" for body in ("!$a`date`", "$b`c!`date`")),
    ],
)
def test_a_skill_text_that_a_program_would_act_on_is_refused(text):
    assert list(problems({"skill": {"SKILL.md": text}})) == ["skill.SKILL.md"]
    assert list(problems({"skill": se.Skill.from_files({"tea/SKILL.md": text})})) == ["skill.tea/SKILL.md"]


@pytest.mark.parametrize(
    "body", ["Leave no `#REF!` or `#DIV/0!`.", "Use `println!`.", "=Sheet1!$A$1", "if (!$el) {}", "import '../a'"]
)
def test_an_ordinary_skill_is_accepted(body):
    config = se.Config.from_dict({"skill": {"SKILL.md": SKILL + body, ".DS_Store": ""}, **case()})

    assert config.load_skill().body.endswith(body)


@pytest.mark.parametrize("data", [{}, {"cases": []}, {"drafts": [{"id": "a", "prompt": "Brew"}]}])
def test_a_suite_with_no_cases_is_refused(data):
    assert list(problems(data)) == ["cases"]
    assert not se.Config.from_dict(data, trusted=True).dataset


@pytest.mark.slow
def test_data_that_is_too_large_or_holds_itself_is_refused():
    loop, wide = {}, [0]
    loop["again"] = loop
    for _ in range(20):
        wide = [wide, wide]

    for value, limit in ((loop, "32 levels"), (wide, "100,000 values"), (["x" * 2**20] * 33, "32 MB")):
        (message,) = problems(case(annotations={"a": value})).values()
        assert limit in message


def test_every_problem_comes_at_once():
    checks = [{"type": "Command"}, {"type": "Regex", "pattern": "("}, {"type": "Contains"}]
    cases = [{"id": "a", "prompt": 3, "judges": checks}, 4, {"id": "b", "promt": "x"}, {"id": "b"}]
    found = problems({"skill": {"a.md": ""}, "thresholds": {"a": {"min_pass_rate": 4}}, "cases": cases})

    assert set(found) == {
        *("skill", "thresholds.a.min_pass_rate", "cases[0].prompt", "cases[0].judges[0].type", "cases[0].judges[1]"),
        *("cases[0].judges[2]", "cases[1]", "cases[2].promt", "cases[3].id"),
    }
    assert 'Did you mean "prompt"?' in found["cases[2].promt"]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::skilleval.SkillEvalWarning")
@given(st.data())
def test_a_wrong_value_anywhere_is_a_config_error(draw):
    data = copy.deepcopy(EVERYTHING)
    wrong = st.sampled_from([None, True, -1, 1.5, "", "x", "\0", "\ud800", [], [None], [[]], {}, {"a": {}}, b"x"])
    for _ in range(draw.draw(st.integers(1, 3))):
        found = list(places(data))
        holder, key = found[draw.draw(st.integers(0, len(found) - 1))]
        holder[key] = copy.deepcopy(draw.draw(wrong))

    try:
        config = se.Config.from_dict(data)
    except se.ConfigError as error:
        assert tempfile.gettempdir() not in str(error)
    else:
        assert all(isinstance(file, bytes) for case in config.dataset for file in case.files.values())
