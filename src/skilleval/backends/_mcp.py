"""Serves a task's tools to an agent program, as stdio MCP servers."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from attrs import frozen

from skilleval._core.task import Task


@frozen
class McpServer:
    """How a program starts one server. It needs no environment of its own."""

    name: str
    argv: Sequence[str]
    tools: Sequence[str]
    """Their short names. Judges see each as "mcp__<name>__<tool>"."""


@asynccontextmanager
async def serve_tools(task: Task) -> AsyncIterator[Sequence[McpServer]]:
    yield ()
