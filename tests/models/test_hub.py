"""Downloading and converting, against a loopback hub that holds a tiny model with random weights."""

import hashlib
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio
import pytest

from skilleval import UnavailableError, models
from skilleval.models import Request, Turn

pytestmark = [pytest.mark.anyio, pytest.mark.local]

COMMIT = "1" * 40
HELLO = Request([Turn("user", "Hello")], schema={"enum": ["yes"]}, max_tokens=200, temperature=0)


def tiny_model(**changes):
    import numpy as np

    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    tokens = ["<end>", *map(chr, printable), *(chr(256 + n) for n in range(256 - len(printable))), "ab"]
    square = [f"self_attn.{each}_proj" for each in "qkvo"] + [f"mlp.{each}_proj" for each in ("up", "down", "gate")]
    shapes = {
        "model.embed_tokens": [len(tokens), 64],
        "model.norm": [64],
        "model.layers.0.input_layernorm": [64],
        "model.layers.0.post_attention_layernorm": [64],
    } | {f"model.layers.0.{each}": [64, 64] for each in square}
    header, data = {}, b""
    for name, shape in shapes.items():
        values = np.random.default_rng(0).normal(0, 0.1, shape).astype("<f2").tobytes()
        offsets = [len(data), len(data) + len(values)]
        header[f"{name}.weight"] = {"dtype": "F16", "shape": shape, "data_offsets": offsets}
        data += values
    config = {
        "model_type": "llama",
        "vocab_size": len(tokens),
        "bos_token_id": 0,
        "eos_token_id": 0,
        "hidden_size": 64,
        "intermediate_size": 64,
        "num_attention_heads": 1,
        "num_hidden_layers": 1,
        "max_position_embeddings": 8192,
        "rms_norm_eps": 1e-5,
    }
    tokenizer = {
        "pre_tokenizer": {"pretokenizers": [{"type": "Digits"}, {"type": "ByteLevel"}]},
        "model": {"vocab": {token: n for n, token in enumerate(tokens)}, "merges": [["a", "b"]]},
        "added_tokens": [{"id": 0, "content": "<end>", "special": True}],
    }
    template = "{% for each in messages %}{{ each.role }}: {{ each.content }}<end>{% endfor %}"
    head = json.dumps(header).encode()
    return {
        "config.json": json.dumps(config | changes).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "tokenizer_config.json": json.dumps({"chat_template": template}).encode(),
        "model.safetensors": len(head).to_bytes(8, "little") + head + data,
    }


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        hub.asked.append(f"{self.command} {path.rpartition('/')[2]}")
        listing = [{"type": "file", "path": name, "size": len(data), "oid": "0"} for name, data in hub.files.items()]
        body = {
            "/api/models/acme/tiny": json.dumps({"id": "acme/tiny", "sha": COMMIT}).encode(),
            "/api/models/acme/tiny/tree/main": json.dumps(listing).encode(),
            **{f"/acme/tiny/resolve/{COMMIT}/{name}": data for name, data in hub.files.items()},
        }.get(path, b"")
        self.send_response(200 if body else 404)
        self.send_header("content-length", str(len(body)))
        self.send_header("etag", hashlib.sha256(body).hexdigest())
        self.send_header("x-repo-commit", COMMIT)
        self.end_headers()
        if self.command == "GET":
            with suppress(ConnectionError):
                self.wfile.write(body[:100])
                if path.endswith(".safetensors"):
                    hub.may_finish.wait()
                self.wfile.write(body[100:])

    do_HEAD = do_GET

    def log_message(self, *args):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.asked, server.may_finish = tiny_model(), [], threading.Event()
        server.may_finish.set()
        for name in ("HF_HUB_CACHE", "HF_ASSETS_CACHE", "HF_TOKEN", "HF_TOKEN_PATH", "HF_HUB_OFFLINE"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.may_finish.set()
        server.shutdown()


async def test_two_processes_download_once_and_later_ones_need_no_hub(hub, capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    async with anyio.create_task_group() as group:
        group.start_soon(models.Local("acme/tiny"), HELLO)
        group.start_soon(models.Local("acme/tiny"), HELLO)
    assert hub.asked.count("GET model.safetensors") == 1
    said = capsys.readouterr().err
    assert said.index("downloading acme/tiny (0 MB)") < said.index("100%") < said.index("converting")

    hub.asked.clear()
    assert json.loads((await models.Local("acme/tiny")(HELLO)).text) == "yes"
    assert (hub.asked, capsys.readouterr().err) == ([], "")


async def test_an_interrupted_download_leaves_no_model_and_the_next_one_works(hub, tmp_path):
    hub.may_finish.clear()
    model = models.Local("acme/tiny")
    async with anyio.create_task_group() as group:
        group.start_soon(model, HELLO)
        while "GET model.safetensors" not in hub.asked:
            await anyio.sleep(0.01)
        group.cancel_scope.cancel()
    assert list(tmp_path.rglob("*.gguf")) == []
    hub.may_finish.set()
    assert json.loads((await model(HELLO)).text) == "yes"

    (converted,) = tmp_path.rglob("*.gguf")
    hub.files = {"builds/q8.gguf": converted.read_bytes()}
    for source in (converted, "acme/tiny/builds/q8.gguf"):
        assert json.loads((await models.Local(source)(HELLO)).text) == "yes"


async def test_a_model_that_cannot_be_converted_is_refused_before_its_weights_are_fetched(hub):
    hub.files = tiny_model(model_type="qwen3")
    with pytest.raises(UnavailableError, match="lacks the Llama architecture"):
        await models.Local("acme/tiny")(HELLO)
    assert "GET model.safetensors" not in hub.asked


@pytest.mark.parametrize(
    ("name", "advice"),
    [("acme/absent", "Check the name"), ("acme/tiny", "acme/tiny/q4.gguf"), ("acme/tiny/q5.gguf", "q4.gguf")],
)
async def test_a_wrong_name_gets_advice(hub, name, advice):
    hub.files = {"q4.gguf": b"GGUF"}
    with pytest.raises(UnavailableError, match=advice):
        await models.Local(name)(HELLO)
