"""What type checkers, and programs that read annotations, see of the public API."""

import inspect
import pickle
import subprocess
import sys
import typing
from importlib import import_module
from importlib.metadata import version

import attrs
import pytest

import skilleval as se
from skilleval._suite.config import ConfigKeywords
from tests.support import agent_that, cases, write
from tests.test_public_names import NAMES

PUBLIC = [getattr(module, name) for module in map(import_module, NAMES) for name in module.__all__]
PUBLIC = [value for value in (*PUBLIC, se.Tool.Result) if inspect.isclass(value) or inspect.isfunction(value)]


@se.judge(name="short", score_range=(0, 1))
def is_short(ctx, most: int = 10) -> bool:
    """The reply is short."""
    return len(ctx.outputs.reply) <= most


def public_functions(kind):
    for name in dir(kind):
        member = inspect.getattr_static(kind, name)
        function = getattr(member, "fget", None) or getattr(member, "func", None) or getattr(member, "__func__", member)
        # pandas is an extra, so its name cannot be resolved.
        if inspect.isfunction(function) and not name.startswith("_") and name != "to_dataframe":
            yield function


def classes_in(hint):
    if isinstance(hint, type):
        yield hint
    for part in hint if isinstance(hint, list) else typing.get_args(hint):
        yield from classes_in(part)


def test_annotations_resolve_and_every_type_that_a_user_is_handed_can_be_imported():
    handed = []
    for value in PUBLIC:
        functions = list(public_functions(value)) if inspect.isclass(value) else [value]
        handed += [typing.get_type_hints(function).get("return") for function in functions]
        if inspect.isclass(value):
            typing.get_type_hints(value.__init__)
            handed += [hint for name, hint in typing.get_type_hints(value).items() if not name.startswith("_")]

    ours = {kind for kind in classes_in(handed) if kind.__module__.startswith("skilleval")}
    assert se.results.Tally in ours
    assert not ours - set(PUBLIC)


def test_a_decorated_judge_looks_like_its_function():
    assert str(inspect.signature(is_short)) == "(ctx, most: int = 10) -> bool"
    assert (is_short.__name__, is_short.__doc__) == ("is_short", "The reply is short.")
    ctx = se.Context(se.Case("a"), se.Collector().collect(".", reply="Three minutes"))
    assert (is_short(ctx), is_short(ctx=ctx, most=20)) == (False, True)


@pytest.mark.parametrize("judge", [is_short, se.judge(name="brief")(is_short), se.judge(timeout=3)(len)])
def test_a_decorated_judge_can_be_pickled(judge):
    assert pickle.loads(pickle.dumps(judge)) == judge


def test_evolve_is_typed_with_every_field_of_a_config():
    assert list(ConfigKeywords.__annotations__) == list(attrs.fields_dict(se.Config))


def test_sync_twins_use_a_subclass_s_methods():
    class Twice(se.Runner):
        async def run(self, **options):
            return await super().run(**options | {"trials": 2})

    runner = Twice(se.Config(dataset=cases("cup"), judges=[is_short]), backend=agent_that())

    assert len(runner.run_sync().trials) == len(runner.check_sync().run.trials) == 2


def test_the_version_and_errors_are_shown_as_users_know_them():
    assert se.__version__ == version("skilleval")
    assert str(se.ConfigError) == "<class 'skilleval.ConfigError'>"
    assert pickle.loads(pickle.dumps(se.ConfigError("No."))).problems[0].message == "No."


@pytest.mark.integrations
def test_a_misspelt_keyword_is_a_type_error():
    right = [
        "se.Config().evolve(timeout=3, outputs=['out'], thresholds={'trials': {'min_pass_rate': 0.9}})",
        "se.judges.Contains('a', weight=2)",
        "se.judges.FileExists('a', name='there')",
        "se.judges.ToolOrder('a', timeout=1)",
        "se.judges.Rubric('a', samples=3)",
    ]
    wrong = [line.replace("=", "x=", 1) for line in right]
    decorated = "@se.judge(name='a')\ndef f(ctx: se.Context, n: int = 1) -> bool: return True\n"
    decorated += "def g(ctx: se.Context) -> bool: return f(ctx, n=2)"
    write("program.py", "\n".join([*wrong, *right, decorated]).join(["import skilleval as se\n", "\n"]))

    said = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "program.py"], capture_output=True, text=True
    ).stdout

    errors = [line for line in said.splitlines() if ": error: " in line]
    assert [int(line.split(":")[1]) for line in errors] == [2, 3, 4, 5, 6], said
    assert all("Unexpected keyword argument" in line for line in errors)
