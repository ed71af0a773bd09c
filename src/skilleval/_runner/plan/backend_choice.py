"""From what the user gave, or left out, to a backend."""

from __future__ import annotations

from skilleval._core.errors import UnavailableError
from skilleval._io.progress import announce
from skilleval.backends._base import AnyBackend, Backend, as_backend
from skilleval.backends._registry import backend_named, installed_program


def to_backend(backend: AnyBackend | str) -> Backend:
    return backend_named(backend) if isinstance(backend, str) else as_backend(backend)


def installed_backend() -> Backend:
    backend = installed_program()
    if backend is None:
        raise UnavailableError(
            "No backend was given, and no agent program is installed. Pass one as Runner(backend=...):\n"
            "backends.ClaudeCode(), after: npm install -g @anthropic-ai/claude-code\n"
            "backends.Codex(), backends.OpenCode() or backends.Gemini(), after installing that program\n"
            'backends.Agent("<model>"), which needs only an API key\n'
            'backends.Local(), a small model that needs no key, after: pip install ".[local]"\n'
            "backends.Command([...]) for any program, or any function of a Task"
        )
    announce(f"no backend was given, so this runs on the installed {backend.name}, which spends money.")
    return backend
