import json
import pickle
import subprocess
import sys
from pathlib import Path

import anyio
import psutil
import pytest

from skilleval import ConfigError, SkillEvalError, UnavailableError, models
from skilleval.models import Image, Request, Turn

pytestmark = pytest.mark.anyio

CAPITAL = Request([Turn("user", "What is the capital of France?")], system="Be brief.", temperature=0)


def servers(parent=None):
    return [each for each in psutil.Process(parent).children() if "_llama.serve" in " ".join(each.cmdline())]


@pytest.mark.parametrize("model", ["missing.gguf", "models/missing.gguf", "../up", Path("a/b"), "", None])
def test_a_name_that_is_neither_a_file_nor_a_hub_model_is_refused(model):
    with pytest.raises(ConfigError, match="GGUF file"):
        models.Local(model)


async def test_a_missing_extra_gives_the_install_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(UnavailableError, match=r"pip install .*\[local\]"):
        await models.Local()(CAPITAL)


async def test_images_are_refused():
    with pytest.raises(SkillEvalError, match="cannot see images"):
        await models.Local()(Request([Turn("user", images=[Image(b"", "image/png")])]))


@pytest.mark.local
@pytest.mark.parametrize("content", [b"not a model", b"GGUF but cut short"])
async def test_a_broken_file_is_unavailable(tmp_path, content):
    (tmp_path / "bad.gguf").write_bytes(content)
    with pytest.raises(UnavailableError, match=r"cannot load the local model .*bad\.gguf"):
        await models.Local("bad.gguf")(CAPITAL)
    assert servers() == []


@pytest.mark.local
async def test_overlapping_entries_from_two_loops_share_one_quiet_loopback_server(capfd):
    async with models.Local() as model:
        capfd.readouterr()
        (server,) = servers()
        assert {each.laddr.ip for each in server.net_connections() if each.status == "LISTEN"} == {"127.0.0.1"}
        reply = await anyio.to_thread.run_sync(anyio.run, model, CAPITAL)
        assert servers() == [server]
        copy = pickle.loads(pickle.dumps(model))
    assert ("Paris" in reply.text, reply.stop, reply.usage.cost_usd) == (True, "end", 0)
    assert "Paris" in (await copy(CAPITAL)).text
    assert servers() == []
    assert capfd.readouterr() == ("", "")


@pytest.mark.local
@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_the_openai_client_against_llama_cpp(api):
    async with models.Local(context=512) as local:
        own = await local._server.ready()
        model = models.OpenAI("any", base_url=own.base_url, api_key=own.api_key, api=api)
        reply = await model(CAPITAL)
        assert "Paris" in reply.text
        assert reply.usage.total_tokens > reply.usage.output_tokens > 0
        with pytest.raises(UnavailableError, match="401"):
            await models.OpenAI("any", base_url=own.base_url, api_key="dummy", api=api)(CAPITAL)
        with pytest.raises(SkillEvalError, match="context size"):
            await model(Request([Turn("user", "word " * 600)]))
        if api == "chat":
            assert (await model(Request(CAPITAL.turns, max_tokens=2, temperature=0))).stop == "length"
            schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
            shaped = await model(Request(CAPITAL.turns, schema=schema, temperature=0))
            assert isinstance(json.loads(shaped.text)["ok"], bool)


@pytest.mark.local
async def test_a_crashed_server_is_replaced():
    async with models.Local() as model:
        (server,) = servers()
        server.kill()
        while server.is_running():
            await anyio.sleep(0.01)
        assert "Paris" in (await model(CAPITAL)).text
    assert servers() == []


@pytest.mark.local
def test_the_server_does_not_outlive_a_killed_parent():
    code = "import anyio; from skilleval import models;anyio.run(models.Local().__aenter__); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        (server,) = servers(parent.pid)
        parent.kill()
    _, alive = psutil.wait_procs([server], timeout=5)
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
