"""Harbor tasks: a folder with a task.toml, or a folder of such folders. The fields are those of Harbor 0.26."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from skilleval._containers.container import Container
from skilleval._core.errors import ConfigError, Problem
from skilleval._core.harbor import SKILLS, Environment, HarborCase, HarborTask, Script
from skilleval._core.wording import format_list
from skilleval._io.files import display_path
from skilleval._parsing.document import Findings, Node
from skilleval._parsing.parse_toml import read_toml
from skilleval._parsing.reading import read_text
from skilleval._suite.config import Config
from skilleval._suite.dataset import refusal_key
from skilleval._suite.formats.dockerfile import copies, has_entrypoint
from skilleval._suite.records import read_start
from skilleval.judges._verifier import Solved, Verifier

TASK_FILE = "task.toml"

_NETWORK_KEYS = ("network_mode", "allowed_hosts")
_KEYS = {
    "": (
        *("version", "schema_version", "task", "metadata", "source", "agent", "verifier", "environment", "solution"),
        *("steps", "multi_step_reward_strategy", "artifacts"),
    ),
    "agent": ("timeout_sec", "user", *_NETWORK_KEYS),
    "verifier": ("timeout_sec", "env", "user", "environment_mode", "environment", "collect", *_NETWORK_KEYS),
    "solution": ("env",),
    "environment": (
        *("build_timeout_sec", "docker_image", "os", "cpus", "memory_mb", "memory", "storage_mb", "storage", "gpus"),
        *("gpu_types", "tpu", "mcp_servers", "env", "skills_dir", "healthcheck", "workdir", "allow_internet"),
        *_NETWORK_KEYS,
    ),
}
_NETWORK_MODES = ("public", "no-network", "allowlist")
_COMPOSE_FILES = ("docker-compose.yaml", "docker-compose.yml", "compose.yaml", "compose.yml")
_CANARY = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*(?:\n|\Z))*(?:[ \t]*\n)*", re.IGNORECASE)
_SIZE = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([KMG])I?B?", re.IGNORECASE)
_MB_PER_UNIT = {"K": 1 / 1024, "M": 1, "G": 1024}
_DEFAULT_SECONDS = 600


def is_task(folder: Path) -> bool:
    """Whether a folder is a task. Other tools have a task.toml too, so that alone is not enough."""
    parts = ("instruction.md", "environment", "steps")
    return os.path.isfile(folder / TASK_FILE) and any(os.path.exists(folder / name) for name in parts)  # noqa: PTH110, PTH113


def task_folders(folder: Path) -> list[Path]:
    """The folder itself if it is a task. Otherwise the tasks in it or, as in a clone of SkillsBench, in its tasks/."""
    if is_task(folder):
        return [folder]
    for home in (folder, folder / "tasks"):
        inner = sorted(home.iterdir()) if home.is_dir() else []
        if any(map(is_task, inner)):
            # Beside real tasks, half of one is reported and not passed over.
            return [path for path in inner if any(map(os.path.isfile, (path / TASK_FILE, path / "instruction.md")))]
    return []


def refuse_newer_layout(folder: Path) -> None:
    """Raises if the folder has tasks in the layout of SkillsBench 1.1, which we have never seen."""
    for pattern in ("task.md", "*/task.md", "tasks/*/task.md"):
        for file in sorted(folder.glob(pattern)):
            if (file.parent / "verifier").is_dir():
                fault = "tasks in this layout are not read. Use a version that has task.toml and instruction.md."
                raise ConfigError(Problem(fault, display_path(file)))


def read(folder: Path, findings: Findings) -> Config | None:
    """One case for each task. A task that needs what we cannot give is left out by name, and the others run."""
    folders = [folder] if (folder / TASK_FILE).is_file() else task_folders(folder)
    cases: list[HarborCase] = []
    refusals: list[Problem] = []
    unlimited: list[str] = []
    for task_folder in folders:
        try:
            document = read_toml(task_folder / TASK_FILE, findings)
            if reasons := list(_unsupported(document, task_folder)):
                refusals += [_refusal(reason, task_folder.name) for reason in reasons]
                continue
            cases.append(_case(document, task_folder))
        except ConfigError as error:
            findings.problems += error.problems
            continue
        if document["environment"].first("storage_mb", "storage").is_set:
            unlimited.append(task_folder.name)
    if findings.problems:
        return None
    if unlimited:
        fault = f"disk space is not limited, for {format_list(unlimited, 3)}."
        findings.left_out.append(Problem(fault, key="environment.storage_mb"))
    if cases:
        findings.warnings += refusals
        findings.left_out += refusals
    root = folders[0].parent if folders != [folder] else folder
    return Config(
        name=root.parent.name if root.name == "tasks" else root.name,
        dataset=cases,
        root=root,
        hidden=tuple(task_folder / name for task_folder in folders for name in ("tests", "solution")),
        blockers=() if cases else tuple(refusals),
    )


def _refusal(reason: Problem, name: str) -> Problem:
    return Problem(f"{reason.message} Run it with Harbor.", reason.file, reason.line, refusal_key(name))


def _unsupported(document: Node, folder: Path) -> Iterator[Problem]:
    """What the task needs that we cannot give. Without it, its reward would mean something else."""
    environment, verifier = document["environment"], document["verifier"]
    for name in _COMPOSE_FILES:
        if (folder / "environment" / name).exists():
            yield Problem("compose files are not supported.", display_path(folder / "environment" / name))
    is_separate = verifier["environment_mode"].choice(("shared", "separate")) == "separate"
    for node, is_needed, what in (
        (environment["gpus"], environment["gpus"].whole(), "GPUs"),
        (environment["tpu"], environment["tpu"].is_set, "TPUs"),
        (environment["os"], environment["os"].choice(("linux", "windows")) == "windows", "Windows containers"),
        (environment["mcp_servers"], environment["mcp_servers"].plain(), "a task's MCP servers"),
        (environment["healthcheck"], environment["healthcheck"].is_set, "services with a health check"),
        (document["steps"], document["steps"].plain(), "tasks of several steps"),
        (verifier["collect"], verifier["collect"].plain(), "collect commands"),
        (verifier["environment_mode"], is_separate, "verifiers in a separate container"),
        (verifier["environment"], verifier["environment"].is_set, "verifiers in a separate container"),
    ):
        if is_needed:
            yield node.problem(f"{what} are not supported ({node.key}).")
    network = _network_mode(environment)
    if network == "allowlist":
        yield environment["network_mode"].problem("lists of allowed hosts are not supported.")
    for phase in (document["agent"]["network_mode"], verifier["network_mode"]):
        if phase.choice(_NETWORK_MODES) not in (None, network):
            yield phase.problem(f"a network that differs from the environment's is not supported ({phase.key}).")
    if _skills_place(environment, folder / "environment") is None:
        yield environment["skills_dir"].problem("skills that are not in the environment's folder are not supported.")


def _case(document: Node, folder: Path) -> HarborCase:
    _check_keys(document)
    _check_files(folder, document.findings)
    agent, verifier, metadata = document["agent"], document["verifier"], document["metadata"]
    user = agent["user"].text()
    tests = Script(folder=folder / "tests", env=_variables(verifier["env"]), user=verifier["user"].text())
    solution = Script(folder=folder / "solution", env=_variables(document["solution"]["env"]), user=user)
    environment = _environment(document["environment"], folder / "environment", user)
    task = HarborTask(
        environment=environment,
        verifier=tests,
        verifier_timeout=_positive(verifier["timeout_sec"]) or _DEFAULT_SECONDS,
        solution=solution if (solution.folder / "solve.sh").is_file() else None,
    )
    overrides = {
        "sandbox": _container(document["environment"], environment),
        "timeout": _positive(agent["timeout_sec"]),
    }
    labels = [metadata["category"], metadata["difficulty"], metadata["tags"], document["task"]["keywords"]]
    return HarborCase(
        folder.name,
        _instruction(folder / "instruction.md"),
        files=_loose_files(environment),
        annotations=metadata.mapping(),
        judges=(Verifier(tests), Solved(tests)),
        tags=tuple(dict.fromkeys(tag for node in labels for tag in _tags(node.plain()))),
        overrides={name: value for name, value in overrides.items() if value is not None},
        task=task,
    )


def _check_keys(document: Node) -> None:
    for name, known in _KEYS.items():
        for node in (document[name] if name else document).extras(known).values():
            node.leave_out("Harbor 0.26 has no such key, and ignores it too.")
    if document["artifacts"].plain():
        document["artifacts"].leave_out("these are not copied out of the container.")


def _check_files(folder: Path, findings: Findings) -> None:
    if not (folder / "tests" / "test.sh").is_file():
        fault = "does not exist. Add the script that writes /logs/verifier/reward.txt."
        findings.problems.append(Problem(fault, display_path(folder / "tests" / "test.sh")))
    for script in filter(Path.is_file, (folder / "tests" / "test.sh", folder / "solution" / "solve.sh")):
        if read_start(script).partition(b"\n")[0].endswith(b"\r"):
            fault = (
                "has Windows line ends, which no shell can run. Save it with LF, or set git's core.autocrlf to false."
            )
            findings.problems.append(Problem(fault, display_path(script), 1))
    # A link could bring one of the user's files into the container, or the tests into the image.
    for name, limit in (("environment", folder / "environment"), ("tests", folder), ("solution", folder)):
        allowed = folder.resolve() / limit.relative_to(folder)
        for parent, folders, files in os.walk(folder / name):
            for path in (Path(parent), *(Path(parent, entry) for entry in (*folders, *files))):
                if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(allowed):
                    fault = f"is a link that leads out of {display_path(limit)}. Put a copy in its place."
                    findings.problems.append(Problem(fault, display_path(path)))
                elif path.name == ".harborignore":
                    _leave_out(findings, path, "the files that it names are copied too.")


def _instruction(path: Path) -> str:
    """The prompt, without the lines at its top that mark a benchmark's files for those who train models."""
    text = _CANARY.sub("", read_text(path))
    if not text.strip():
        raise ConfigError(Problem("is empty. Write what the agent is to do.", display_path(path)))
    return text


def _environment(node: Node, folder: Path, user: str | None) -> Environment:
    return Environment(
        folder=folder,
        skills=_skills_place(node, folder) or SKILLS,
        workdir=node["workdir"].text() or None,
        user=user,
        env=_variables(node["env"]),
        build_timeout=_positive(node["build_timeout_sec"]) or _DEFAULT_SECONDS,
    )


def _container(node: Node, environment: Environment) -> Container | None:
    image, dockerfile = node["docker_image"].text() or None, environment.folder / "Dockerfile"
    if image is None and not dockerfile.is_file():
        fault = "does not exist. Add it, or set docker_image under [environment]."
        raise ConfigError(Problem(fault, display_path(dockerfile)))
    if image and dockerfile.is_file() and environment.skills_folder.is_dir():
        node["docker_image"].leave_out("the Dockerfile is built instead, so that the skills can be left out.")
        image = None
    if has_entrypoint(dockerfile):
        _leave_out(node.findings, dockerfile, "its ENTRYPOINT is not run, so a service that it starts is missing.")
    return node.build(
        Container,
        image,
        dockerfile=None if image else dockerfile,
        cpus=_positive(node["cpus"]),
        memory_mb=_memory_mb(node),
        network=_network_mode(node) == "public",
    )


def _loose_files(environment: Environment) -> dict[str, Path]:
    """With no Dockerfile to copy them, Harbor puts the environment's files in the working folder."""
    if not environment.folder.is_dir() or (environment.folder / "Dockerfile").is_file():
        return {}
    return {path.name: path for path in sorted(environment.folder.iterdir()) if path != environment.skills_folder}


def _skills_place(node: Node, folder: Path) -> str | None:
    """Where in the environment's folder the skills are. None if `skills_dir` gets them from somewhere else."""
    skills_dir = node["skills_dir"].text()
    if not skills_dir:
        return SKILLS
    for source, target in copies(folder / "Dockerfile"):
        if target == posixpath.normpath(skills_dir) and source != "." and (folder / source).is_dir():
            return source
    return SKILLS if (folder / SKILLS).is_dir() else None


def _network_mode(environment: Node) -> str:
    if environment["allow_internet"].plain() == "":
        environment["allow_internet"].complain("it is empty. Write true or false.")
    allows_internet = environment["allow_internet"].flag() is not False
    return environment["network_mode"].choice(_NETWORK_MODES) or ("public" if allows_internet else "no-network")


def _memory_mb(environment: Node) -> int | None:
    megabytes, size = environment["memory_mb"].whole(1), environment["memory"].text()
    if size is None:
        return megabytes
    match = _SIZE.fullmatch(size.strip())
    if match is None:
        environment["memory"].complain(f'"{size:.40}" is not a size. Write one such as "2G", or use memory_mb.')
        return None
    from_size = int(float(match[1]) * _MB_PER_UNIT[match[2].upper()])
    if megabytes not in (None, from_size):
        environment["memory"].complain("it differs from memory_mb. Remove one of the two.")
    return from_size


def _positive(node: Node) -> float | None:
    number = node.number(0)
    if number == 0:
        node.complain("0 is too small. Give more, or leave it out.")
    return number


def _variables(node: Node) -> dict[str, str]:
    return {name: value.text() or "" for name, value in node.fields().items()}


def _tags(value: object) -> list[str]:
    """Metadata may hold anything, so what is not text is no tag and no fault."""
    return [tag for tag in (value if isinstance(value, list) else [value]) if isinstance(tag, str) and tag]


def _leave_out(findings: Findings, file: Path, message: str) -> None:
    problem = Problem(message, display_path(file))
    findings.warnings.append(problem)
    findings.left_out.append(problem)
