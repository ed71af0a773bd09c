"""The project's checks. `nox` runs the quick ones; `nox -l` lists them all."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import nox

nox.options.sessions = ["lint", "tests"]
nox.options.error_on_missing_interpreters = True
nox.options.default_venv_backend = "uv|virtualenv"

ONLY_PYTHON = "not (agents or browser or cluster or containers or integrations or local or office)"
AGENT_PROGRAMS = [
    "@anthropic-ai/claude-code@2.1.358",
    "@openai/codex@0.177.3",
    "opencode-ai@1.19.5",
    "@google/gemini-cli@0.72.0",
]
MYPY = "mypy==2.5.0"
RUFF = "ruff==0.17.8"
LINTERS = [RUFF, MYPY, "import-linter==2.18"]
STUBS = [
    "types-jsonschema",
    "types-lxml",
    "types-openpyxl",
    "types-psutil",
    "types-regex",
    "types-tqdm",
    "pandas-stubs",
]
SDKS = ["anthropic==2.25.0", "openai==3.76.1"]
AGENT_LIBRARIES = ["claude-agent-sdk==0.2.205", "pydantic-ai-slim==2.82.0"]
EVALHUB_SERVER = "eval-hub-server==1.0.2"
LITELLM = "litellm[proxy]==1.108.22"
SITE_BUILDERS = ["mkdocs==1.6.1", "mkdocs-material==9.8.3", "mkdocstrings-python==2.0.12"]
PEERS = ["inspect-ai==0.3.298", "pydantic-evals==2.82.0"]


def without_network(*command: str) -> list[str]:
    """The command in a network namespace that has only loopback, where Linux lets us make one."""
    unshare = ["unshare", "--net"] if os.name == "posix" and os.geteuid() == 0 else ["unshare", "--net", "-r"]
    probe = [*unshare, "ip", "link", "set", "lo", "up"]
    if shutil.which("unshare") and subprocess.run(probe, capture_output=True, check=False).returncode == 0:
        return [*unshare, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *command]
    if os.environ.get("CI"):
        raise RuntimeError("CI needs unshare and ip, and the right to make a network namespace.")
    return list(command)


@nox.session
def lint(session: nox.Session) -> None:
    """Style, types and layers."""
    session.install("-e", ".[documents,evalhub,local,mlflow,pandas,ray,test]", *LINTERS, *STUBS)
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports")


@nox.session(python=["3.11", "3.15"])
def tests(session: nox.Session) -> None:
    """The tests that need nothing but Python."""
    session.install("-e", ".[test]")
    session.run("pytest", "-q", "-n", "auto", "-m", ONLY_PYTHON, *session.posargs)


@nox.session
def slow(session: nox.Session) -> None:
    """Those of them that plain `pytest` leaves out, since they make many runs or take seconds."""
    session.install("-e", ".[test]")
    session.run("pytest", "-q", "-n", "auto", "-m", f"slow and {ONLY_PYTHON}", *session.posargs)


@nox.session(python="3.11", venv_backend="uv")
def oldest(session: nox.Session) -> None:
    """The tests that need nothing but Python, on the lowest versions that pyproject.toml allows. Needs uv."""
    session.install("--resolution", "lowest-direct", "-e", ".[test]")
    session.run("pytest", "-q", "-n", "auto", "-m", ONLY_PYTHON, *session.posargs)


def install_agent_programs(session: nox.Session) -> dict[str, str]:
    """Installs the programs into a folder that sessions share, and gives the variable that tells the tests of it."""
    prefix = Path(session.cache_dir, "agents").absolute()
    session.run("npm", "install", "--no-fund", "--no-audit", "--prefix", str(prefix), *AGENT_PROGRAMS, external=True)
    return {"SKILLEVAL_AGENTS_BIN": str(prefix / "node_modules/.bin")}


@nox.session
def agents(session: nox.Session) -> None:
    """The real agent programs, at pinned versions, on a scripted model. Needs npm and bubblewrap."""
    session.install("-e", ".[test]")
    command = without_network("pytest", "-q", "-n", "2", "-m", "agents", *session.posargs)
    session.run(*command, env=install_agent_programs(session), external=True)


@nox.session
def containers(session: nox.Session) -> None:
    """Real Podman, on images that the tests make. Needs root, podman, runc, busybox-static, ripgrep and npm."""
    session.install("-e", ".[test]")
    command = without_network("pytest", "-q", "-n", "2", "-m", "containers", *session.posargs)
    session.run(*command, env=install_agent_programs(session), external=True)


@nox.session
def local(session: nox.Session) -> None:
    """The real local model and the quickstart. Downloads the model once."""
    session.install("-e", ".[local,test]")
    session.run("pytest", "-q", "-m", "local", *session.posargs)


@nox.session
def browser(session: nox.Session) -> None:
    """The report in a real browser, and in JupyterLab. Needs chromium on PATH."""
    session.install("-e", ".[test]", "playwright", "jupyterlab")
    session.run(*without_network("pytest", "-q", "-n", "2", "-m", "browser", *session.posargs), external=True)


@nox.session
def office(session: nox.Session) -> None:
    """Calculating and drawing office files. Needs LibreOffice's Writer, Calc and Impress."""
    session.install("-e", ".[test]")
    command = without_network("pytest", "-q", "-n", "2", "-m", "office and not agents", *session.posargs)
    session.run(*command, external=True)


@nox.session
def integrations(session: nox.Session) -> None:
    """MLflow, pandas, Jupyter, JUnit, the providers' SDKs, LiteLLM, S3 and the workflow. Needs actionlint and weed."""
    session.install(
        "-e",
        ".[evalhub,mlflow,pandas,remote,test]",
        EVALHUB_SERVER,
        "fastapi",
        "ipykernel",
        "junitparser",
        "nbclient",
        "s3fs",
        "sniffio",
        "truststore",
        "trustme",
        "uvicorn",
        *SDKS,
        *AGENT_LIBRARIES,
        MYPY,
    )
    # LiteLLM pins other versions of the SDKs, so it gets an environment of its own.
    session.install("uv")
    proxy = Path(session.create_tmp(), "litellm").absolute()
    session.run("uv", "venv", "-q", "--clear", "--python", str(Path(session.bin, "python")), str(proxy))
    session.run("uv", "pip", "install", "-q", "--python", str(proxy), LITELLM, "google-auth")
    command = without_network("pytest", "-q", "-n", "2", "-m", "integrations", *session.posargs)
    session.run(*command, env={"SKILLEVAL_LITELLM": str(proxy / "bin/litellm")}, external=True)


@nox.session
def cluster(session: nox.Session) -> None:
    """A real Ray cluster, which runs only where there is no network but loopback."""
    session.install("-e", ".[ray,test]")
    session.run(*without_network("pytest", "-q", "-m", "cluster", *session.posargs), external=True)


@nox.session
def docs(session: nox.Session) -> None:
    """Builds the manual as a site, in dist/site. A broken link or a page outside the contents fails it."""
    # The reference needs ruff to lay out long signatures.
    session.install("-e", ".", *SITE_BUILDERS, RUFF)
    session.run("mkdocs", "build", "-f", "docs/site/mkdocs.yml", env={"NO_MKDOCS_2_WARNING": "1"})


@nox.session
def wheel(session: nox.Session) -> None:
    """Installs the built wheel alone, and does the main job with it outside the checkout."""
    session.install(".")
    script = Path("tests/installed.py").absolute()
    with tempfile.TemporaryDirectory() as elsewhere, session.chdir(elsewhere):
        session.run("python", "-I", str(script))


@nox.session
def bench(session: nox.Session) -> None:
    """The figures of docs/performance.md. Linux only; leave the machine idle."""
    session.install(".", *PEERS)
    session.run("python", "tests/benchmarks/reuse.py")
    session.run("python", "tests/benchmarks/live.py")
    session.run("python", "tests/benchmarks/table.py", *session.posargs, env={"PYTHONDONTWRITEBYTECODE": None})
