import pytest

from skilleval import ConfigError
from skilleval.models._names import from_name


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("claude-haiku-4-5", "anthropic:claude-haiku-4-5"),
        ("anthropic:/claude-haiku-4-5", "anthropic:claude-haiku-4-5"),
        ("gpt-5", "openai:gpt-5"),
        ("o3", "openai:o3"),
        ("openai/my-tuned:v2", "openai:my-tuned:v2"),
        ("openrouter/anthropic/claude-x", "openrouter:anthropic/claude-x"),
        ("ollama:qwen3:8b", "openai:qwen3:8b"),
        ("local", "local:HuggingFaceTB/SmolLM2-360M-Instruct"),
        ("local:owner/name", "local:owner/name"),
    ],
)
def test_the_name_picks_the_provider(name, expected):
    assert from_name(name).name == expected


@pytest.mark.parametrize("alias", ["haiku", "sonnet", "opus"])
def test_a_short_name_becomes_one_that_the_api_takes(alias):
    assert from_name(alias).name.startswith(f"anthropic:claude-{alias}-")


def test_a_local_file_keeps_its_leading_slash(tmp_path):
    (tmp_path / "tiny.gguf").touch()
    assert from_name(f"local:{tmp_path / 'tiny.gguf'}").name == "local:tiny.gguf"


@pytest.mark.parametrize("name", ["", "olmo", "acme:model", "openai:"])
def test_an_unknown_name_lists_the_providers(name):
    with pytest.raises(ConfigError, match="anthropic, openai"):
        from_name(name)


def test_the_openai_key_is_not_given_to_other_providers(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    monkeypatch.delenv("OPENROUTER_API_KEY", raising=False)
    assert [from_name(f"{each}:m").api_key for each in ("openai", "openrouter", "ollama")] == [
        "dummy",
        None,
        None,
    ]
