"""Tools for testing evals without a real model."""

from skilleval.testing._conformance import check_backend, check_backend_sync
from skilleval.testing._context import context
from skilleval.testing._script import Answer, Fault, ModelRequest
from skilleval.testing._server import ScriptedModel

__all__ = ["Answer", "Fault", "ModelRequest", "ScriptedModel", "check_backend", "check_backend_sync", "context"]
