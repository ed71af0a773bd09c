"""Finding backends, sharing logins and refusing settings, with a stand-in for each program."""

import json
import sys
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import skilleval as se
from skilleval import backends
from skilleval.backends._programs.codex.backend import _toml
from skilleval.backends._programs.login import parse_settings, share_login
from skilleval.backends._registry import backend_named, installed_program
from skilleval.backends._task import Settings
from tests.support import always, trial, write

JSON = st.recursive(
    st.text() | st.booleans() | st.integers(-99, 99),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


def stand_in(name, code="pass"):
    """Runs `code`, and leaves its environment in seen.json."""
    lines = [f"#!{sys.executable} -IS", "import json, os, sys", "if '--version' in sys.argv: sys.exit(print('1.2.3'))"]
    lines += ["json.dump(dict(os.environ), open('seen.json', 'w'))", code]
    path = write(f"bin/{name}", "\n".join(lines).encode()).absolute()
    path.chmod(0o755)
    return path


def environment_of(kind, *model, **env):
    done = trial(kind(*model, executable=stand_in("agent"), env=env), [always])
    return json.loads(done.outputs.files["seen.json"])


def test_the_first_program_on_the_path_is_chosen(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    chosen = [installed_program()]
    for name in ("gemini", "opencode", "codex", "claude"):
        stand_in(name)
        chosen.append(installed_program().name)

    assert chosen == [None, "Gemini", "OpenCode", "Codex", "ClaudeCode"]


@pytest.fixture
def package(tmp_path, monkeypatch):
    write("site/teabot.py", "def make(greeting='Hi'):\n    return lambda task: greeting\n")
    write("site/teabot-1.dist-info/METADATA", "Name: teabot\nVersion: 1\n")
    entries = "[skilleval.backends]\nteabot = teabot:make\ncodex = teabot:make\nbroken = teabot:gone\n"
    write("site/teabot-1.dist-info/entry_points.txt", entries)
    monkeypatch.syspath_prepend(tmp_path / "site")


def test_backends_are_found_by_name(package):
    assert trial("teabot", [always]).outputs.reply == "Hi"
    assert trial(backend_named("teabot", greeting="Yo"), [always]).outputs.reply == "Yo"
    assert repr(backend_named("codex", model="m")) == "Codex(model='m')"


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("open-code", {}, 'Did you mean "opencode"'),
        ("teabott", {}, 'Did you mean "teabot"'),
        ("gemini", {"modle": "m"}, 'Did you mean "model"'),
        ("broken", {}, "teabot:gone.* cannot be loaded"),
    ],
)
def test_a_wrong_name_or_option_says_its_fix(package, name, options, message):
    with pytest.raises(se.SkillEvalError, match=message):
        backend_named(name, **options)


@pytest.mark.parametrize(
    ("kind", "config", "message"),
    [
        (backends.Codex, {"deny": ["Bash(rm *)"]}, "cannot keep the deny rule"),
        (backends.Codex, {"deny": ["Edit"]}, "cannot keep the deny rule"),
        (backends.Codex, {"allow": ["Read"]}, "allow"),
        (backends.Codex, {"max_turns": 3}, "max_turns"),
        (backends.Codex, {"effort": "hihg"}, 'Did you mean "high"'),
        (backends.OpenCode, {"deny": ["Read(secrets/**)"]}, "cannot keep the deny rule"),
        (backends.OpenCode, {"deny": ["Write"]}, 'Deny "Edit"'),
        (backends.OpenCode, {"model": "haiku"}, "provider/model"),
        (backends.Gemini, {"deny": ["Bash(* --force)"]}, "cannot keep the deny rule"),
        (backends.Gemini, {"deny": ["Bsah"]}, 'Did you mean "Bash"'),
        (backends.Gemini, {"allow": ["Edit(out/**)"]}, "cannot keep the allow rule"),
    ],
)
def test_what_cannot_be_honoured_is_refused_before_the_run(kind, config, message, home):
    backend = kind(executable=stand_in("agent"), env={"CODEX_API_KEY": "k", "GEMINI_API_KEY": "k"})

    with pytest.raises(se.ConfigError, match=message):
        trial(backend, [always], **config)


def test_a_denied_mock_tool_is_not_served(home):
    program = stand_in(
        "codex", "open('config.toml', 'w').write(open(os.environ['CODEX_HOME'] + '/config.toml').read())"
    )
    backend = backends.Codex(executable=program, env={"CODEX_API_KEY": "k"})
    tools = [se.Tool(f"mcp__{server}__order", result="") for server in ("shop", "shop2", "bank")]

    done = trial(backend, [always], tools=tools, deny=["mcp__shop", "mcp__bank__order"])

    assert list(tomllib.loads(done.outputs.files["config.toml"])["mcp_servers"]) == ["shop2"]
    assert list(backend.problems(Settings(deny=["mcp__shop", "WebFetch"]))) == []


@pytest.mark.parametrize("kind", [backends.Codex, backends.Gemini])
def test_no_login_is_found_out_before_the_run(kind, home):
    with pytest.raises(se.UnavailableError, match="API_KEY"):
        trial(kind(executable=stand_in("agent")), [always])


@pytest.mark.parametrize(
    ("kind", "file"),
    [
        (backends.Codex, ".codex/config.toml"),
        (backends.Gemini, ".gemini/settings.json"),
        (backends.OpenCode, ".config/opencode/opencode.json"),
    ],
)
@pytest.mark.parametrize("content", [b"{ oops", b"\xff\xfe{\x00", b"[1]\n[1]"])
def test_unreadable_settings_are_named(kind, file, content, home):
    write(home / file, content)

    with pytest.raises(se.UnavailableError, match=file):
        trial(kind(executable=stand_in("agent")), [always])


def test_only_the_keys_in_use_reach_the_agent(home, monkeypatch):
    for name in ("OPENAI", "ANTHROPIC", "GEMINI", "MINE", "GOOGLE"):
        monkeypatch.setenv(f"{name}_API_KEY", name)
    write(
        home / ".config/opencode/opencode.json", b'\xef\xbb\xbf{"provider": {"a": {"key": "{env:MINE_API_KEY}"}}}\r\n'
    )

    def keys(*given):
        return {name: value for name, value in environment_of(*given).items() if name.endswith("_KEY")}

    assert keys(backends.Codex) == {"CODEX_API_KEY": "OPENAI"}
    assert keys(backends.Gemini) == {"GEMINI_API_KEY": "GEMINI"}
    assert set(keys(backends.OpenCode, "anthropic/claude")) == {"ANTHROPIC_API_KEY", "MINE_API_KEY"}
    write(home / ".codex/auth.json", "{}")
    assert keys(backends.Codex) == {}


def test_a_token_that_replaced_its_file_is_kept_even_after_a_crash(home):
    write(home / ".gemini/settings.json", '{"security": {"auth": {"selectedType": "oauth-personal"}}}')
    login = write(home / ".gemini/oauth_creds.json", '{"access_token": "old"}')
    refresh = """
open("new", "w").write('{"access_token": "new"}')
os.replace("new", os.environ["GEMINI_CLI_HOME"] + "/.gemini/oauth_creds.json")
sys.exit(1)"""

    done = trial(backends.Gemini(executable=stand_in("gemini", refresh)), [always])

    assert done.status == "error"
    assert (login.read_text(), login.stat().st_mode & 0o777) == ('{"access_token": "new"}', 0o600)


@pytest.mark.parametrize(
    ("written", "meanwhile", "kept"),
    [
        ('{"a": {"type": "oauth", "access": "2"}}', None, True),
        ('{"a": {"type": "oauth", "access": "2"}}', '{"a": {"type": "oauth", "access": "3"}}', False),
        ('{"a": {"type": "oauth", "acc', None, False),
        ("{}", None, False),
        ('{"a": {"type": "oauth"}, "b": {"type": "api"}}', None, False),
    ],
)
def test_a_copy_is_taken_back_only_when_it_is_the_newest_refresh(tmp_path, written, meanwhile, kept):
    first = '{"a": {"type": "oauth", "access": "1"}}'
    original = write(tmp_path / "auth.json", first)
    (copy,) = share_login([original, tmp_path / "missing.json"], tmp_path / "private", as_copies=True)
    write(copy.path, written)
    write(original, meanwhile or first)

    copy.take_back()

    assert original.read_text() == (written if kept else meanwhile or first)
    assert not copy.path.exists()


@pytest.mark.slow
@given(JSON)
def test_settings_survive_being_written_and_read(value):
    assert tomllib.loads(_toml({"a": value}).decode()) == {"a": value}
    assert parse_settings(f'/* "x" */ {{"a": {json.dumps(value)}, // it\'s "b"\n}}', "file") == {"a": value}


@pytest.mark.parametrize(
    ("text", "settings"),
    [("", {}), ('// {"model": "a"}', {}), ('{"model": "a", "model": "b"}', {"model": "b"})],
)
def test_settings_may_be_empty_or_repeat_a_key(text, settings):
    assert parse_settings(text, "file") == settings


def test_a_mistake_in_settings_has_its_line():
    with pytest.raises(se.UnavailableError, match="file:3: not valid JSON"):
        parse_settings('{\n// Mine\n"a" 1}', "file")


def test_a_value_in_an_env_file_arrives_whole(home):
    write(home / ".gemini/.env", 'export GEMINI_API_KEY="a b#c${HOME}" # mine\nGOOGLE_CLOUD_PROJECT\n')

    seen = environment_of(backends.Gemini)

    assert seen["GEMINI_API_KEY"] == "a b#c${HOME}"
    assert "GOOGLE_CLOUD_PROJECT" not in seen


def test_a_date_in_the_users_config_stays_a_date():
    config = tomllib.loads("[model_providers.mine]\nsince = 2025-04-01")

    assert tomllib.loads(_toml(config).decode()) == config
