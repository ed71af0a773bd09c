"""A small agent that speaks the Agent Client Protocol. It uses only the standard library, so it starts quickly.

With MODEL_URL it works with a model. Otherwise it plays the steps in PLAY. OFFER changes what it says of itself.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

OFFER = json.loads(os.environ.get("OFFER", "{}"))
CHOICES = {"model": ["small", "large"], "thought_level": ["low", "high"]}
chosen = {name: values[0] for name, values in CHOICES.items()}
session, servers, prompts = {}, {}, []


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, /, **fields):
    send(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": kind, **fields}})


def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})


def ask(method, **params):
    send(id="question", method=method, params={"sessionId": "s", **params})
    return json.loads(sys.stdin.readline())


def is_allowed(call):
    kinds = ("allow_always", "allow_once", "reject_always", "reject_once")
    options = [{"optionId": kind, "name": kind, "kind": kind} for kind in kinds]
    answer = ask("session/request_permission", toolCall=call, options=options)["result"]["outcome"]["optionId"]
    return {"allow_once": True, "reject_once": False}[answer]


def mcp(server, method, **params):
    print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=server.stdin, flush=True)
    return json.loads(server.stdout.readline())["result"]


def run_tool(name, input):
    """Its output, and whether it failed, and any more fields for the report."""
    if name == "Bash":
        done = subprocess.run(input["command"], shell=True, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        return done.stdout, False, {"rawOutput": {"exit_code": done.returncode}}
    if name == "Skill":
        return Path(".agents/skills", input["skill"], "SKILL.md").read_text(), False, {}
    if name.startswith("mcp__"):
        _, server, tool = name.split("__")
        result = mcp(servers[server], "tools/call", name=tool, arguments=input)
        return result["content"][0]["text"], result["isError"], {}
    return "", False, {}


def use(name, input, asks=True, report=None):
    kind = {"Bash": "execute", "Write": "edit", "Read": "read"}.get(name, "other")
    call = {"toolCallId": os.urandom(4).hex(), "title": "Working", "kind": kind}
    call |= {"name": name, "rawInput": input} if report is None else report
    update("tool_call", **call)
    output, failed, more = "Not allowed.", True, {}
    if not asks or is_allowed({"toolCallId": call["toolCallId"]}):
        update("tool_call_update", toolCallId=call["toolCallId"], status="in_progress")
        output, failed, more = run_tool(name, input)
    content = [{"type": "content", "content": {"type": "text", "text": output}}]
    status = "failed" if failed else "completed"
    update("tool_call_update", toolCallId=call["toolCallId"], status=status, content=content, **more)
    return output


def work(prompt):
    from urllib.error import HTTPError
    from urllib.request import ProxyHandler, Request, build_opener

    skills = [path.name for root in (Path.home(), Path()) for path in root.glob(".agents/skills/*")]
    system = f"Skills: {skills} {session.get('systemPrompt')}"
    mocks = [f"mcp__{name}__{tool['name']}" for name in servers for tool in mcp(servers[name], "tools/list")["tools"]]
    tools = [{"name": name, "input_schema": {"type": "object"}} for name in ("Bash", "Skill", *mocks)]
    messages, counts = [{"role": "user", "content": prompt}], [0, 0, 0]
    while True:
        body = {"model": "small", "max_tokens": 99, "system": system, "tools": tools, "messages": messages}
        request = Request(f"{os.environ['MODEL_URL']}/v1/messages", json.dumps(body).encode())
        try:
            answer = json.load(build_opener(ProxyHandler({})).open(request))
        except HTTPError as error:
            return {"error": {"code": -32603, "message": "Internal error", "data": {"status": error.code}}}
        names = ("input_tokens", "output_tokens", "cache_read_input_tokens")
        counts = [count + answer["usage"][name] for count, name in zip(counts, names, strict=True)]
        results = []
        for block in answer["content"]:
            if block["type"] == "text":
                say(block["text"])
            else:
                output = use(block["name"], block["input"])
                results.append({"type": "tool_result", "tool_use_id": block["id"], "content": output})
        if not results:
            usage = dict(zip(("inputTokens", "outputTokens", "cachedReadTokens"), counts, strict=True))
            return {"result": {"stopReason": "end_turn", "usage": {**usage, "totalTokens": sum(counts)}}}
        messages += [{"role": "assistant", "content": answer["content"]}, {"role": "user", "content": results}]


def play():
    for action, *arguments in json.loads(os.environ["PLAY"]):
        if action == "answer":
            return arguments[0]
        {
            "say": say,
            "use": use,
            "update": lambda kind, fields: update(kind, **fields),
            "print": lambda line: print(line, flush=True),
            "ask": lambda method: say(json.dumps(ask(method))),
            "tell": lambda: say(json.dumps({"prompts": prompts, "chosen": chosen, "session": session})),
            "exit": sys.exit,
            "hang": lambda: time.sleep(600),
        }[action](*arguments)
    return {"result": {"stopReason": "end_turn"}}


def config_options():
    return [
        {"id": name, "name": name, "category": name, "type": "select", "currentValue": chosen[name]}
        | {"options": [{"value": value, "name": value} for value in values]}
        for name, values in CHOICES.items()
    ]


def answer(method, params):
    if method in OFFER:
        return OFFER[method]
    if method == "initialize":
        info = {"name": "small", "version": "1.0"}
        abilities = {"sessionCapabilities": {"systemPrompt": {}}}
        hello = {"protocolVersion": 1, "agentInfo": info, "agentCapabilities": abilities}
        return {"result": {**hello, "authMethods": [{"id": "key", "name": "A key"}]}}
    if method == "authenticate":
        os.environ.pop("NEEDS_LOGIN")
        return {"result": None}
    if method == "session/new":
        if "NEEDS_LOGIN" in os.environ and not (Path.home() / ".small/login.json").exists():
            return {"error": {"code": -32000, "message": "Authentication required"}}
        session.update(params)
        for server in params["mcpServers"]:
            argv = [server["command"], *server["args"]]
            servers[server["name"]] = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            mcp(servers[server["name"]], "initialize")
        return {"result": {"sessionId": "s", "configOptions": config_options()}}
    if method == "session/set_config_option":
        chosen[params["configId"]] = params["value"]
        return {"result": {"configOptions": config_options()}}
    prompts.append(params["prompt"][0]["text"])
    return work(prompts[-1]) if "MODEL_URL" in os.environ else play()


if __name__ == "__main__":
    while line := sys.stdin.readline():
        request = json.loads(line)
        send(id=request["id"], **answer(request["method"], request["params"]))
