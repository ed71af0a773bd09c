"""Builders for tests of backends.ACP on the small agent."""

import json
import sys
from pathlib import Path

from skilleval import backends

SCRIPT = Path(__file__).with_name("small_acp_agent.py")
DONE = ["say", "Done."]


def agent(*steps, offer=None, env=None, script=SCRIPT, **options):
    env = {"PLAY": json.dumps(steps), "OFFER": json.dumps(offer or {}), **(env or {})}
    return backends.ACP([sys.executable, "-IS", script], env=env, **options)


def bash(command, asks=True):
    return ["use", "Bash", {"command": command}, asks]


def ends(reason="end_turn", **more):
    return ["answer", {"result": {"stopReason": reason, **more}}]


def fails(code, message, **more):
    return ["answer", {"error": {"code": code, "message": message, **more}}]


def chunk(text, kind="agent_message_chunk", **more):
    return ["update", kind, {"content": {"type": "text", "text": text}, **more}]
