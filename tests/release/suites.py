"""Suites that between them hold everything that goes into a stored hash.

The code of the functions and classes here is hashed too, so do not edit it: add a suite instead. There are no
lambdas, because a lambda is hashed by its bytecode, which differs between Pythons. Each suite writes its files into
the current folder.
"""

import dataclasses
import datetime
import decimal
import enum
import functools
import json
import re
import uuid
import warnings
from pathlib import Path

import attrs

import skilleval as se
from skilleval import backends, judges
from tests.support import make_skill, write

SUITES = {}


def suite(build):
    SUITES[build.__name__] = build
    return build


def hashes(name):
    """Every hash that a run of this suite stores."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", se.SkillEvalWarning)
        made = SUITES[name]()
        return stored_hashes(made if isinstance(made, se.Run) else start(made))


def stored_hashes(run):
    info, stored = (json.loads((run.path / name).read_bytes()) for name in ("run.json", "suite.json"))
    found = {"revision": info["revision"], "skill": info["skill"] and info["skill"]["digest"]}
    found |= {f"setting {name}": digest for name, digest in stored["settings"].items()}
    for case in stored["cases"]:
        found[f"case {case['id']}"] = case["digest"]
        found |= {f"case {case['id']}, judge {name}": digest for name, digest in case["judges"].items()}
    return found


class Unavailable(backends.Backend):
    """Accepts every setting, and stops the run as soon as its record exists."""

    supports = frozenset(attrs.fields_dict(backends.Settings)) | {"tools", "tool_rules", "plugins", "conversation"}

    async def __call__(self, task):
        raise se.UnavailableError("Not today.")


async def grader(request):
    raise se.UnavailableError("Not today.")


async def second_grader(request):
    raise se.UnavailableError("Not today.")


def start(config):
    return se.Runner(config, backend=Unavailable(), judge_model=grader, concurrency=1).run_sync()


def rescored(config):
    """A rescore stores the same hashes of the settings, and needs none of the steps' programs."""
    source = start(se.Config(dataset=[se.Case("cup", "Brew")], judges=[is_brief]))
    return se.Runner(config.evolve(dataset=[se.Case("cup", "Brew")], judges=[is_brief])).rescore_sync(source)


def one_case(*panel, **settings):
    return se.Config(dataset=[se.Case("cup", "Brew a cup")], judges=panel or [is_brief], **settings)


def agent(task):
    return "Steep for 3 min."


def is_brief(ctx):
    """A docstring is part of the code."""
    return word_count(ctx.outputs.reply) < 50


def word_count(text):
    return len(text.split())


async def is_polite(ctx, word="please", *, times=1):
    return ctx.outputs.reply.count(word) >= times


def mentions(word, ctx, *, ignore_case=False):
    return word in (ctx.outputs.reply.lower() if ignore_case else ctx.outputs.reply)


@se.judge
def bare(ctx):
    return True


@se.judge(name="rated", score_range=(1, 5), when=is_brief, timeout=9)
def with_options(ctx):
    return 3


def calls_decorated(ctx):
    return bare(ctx)


class Strength(enum.Enum):
    WEAK = 1
    STRONG = 2


class Longer:
    def __init__(self, words):
        self.words, self.calls, self.seen, self.menu = words, 0, [], Path("menu.csv")

    def __call__(self, ctx):
        self.calls += 1
        return self.check(ctx)

    def check(self, ctx):
        return word_count(ctx.outputs.reply) > self.words


@dataclasses.dataclass
class Matches:
    pattern: re.Pattern
    strength: Strength = Strength.STRONG
    name: str = "matches"

    def __call__(self, ctx):
        return bool(self.pattern.search(ctx.outputs.reply))


@attrs.frozen
class Either:
    options: tuple

    def __call__(self, ctx):
        return any(option(ctx).value for option in self.options)


def negated(inner):
    def opposite(ctx):
        return not inner(ctx).value

    return opposite


def plain_built_ins():
    write("golden.txt", "Steep for 3 min.\n")
    return [
        judges.Budget(max_tokens=100),
        judges.ConsultedDocs(),
        judges.Contains("3 min"),
        judges.FileExists("*.txt"),
        judges.Golden("golden.txt"),
        judges.InlineCheck("return True"),
        judges.JsonSchema({"type": "object"}),
        judges.MinPages(2, "menu.pdf"),
        judges.NoToolErrors(),
        judges.Regex(r"\d+ min"),
        judges.Rubric("Is it polite?"),
        judges.ToolCalled("Read"),
        judges.ToolOrder("Read", "Write"),
    ]


def built_ins_with_options():
    write("golden.json", '{"minutes": 3}\n'), write("guide.md", "Be brief.\n"), write("shelf/tea.md", "Sencha\n")
    common = {"timeout": 7, "weight": 2.5}
    asking = {"samples": 3, "max_evidence": 5000, "score_range": (0, 10), "whole": False, "context": ["guide.md"]}
    return [
        judges.Budget(max_tokens=100, max_cost_usd=0.5, max_steps=4, name="a", **common),
        judges.ConsultedDocs(
            min_coverage=0.5,
            match="exact",
            include_subagents=False,
            include_grep=False,
            preloaded_files=["a.md"],
            name="b",
            **common,
        ),
        judges.Contains("a", "é", path="out.txt", ignore_case=True, absent=True, name="c", **common),
        judges.FileExists("a", "b/*", absent=True, created=True, name="d", **common),
        judges.Golden("golden.json", "out.json", kind="json", exact=True, optional=True, name="e", **common),
        judges.InlineCheck("return arguments['n']", arguments={"n": 2}, score_range=(0, 3), name="f", **common),
        judges.JsonSchema({"type": "object", "required": ["a"]}, "out.json", name="g", **common),
        judges.MinPages(3, "menu.pdf", optional=True, name="h", **common),
        judges.NoToolErrors(name="i", **common),
        judges.Regex("a+", path="out.txt", ignore_case=True, times=2, name="j", **common),
        judges.Regex("b+", absent=True, target="trace", name="k"),
        judges.Rubric("{{ outputs }} {{ arguments.n }}", template=True, arguments={"n": 1}, name="l", **asking),
        judges.ToolCalled("Bash", times=2, input={"command": "ls"}, input_pattern="l.", name="m", **common),
        judges.ToolCalled("Bash", min_times=1, max_times=3, name="n"),
        judges.ToolOrder("Read", "Bash", first=True, input_patterns=["a", "b"], name="o", **common),
    ], asking


@suite
def built_in_judges():
    return one_case(*plain_built_ins(), judges.AgentJudge("Does it run?", backend=agent))


@suite
def built_in_judges_with_every_option():
    panel, asking = built_ins_with_options()
    looking = {"allow": ["Read"], "references": ["shelf"], "inputs": ["menu.csv"], "max_budget_usd": 0.5}
    return one_case(
        *panel,
        judges.AgentJudge("Does it run?", backend=agent, timeout=7, **looking, **asking),
        judges.Rubric("Is it polite?", model=second_grader, name="own_model"),
        judges.Contains("a", when=is_brief, step="pour"),
        steps=[se.Step("pour", "Pour it")],
    )


@suite
def functions():
    return one_case(
        is_brief,
        is_polite,
        bare,
        with_options,
        calls_decorated,
        se.judge(name="in_step", step="pour")(is_brief),
        se.judge(name="renamed", timeout=3)(judges.Contains("tea")),
        se.judge(name="twice")(with_options),
        functools.partial(mentions, "tea", ignore_case=True),
        Longer(3),
        Longer(4).check,
        Matches(re.compile("tea", re.IGNORECASE)),
        steps=[se.Step("pour", "Pour it")],
    )


@suite
def functions_that_hold_judges():
    return one_case(
        negated(judges.Contains("coffee")),
        negated(with_options),
        Either((judges.Contains("tea"), judges.Regex("cha"))),
        functools.partial(mentions, judges.Contains("tea")),
    )


class OwnContains(judges.Contains):
    def __call__(self, ctx):
        return super().__call__(ctx)


class OwnRubric(judges.Rubric):
    pass


@suite
def subclass_of_a_built_in_judge():
    """The release hashes the source of every method that such a class inherits, which is the library's own."""
    return one_case(OwnContains("tea"), OwnRubric("Is it polite?"))


@suite
def subclass_of_backend_in_a_step():
    """As for a subclass of a judge, the source of the inherited methods is in the hash."""
    return one_case(steps=[se.Step("pour", "Pour it", backend=Unavailable())])


@suite
def cases():
    write("menu.csv", "sencha\n"), write("shelf/a.txt", "a\n"), write("shelf/deep/b.bin", b"\xff\0")
    write("pot/answer.md", "Four minutes\n"), write(make_skill() / "scripts/brew.sh", "echo tea\n")
    write("skills/tea/evals/notes.txt", "Not part of the skill.\n")
    values = {
        "scalars": [1, 2.0, 2.5, True, None, "thé"],
        "nested": {"b": (1, 2), "a": {3, 4}, 5: b"bytes"},
        "others": [datetime.date(2020, 1, 2), decimal.Decimal("1.50"), uuid.UUID(int=7), Strength.WEAK],
    }
    dataset = [
        se.Case("prompt", "Brew thé", should_trigger=True, tags=["quick"]),
        se.Case("negative", "Oil a chain", should_trigger=False),
        se.Case("input", "Brew", input=values, annotations=values, judges=[is_brief]),
        se.Case("files", "Brew", files={"menu.csv": "menu.csv", "shelf": "shelf", "raw": b"\0"}, judges=[is_brief]),
        se.Case("overrides", "Brew", overrides={"timeout": 30, "env": {"A": "b"}, "allow": ["Read"]}, judges=[bare]),
        se.Case("expectations", "Brew", expectations=["Is polite", "Gives a time"], reference="3 min"),
        se.Case("reference", "Brew", reference="3 min"),
        se.Case("annotated", "Brew", annotations={"answer": "answer.md"}, folder=Path.cwd() / "pot", judges=[bare]),
    ]
    return se.Config(skill="skills/tea", dataset=dataset)


@suite
def settings():
    write("docs/guide.md", "Be brief.\n"), write("CLAUDE.md", "Use metric units.\n")
    write("kit/commands/pour.md", "Pour.\n"), make_skill("kit/skills/milk")
    return one_case(
        name="everything",
        skill=make_skill(),
        arguments="{prompt}",
        input={"size": "large"},
        outputs=[se.Output("out", schema="A note", types={"*.json": "metrics"}), se.Output(tool="mcp__*")],
        thresholds={
            "is_brief": {"min_pass_rate": 0.9, "min_mean": 0.5, "max_error_rate": 0.1},
            "pairwise": {"min_win_rate": 0.6},
        },
        reward={"formula": "weighted", "weights": {"is_brief": 2}, "raw": ["is_brief"], "score_range": (0, 2)},
        pairwise=judges.Rubric("Which is clearer?"),
        timeout=45.5,
        env={"TEA": "sencha"},
        model="large",
        subagent_model="small",
        effort="high",
        system_prompt="Be brief.",
        max_turns=5,
        max_budget_usd=1.5,
        allow=["Read", "Bash(git *)"],
        deny=["WebFetch"],
        permission_mode="plan",
        agent_settings={"theme": {"dark": True}},
        other_skills=[make_skill("skills/cake")],
        plugins=["kit"],
        resources=["docs", "CLAUDE.md"],
        folders=["scratch"],
        traces=["events"],
        matrix={"factors": {"model": ["a", "b"]}},
        generation={"strategy": "skill"},
        judge_model="unused",
        hook_model="small",
        backend="codex",
        concurrency=3,
        hidden=(write("answers.txt", "3 min\n").absolute(),),
    )


@suite
def batch():
    return one_case(
        prompt="Brew everything in batch.yaml",
        mode="batch",
        outputs=[se.Output("out", batch_pattern="TEA-{n:03d}")],
        reward={"judge": "is_brief", "normalize": True, "gate": True},
    )


def replier(reply):
    return None if "min" in reply else "How long?"


@suite
def steps():
    schema = {"type": "object", "properties": {"teas": {"type": "array"}}}
    return one_case(
        skill=make_skill(),
        steps=[
            se.Step("plan", "List teas", returns=schema, on_failure="continue", overrides={"timeout": 30}),
            se.Step("brew", skill="skills/tea", arguments="{{ item }}", for_each="plan.teas"),
            se.Step("by_path", skill=make_skill("skills/cake").absolute()),
            se.Step("by_value", skill=se.Skill.load(make_skill("skills/milk"))),
            se.Step("chat", "Ask me", replies=["Green", "Hot"]),
            se.Step("reply", "Ask me", replies=replier, max_replies=3),
            se.Step("play", "Ask me", persona="A guest in a hurry"),
            se.Step("other", "Check it", backend=agent),
        ],
    )


@suite
def steps_with_built_in_backends():
    named = ["codex", backends.Agent(grader), backends.Command(["brew", "--hot"]), backends.Local()]
    programs = [kind("large") for kind in (backends.ClaudeCode, backends.Codex, backends.Gemini, backends.OpenCode)]
    return rescored(se.Config(steps=[se.Step(f"s{n}", "Brew", backend=one) for n, one in enumerate(named + programs)]))


def seed(context):
    return {"data": {"phase": context.phase}}


def look_up(tea: str, cups: int = 1) -> str:
    """Gives the price of a tea."""
    return tea * cups


@suite
def hooks_tools_and_rules():
    write("chart.png", b"\x89PNG")
    found = se.Tool.Result({"id": 7}, files={"chart.png": "chart.png", "raw": b"\0"}, when={"id": 7})
    schema = {"type": "object", "properties": {"id": {"type": "integer"}}}
    return one_case(
        hooks={
            "before_all": seed,
            "before_each": ["true", se.Hook(seed, timeout=5)],
            "after_each": se.Hook("true", timeout=9, description="Not hashed", on_failure="continue", condition="true"),
        },
        tools=[
            look_up,
            se.Tool("price", look_up, description="Prices", side_effects=False),
            se.Tool("ping", result="pong"),
            se.Tool("mcp__shop__get", input_schema=schema, results=[found], result=se.Tool.Result("No", is_error=True)),
        ],
        tool_rules=[
            se.ToolRule(["Bash"], input_filters=["rm "], env_checks={"SHOP": ["test"]}, match="Deleting"),
            se.ToolRule(case_overrides={"Which tea?": "Sencha"}, prompt="Choose green tea."),
            se.ToolRule(match="Calls to the shop", prompt="Deny them."),
        ],
    )


@suite
def eval_yaml():
    write("cases/cup/input.yaml", "tea: sencha\n"), write("cases/cup/answer.md", "2 min\n")
    write("cases/cup/annotations.yaml", "minutes: 2\nanswer: answer.md\n")
    write("checks.py", "def is_hot(outputs, least):\n    return True\n"), write("chart.png", b"\x89PNG")
    write("rubric.md", "Rate {{ outputs }}\n"), write("CLAUDE.md", "Use metric units.\n"), make_skill()
    text = """
        name: tea
        execution: {skill: tea, arguments: "{tea}", env: {TEA: green}}
        dataset: {path: cases}
        outputs: [{path: artifacts, schema: A note}]
        permissions: {allow: [Read], deny: [{path: secret/, tools: [Read, Bash]}]}
        traces: {stdout: false}
        hooks: {before_each: [{command: "true", timeout: 5}]}
        inputs: {tools: [{patterns: [Bash], input_filters: [rm]}]}
        mock_tools:
          - {name: ping}
          - name: mcp__shop__get
            description: Gets an order
            results: [{when: {id: 7}, result: {tea: sencha}, files: [chart.png]}]
            error: Not found
        judges:
          - {name: inline, check: "return True", if: "annotations['minutes'] > 1", arguments: {n: 1}}
          - {name: module, module: checks, function: is_hot, arguments: {least: 80}, timeout: 20}
          - {name: rated, prompt_file: rubric.md, score_range: [1, 10], samples: 3, feedback_type: float}
          - {name: yes_or_no, llm_rubric: Is it polite, feedback_type: bool, context: [CLAUDE.md]}
          - {name: agent, prompt: Does it run, feedback_type: bool, agent: {runner: {type: cli, command: "true"}}}
          - {builtin: cost_budget}
          - {builtin: consulted_docs, arguments: {min_coverage: 0.5}}
          - {builtin: tool_call_validation}
          - {builtin: output_completeness}
          - {name: low, builtin: output_completeness, arguments: {strictness: low, criteria: [Names the tea]}}
          - {name: high, builtin: output_completeness, arguments: {strictness: high}}
          - {builtin: no_harmful_content}
        thresholds: {inline: {min_pass_rate: 1.0}}
        reward: {formula: "0.5 * inline + 0.5 * rated"}
    """
    return se.Config.load(write("eval.yaml", text))


@suite
def eval_yaml_steps():
    write("cases/cup/input.yaml", "tea: sencha\n")
    text = """
        name: tea
        dataset: {path: cases}
        execution:
          steps:
            - {id: named, prompt: Brew, runner: {type: claude-code, effort: low}, timeout: 30, env: {A: b}}
            - {id: cli, prompt: Brew, runner: {type: cli, command: "brew {workspace}"}}
            - {id: api, prompt: Brew, runner: {type: responses-api, settings: {default_model: large}}}
    """
    return rescored(se.Config.load(write("eval.yaml", text)))


@suite
def plugin_eval():
    graders = {
        "fired": "type: tool_used\ntool: Skill",
        "regex": "type: regex\npattern: '(?<n>\\d+) min$'\nflags: im\nmatch: 'count:2'\nweight: 2",
        "in_file": "type: regex\npattern: tea\nmatch: not_contains\ntarget: {source: file, path: out.txt}",
        "used": "type: tool_used\ntool: Bash\ninput_match: brew\nmin: 1\nmax: 2",
        "order": "type: tool_order\nbefore: Read\nafter: {tool: Bash, input_match: brew}",
        "exists": "type: file_exists\npath: '*.txt'",
        "reply": "type: llm\ncriteria: Is polite",
        "trace": "type: llm\ncriteria: Is careful\nfocus: trace",
        "names": "type: llm\ncriteria: Are clear\nfocus: files",
        "file": "type: llm\ncriteria: Is short\nfocus: {source: file, path: out.txt}",
        "baseline": "type: baseline\ncriteria: Is as clear\nbaseline_file: before.txt",
    }
    case = make_skill() / "evals/cup"
    write(case / "prompt.md", "---\ntimeout_seconds: 60\n---\nBrew a cup\n"), write(case / "before.txt", "3 min\n")
    for name, front in graders.items():
        write(case / f"graders/{name}.md", f"---\n{front}\n---\n")
    return se.Config.load("skills/tea")


@suite
def skillgate():
    write(make_skill() / "evals/goldens/cup.txt", "3 min\n"), write("skills/tea/evals/fixtures/menu.csv", "sencha\n")
    text = """
        schema: 1
        skill: tea
        budgets: {max_steps: 10, tokens_total: 900}
        judge:
          extra_questions:
            - {id: polite, type: predicate, ask: Is it polite, include_when: path_recorded}
            - {id: warm, type: predicate, ask: Is it warm, on_fail: warn}
            - {id: kind, type: choice, ask: Which, choices: [{value: green, description: Raw, pass: true}, black]}
            - {id: clear, type: score, ask: How clear, pass_if: {gte: 4}}
            - {id: style, type: score, ask: How stylish, levels: [dull, fine]}
        cases:
          - id: cup
            status: pinned
            prompt: Brew a cup
            input: {files: [{src: evals/fixtures/menu.csv, dest: menu.csv}]}
            golden: {path: evals/goldens/cup.txt, output_path: output/cup.pdf}
            contains: [18.40]
            min_pages: 1
          - {id: bike, status: pinned, prompt: Oil a chain, should_trigger: false}
    """
    return se.Config.load(write("skills/tea/evals/cases.yaml", text))


@suite
def evals_json():
    write(make_skill() / "evals/files/menu.csv", "sencha\n")
    checks = [{"type": "contains", "value": "min"}, {"type": "regex", "pattern": "\\d"}, {"text": "Is warm"}]
    evals = [
        {"id": 1, "prompt": "Brew", "files": ["evals/files/menu.csv"], "expectations": ["Is polite"]},
        {"id": 2, "prompt": "Brew", "expected_output": "A time"},
        {"id": 3, "prompt": "Brew", "assertions": checks, "must_not": ["Swears"]},
    ]
    return se.Config.load(write("skills/tea/evals/evals.json", json.dumps({"skill_name": "tea", "evals": evals})))
