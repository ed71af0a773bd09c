"""The system's certificates, and the docs' recipe for Bedrock and Vertex with the real LiteLLM proxy."""

import json
import os
import re
import socket
import ssl
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
import yaml

from skilleval import backends, judges, models
from skilleval.models import TransientError, _connections
from skilleval.testing import Answer, ScriptedModel
from tests.models.test_clients import HELLO, client
from tests.models.test_reasoning import PASS, WRITE
from tests.support import trial, write

pytestmark = pytest.mark.integrations

DOCS = Path(__file__).parents[2] / "docs/models.md"


@contextmanager
def cloud(model, tls=None):
    """Passes Messages requests on to `model`, at whatever path Bedrock or Vertex takes them. It also gives tokens."""
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            paths.append(self.path)
            if self.path == "/token":
                reply = httpx.Response(200, json={"access_token": "dummy", "expires_in": 3600})
            else:
                reply = httpx.post(f"{model.url}/v1/messages", json={"model": "m"} | json.loads(body), trust_env=False)
            self.send_response(reply.status_code)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(reply.content)))
            self.end_headers()
            self.wfile.write(reply.content)

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}", paths
        server.shutdown()


@pytest.mark.anyio
@pytest.mark.parametrize("platform", ["linux", "darwin"])
async def test_the_systems_certificates_are_trusted(platform, monkeypatch):
    import trustme

    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(_connections, "sys", SimpleNamespace(platform=platform))
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with ScriptedModel("Hi") as model, cloud(model, tls) as (url, _):
        with pytest.raises(TransientError, match="CERTIFICATE_VERIFY_FAILED"):
            await client("anthropic", url, max_retries=0)(HELLO)
        # This stands for the system's store, which a test must not change.
        pem = authority.cert_pem.bytes().decode()
        monkeypatch.setattr(
            ssl.SSLContext, "set_default_verify_paths", lambda self: self.load_verify_locations(cadata=pem)
        )
        monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: SimpleNamespace(cafile="system", capath=None))
        assert (await client("anthropic", url, max_retries=0)(HELLO)).text == "Hi"


def service_account(url):
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    key = rsa.generate_private_key(65537, 2048).private_bytes(*form).decode()
    names = {"type": "service_account", "project_id": "dummy", "client_email": "dummy@example.invalid"}
    return json.dumps(names | {"private_key": key, "token_uri": f"{url}/token"})


@contextmanager
def litellm(cloud_url):
    """The proxy, on the docs' config with the clouds' addresses changed."""
    config = yaml.safe_load(re.search(r'title="litellm.yaml"\n(.*?)```', DOCS.read_text(), re.DOTALL)[1])
    bedrock, vertex = (entry["litellm_params"] for entry in config["model_list"])
    bedrock |= {"api_base": cloud_url, "aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    vertex |= {"api_base": cloud_url, "vertex_credentials": service_account(cloud_url)}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    env = {"HOME": str(Path.cwd()), "PATH": os.defpath, "LITELLM_MASTER_KEY": "sk-dummy-proxy-key"}
    env |= dict.fromkeys(["LITELLM_LOCAL_MODEL_COST_MAP", "AWS_EC2_METADATA_DISABLED", "NO_GCE_CHECK"], "true")
    file = write("litellm.yaml", yaml.safe_dump(config))
    command = [os.environ["SKILLEVAL_LITELLM"], "--config", file, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen([*command, "--telemetry", "False"], env=env, stdout=sys.stderr) as proxy:
        try:
            while proxy.poll() is None:
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            proxy.kill()


@pytest.mark.skipif("SKILLEVAL_LITELLM" not in os.environ, reason="nox -s integrations installs LiteLLM")
def test_bedrock_and_vertex_work_through_litellm():
    def script(request):
        if "You grade" in request.system:
            return Answer(PASS, reasoning="Fine.")
        return "Done." if request.turn else Answer(tool_calls=[WRITE], reasoning="Plan.")

    with ScriptedModel(script, strict=True) as server, cloud(server) as (cloud_url, paths), litellm(cloud_url) as url:
        for name in ("claude-on-bedrock", "claude-on-vertex"):
            model = models.Anthropic(name, base_url=url, api_key="sk-dummy-proxy-key", max_retries=0)
            done = trial(backends.Agent(model), [judges.Rubric("Good", model=model)])
            assert done.status == "passed", done

    assert [sum(path.endswith(end) for path in paths) for end in ("/invoke", ":rawPredict")] == [3, 3], paths
