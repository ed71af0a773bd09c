"""What Contains and Regex look through, and what a pattern means."""

import random
import re
import threading

import anyio
import pytest

import skilleval as se
from skilleval.events import Message, ToolCall
from skilleval.judges import Contains, Golden, Regex, ToolCalled, ToolOrder
from tests.support import score, write

pytestmark = pytest.mark.slow

TALK = [Message("Steep for 3 min."), ToolCall("Write"), Message("A helper's aside", parent="1"), Message("All done.")]
ENDLESS, BAIT = "(a|aa)+$", "a" * 100 + "!"


@pytest.mark.parametrize("kind", [Contains, Regex])
def test_earlier_messages_are_searched_on_request_and_a_failure_points_to_them(kind):
    def result(*given, **options):
        return score(kind(*given, **options), "All done.", emits=TALK)

    assert result("3 min").value is False and "earlier message" in result("3 min").reason
    assert "earlier message" not in result("4 min").reason
    assert result("3 min", all_messages=True).value is True
    assert result("3 min", all_messages=True, absent=True).value is False
    assert result("aside", all_messages=True).value is False
    with pytest.raises(se.ConfigError, match="all_messages"):
        kind("3 min", path="a.txt", all_messages=True)


def test_the_last_message_counts_once():
    assert score(Regex("done", times=1, target="reply", all_messages=True), "All done.", emits=TALK).value is True


def test_the_option_is_saved_and_loaded():
    dataset = se.Dataset(
        [se.Case("a", "Brew", judges=[Contains("a", all_messages=True), Regex("a", all_messages=True)])]
    )

    assert se.Dataset.load(dataset.save("cases.yaml")) == dataset


def test_one_stray_byte_does_not_garble_utf8():
    files = {"menu.txt": "Thé 煎茶 ".encode() + b"\x93hot\x94"}

    assert score(Contains("Thé 煎茶 “hot”"), files=files).value is True
    assert score(Golden(write("menu.txt", "Thé 煎茶 “hot”")), files=files).value is True


@pytest.mark.parametrize(
    "judge",
    [
        Regex(ENDLESS, timeout=0.2),
        Regex(ENDLESS, times=1, timeout=0.2),
        ToolCalled("Bash", input_pattern=ENDLESS, timeout=0.2),
        ToolOrder("Bash", input_patterns=[ENDLESS], timeout=0.2),
    ],
)
def test_a_pattern_that_never_ends_obeys_the_timeout(judge):
    assert "ran out of time" in score(judge, BAIT, emits=[ToolCall("Bash", {"command": BAIT})]).error


@pytest.mark.anyio
async def test_a_cancel_ends_the_search():
    started, ended = threading.Event(), threading.Event()

    def judge(ctx):
        started.set()
        try:
            return Regex(ENDLESS)(ctx)
        finally:
            ended.set()

    config = se.Config(dataset=[se.Case("a", "Brew")], judges=[judge])
    async with anyio.create_task_group() as group:
        group.start_soon(se.Runner(config, backend=lambda task: BAIT).run)
        await anyio.to_thread.run_sync(started.wait, 60)
        group.cancel_scope.cancel()

    assert await anyio.to_thread.run_sync(ended.wait, 60)


PIECES = r"""
    a i I ß é . \w \W \s \S \d \D \b \B ^ $ \A \Z {e} a{e<=1} {d} [[:alpha:]] [^\W\d] [\S\n] [^a] [h-j] a{,2}
    (a|é)\1 (?P<n>a)?(?(n)i|é) (?=a) (?!\w) (?<=a) (?<!\s) (?>a*) a*+ \w+? \w* (?a:\w) (?i:I) (?-i:a) (|a)+ |
"""


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_pattern_means_what_it_does_in_re(tmp_path):
    chance, compared = random.Random(0), 0
    letters = [*"aaAiIıİéß²_1٣ \n\x1c]:", "e\u0301", "{e}", "{d}", "ss"]
    texts = ["", *("".join(chance.choices(letters, k=12)) for _ in range(15))]
    contexts = [se.Context(se.Case("a", "Brew"), se.Collector().collect(tmp_path, reply=text)) for text in texts]
    for _ in range(400):
        pattern = chance.choice(["", "", "(?i)", "(?m)", "(?s)", "(?a)", "(?x) "])
        pattern += "".join(chance.choices(PIECES.split(), k=chance.randint(1, 3)))
        try:
            expected = re.compile(pattern)
        except re.error:
            continue
        for text, ctx in zip(texts, contexts, strict=True):
            compared += 1
            times = len(list(expected.finditer(text)))
            assert Regex(pattern, target="reply", times=times)(ctx).value is True, (pattern, text)
    assert compared > 5000
