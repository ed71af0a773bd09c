"""eval.yaml's `cli` runner: a command that is told of its task through placeholders."""

from __future__ import annotations

import errno
import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from skilleval._core.errors import SkillEvalError, UnavailableError, raise_problems, suggest
from skilleval._core.paths import absolute
from skilleval._io.files import StrPath, sha256
from skilleval._io.json_data import to_jsonable
from skilleval._io.process.run import run_process
from skilleval._io.scripts import script_hashes
from skilleval._io.sync import in_thread, in_thread_regardless
from skilleval._io.text import encode
from skilleval.backends._base import Backend
from skilleval.backends._command import reply_of
from skilleval.backends._task import Task
from skilleval.backends._templated.metrics import metrics_mark, report_metrics
from skilleval.backends._templated.template import CommandTemplate

_SETTINGS = ("model", "subagent_model", "effort", "system_prompt", "max_budget_usd")
_PROJECT = ("project_root", "config_dir")
_BUILT_IN = ("agent", "args", "workspace", "output_dir", "timeout", *_SETTINGS, *_PROJECT)


class CliRunner(Backend):
    """Runs the command in the workspace. Its stdout is the reply, and an exit code other than 0 fails the trial."""

    shows_skill_use = False

    def __init__(self, command: str | Sequence[str], *, project_root: StrPath, config_dir: StrPath) -> None:
        self._template = CommandTemplate(command)
        self._folders = dict(zip(_PROJECT, map(absolute, (project_root, config_dir)), strict=True))
        used = set(self._template.names)
        # A sandbox hides the project from a command that points into it.
        self.supports = frozenset(used.intersection(_SETTINGS) | ({"sandbox"} if used.isdisjoint(_PROJECT) else set()))
        self.version = sha256(encode(json.dumps(self._template.words)))[:8]

    def _arguments(self) -> dict[str, Any]:
        words = [word.replace("{project_root}", ".") for word in self._template.words]
        words = [word.replace("{config_dir}", str(self._folders["config_dir"])) for word in words]
        scripts = script_hashes(words, self._folders["project_root"], list(self._folders.values()))
        return {"env": self.env, "command": " ".join(self._template.words), "source_files": scripts}

    def __repr__(self) -> str:
        return f"CliRunner({self._template.words})"

    @property
    def name(self) -> str:
        return "cli"

    def _case_problems(self, input: Mapping[str, Any]) -> Iterator[str]:
        """What keeps the command from being run for a case with this input."""
        fields = {str(key): value for key, value in input.items() if key not in _BUILT_IN}
        known = list(dict.fromkeys([*fields, "prompt", *_BUILT_IN]))
        for name in self._template.names:
            if name in self._template.required and name not in known:
                yield (
                    f"the command has {{{name}}}, which is not a placeholder or a field of the input. "
                    f"{suggest(name, known)} Write {{{name}?}} if it may be missing, or {{{{{name}}}}} for the text."
                )
            elif "\0" in _text(fields.get(name)):
                yield f"{name} holds a NUL character, which no argument can. Remove it, or read it from a file."

    async def __call__(self, task: Task, /) -> str:
        raise_problems(self._case_problems(task.input))
        program, *arguments = self._template.fill(self._values(task))
        program, before = await in_thread(self._prepare, program, task)
        logs = task.logs
        try:
            logs.exit_code = await run_process(
                task.confined([program, *arguments]),
                cwd=task.workspace,
                env=task.env,
                stdout=logs.stdout,
                stderr=logs.stderr,
            )
        except ValueError as error:
            raise SkillEvalError(f"The command cannot be given this text ({error}). Read it from a file.") from None
        except OSError as error:
            if error.errno == errno.E2BIG:
                raise SkillEvalError("The command line is too long. Read long text from a file.") from None
            raise UnavailableError(f"{program} could not be started: {error.strerror}. Check its #! line.") from None
        finally:
            # A command that failed or timed out was paid for too.
            await in_thread_regardless(report_metrics, task, before)
        return reply_of([program, *arguments], logs)

    def _values(self, task: Task) -> dict[str, str]:
        workspace = task.workspace.absolute()
        values = {
            "prompt": task.prompt,
            **{str(key): value for key, value in task.input.items()},
            **{name: getattr(task.settings, name) for name in _SETTINGS},
            **self._folders,
            "agent": _skill_name(task),
            "args": task.prompt if task.arguments is None else task.arguments,
            "model": self.model or task.settings.model,
            "workspace": workspace,
            "output_dir": workspace / "output",
            "timeout": None if task.timeout is None else f"{task.timeout:.15g}",
        }
        return {name: _text(values.get(name)) for name in self._template.names}

    def _prepare(self, name: str, task: Task) -> tuple[str, object]:
        (task.workspace / "output").mkdir(exist_ok=True)
        folders = [task.workspace.absolute(), *(() if task.sandbox else self._folders.values())]
        places = [str(folder / name) for folder in folders] if "/" in name or os.sep in name else [name]
        found = next(filter(None, (shutil.which(place, path=task.env.get("PATH")) for place in places)), None)
        if found is None:
            where = (
                " in the workspace. A sandbox hides the project" if task.sandbox and len(places[0]) > len(name) else ""
            )
            raise UnavailableError(f'The command "{name}" is not executable, or was not found{where}. Check its path.')
        return found, metrics_mark(task.workspace)


def _skill_name(task: Task) -> str:
    own = (task.skill.slug, task.skill.name) if task.skill else ("", "")
    # A step may invoke another skill than the one under test.
    invoked = own[0] if task.arguments is None else task.prompt.partition(" ")[0].removeprefix("/")
    return own[1] if invoked == own[0] else invoked


def _text(value: object) -> str:
    if isinstance(value, Mapping | list | tuple):
        return json.dumps(to_jsonable(value), ensure_ascii=False)
    return "" if value is None else str(value)
