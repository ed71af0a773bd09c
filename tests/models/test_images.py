"""Images are scaled to a provider's limits, or else named as unseen."""

import base64
import io
import random
import sys

import pytest
from PIL import Image as Pillow

from skilleval import backends, judges
from skilleval._core.events import ToolCall
from skilleval._io.pictures import dimensions
from skilleval.models import Image, Request, Turn
from skilleval.models._images import ImageLimits, with_fitting_images
from skilleval.testing import Fault, ScriptedModel
from tests.models.test_clients import client
from tests.models.test_reasoning import PASS
from tests.support import always, score, trial, write


def picture(size, kind="png", mode="RGB", **options):
    Pillow.new(mode, size).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def sizes_sent(request):
    blocks = [block for message in request.body["messages"] for block in message["content"]]
    return [dimensions(base64.b64decode(block["source"]["data"])) for block in blocks if block["type"] == "image"]


TALL, SMALL = picture((90, 9000)), picture((20, 10))
FILES = {"output/tall.png": TALL, "output/small.png": SMALL}


@pytest.mark.parametrize(
    ("kind", "options"),
    [("png", {}), ("gif", {}), ("jpeg", {}), ("webp", {}), ("webp", {"lossless": True}), ("webp", {"mode": "RGBA"})],
)
def test_a_header_gives_the_size(kind, options):
    assert dimensions(picture((300, 70), kind, **options)) == (300, 70)


def test_a_judge_sees_a_tall_image_scaled():
    with ScriptedModel(PASS, strict=True) as server:
        found = score(judges.Rubric("Good", model=client("anthropic", server.url)), files=FILES)

    assert (found.value, found.unseen) == (True, ())
    assert sorted(sizes_sent(*server.requests)) == [(20, 10), (80, 8000)]


def test_without_pillow_only_the_oversize_image_is_unseen(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)
    with ScriptedModel(PASS, strict=True) as server:
        found = score(judges.Rubric("Good", model=client("anthropic", server.url)), files=FILES)

    (unseen,) = found.unseen
    assert "tall.png" in unseen
    assert "skilleval[documents]" in unseen
    assert sizes_sent(*server.requests) == [(20, 10)]


def test_without_pillow_the_agent_is_told_of_a_picture_that_it_cannot_see(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)
    tall = write("tall.png", TALL).absolute()
    script = [ToolCall("Bash", {"command": f"cp {tall} ."}), ToolCall("Read", {"file_path": "tall.png"}), "Done."]
    with ScriptedModel(script, strict=True) as server:
        done = trial(backends.Agent(client("anthropic", server.url), shell=True), [always])

    assert "too large to send" in server.requests[-1].text
    assert any("did not see a picture" in note for note in done.notes)


@pytest.mark.anyio
async def test_many_images_are_smaller():
    with ScriptedModel("Seen.", strict=True) as server:
        images = [Image(picture((2500, 50)), "image/png")] * 21
        await client("anthropic", server.url)(Request([Turn("user", images=images)]))

    assert sizes_sent(*server.requests) == [(2000, 40)] * 21


def test_images_share_the_bytes_of_a_request():
    Pillow.frombytes("RGB", (200, 200), random.Random(0).randbytes(120_000)).save(file := io.BytesIO(), "png")
    images = [Image(SMALL, "image/png"), *[Image(file.getvalue(), "image/png")] * 3]

    (turn,) = with_fitting_images(Request([Turn("user", images=images)]), ImageLimits(total_bytes=60_000)).turns

    assert (len(turn.images), turn.images[0]) == (4, images[0])
    assert sum(len(image.data) for image in turn.images) <= 60_000


def test_a_text_only_model_at_openrouter_still_judges():
    def script(request):
        has_image = "image_url" in str(request.body)
        return Fault(404, "No endpoints found that support image input") if has_image else PASS

    with ScriptedModel(script) as server:
        found = score(judges.Rubric("Good", model=client("chat", server.url)), files={"output/small.png": SMALL})

    assert (found.value, "does not take images" in found.unseen[0]) == (True, True)
