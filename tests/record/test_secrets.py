"""No spelling of a secret, and no part that a cut leaves, reaches the record."""

import html
import json
import shlex
from pathlib import Path
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skilleval import backends, events, judges
from tests.support import agent_that, always, run, trial

KEY = "zq-Madeup7-Xw93-Lp04-Rt58-Vb26-Nm71"
SPELLINGS = [str, repr, json.dumps, quote, quote_plus, html.escape, shlex.quote, lambda text: json.dumps(repr(text))]


def assert_no_part_is_stored(result):
    stored = "".join(path.read_text() for path in Path(result.path).rglob("*") if path.is_file())
    assert [KEY[start : start + 6] for start in range(len(KEY) - 5) if KEY[start : start + 6] in stored] == []


@pytest.mark.slow
@settings(max_examples=20)
@given(middle=st.text("'\"\\/ &+%é\n<a1", max_size=8), start=st.sampled_from(["", "/", "https://example.invalid/"]))
def test_a_secret_is_redacted_however_it_is_quoted(middle, start):
    secret = f"{start}madeup/{middle}/value"
    reply = " ".join(spell(secret) for spell in SPELLINGS)

    stored = trial(agent_that(reply), [always], env={"SHOP_SECRET": secret}).outputs.reply

    assert "madeup" not in stored
    assert "value" not in stored
    assert stored.count("[redacted SHOP_SECRET]") == len(SPELLINGS)


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("API_HEADERS", "Authorization: Bearer madeup-token", "madeup-token"),
        ("DATABASE", "postgres://me:madeup%40word@db/x", "madeup@word"),
        ("SEARCH", "https://example.invalid/?q=1&api_key=madeup-key", "madeup-key"),
        ("CHAT_WEBHOOK_URL", "https://example.invalid/madeup", "https://example.invalid/madeup"),
        ("SIGNING_KEY", f"BEGIN\n{'madeup' * 6}\n{'other' * 8}\nEND", "madeup" * 6),
        ("API_KEY", KEY, KEY[:20]),
    ],
)
def test_the_secret_part_of_a_value_is_redacted_by_itself(name, value, said):
    assert trial(agent_that(f"It is {said}."), [always], env={name: value}).outputs.reply == f"It is [redacted {name}]."


def test_locations_and_words_that_resemble_a_secret_stay():
    env = {
        "AUTH_URL": "https://example.invalid/login",
        "KEY_FILE": "/etc/shop/key",
        "SSH_KEY": "/home/me/.ssh/id",
        "DB_PASSWORD": "test-postgres-local-password",
        "API_KEY": "sk-ant-api03-Madeup7Xw93Lp04",
    }
    reply = "https://example.invalid/login /etc/shop/key /home/me/.ssh/id test... test-postgres-local sk-ant-api03-"

    assert trial(agent_that(reply), [always], env=env).outputs.reply == reply


@pytest.mark.slow
@pytest.mark.parametrize("kept", [6, 15, len(KEY) - 1])
@pytest.mark.parametrize("cut", ["stderr", "hook", "reply", "event", "match", "error"])
def test_a_cut_through_a_secret_leaves_no_part_of_it(cut, kept):
    ends_with_cut = f"printf %s%0{600 - kept}d {KEY} 0 >&2; exit 1"
    long_text = "." * (750_000 - kept) + KEY + "." * 1000 + KEY + "." * (250_000 - kept)

    def raises(task):
        raise RuntimeError("." * (3000 - kept - len("RuntimeError: ")) + KEY + "." * 2000)

    agent = {
        "stderr": backends.Command(["sh", "-c", ends_with_cut.replace(KEY, "$API_KEY")]),
        "reply": agent_that(long_text),
        "event": agent_that(emits=[events.ToolResult(long_text)]),
        "match": agent_that(files={"a.txt": "." * (200 - kept) + KEY}),
        "error": raises,
    }.get(cut, agent_that())
    hooks = {"before_each": f"true\n{ends_with_cut}"} if cut == "hook" else {}

    result = run(agent, [judges.Regex(r"\.{9}.*", path="a.txt")], env={"API_KEY": KEY}, hooks=hooks)

    if cut == "match":
        assert result.trials[0].scores["regex"].reason.count("[redacted API_KEY]") == 1
    else:
        assert_no_part_is_stored(result)
