"""What Claude Code needs to reach a model, picked out of the user's environment and settings."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from attrs import field, frozen

from skilleval._core.errors import UnavailableError
from skilleval._io.environment import inherited

_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
_AWS = ("AWS_*",)
_GOOGLE = ("GOOGLE_*", "GCLOUD_PROJECT", "CLOUDSDK_*", "CLOUD_ML_REGION", "VERTEX_REGION_*")
# A cloud's credentials reach the agent's shell too, so they are passed on only when that cloud is in use.
_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": _AWS,
    "CLAUDE_CODE_USE_MANTLE": _AWS,
    "CLAUDE_CODE_USE_ANTHROPIC_AWS": _AWS,
    "CLAUDE_CODE_USE_VERTEX": _GOOGLE,
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD": _GOOGLE,
    "CLAUDE_CODE_USE_FOUNDRY": ("AZURE_*",),
}
# Not CLAUDE_*: inside Claude Code, that would tie each trial to the session which started the run.
_OWN = (
    *("ANTHROPIC_*", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN", *_CLOUDS, "CLAUDE_CODE_SKIP_*_AUTH"),
    *("CLAUDE_CODE_CLIENT_CERT", "CLAUDE_CODE_CLIENT_KEY*", "CLAUDE_CODE_API_KEY_HELPER_TTL_MS"),
    *("CLAUDE_CODE_GIT_BASH_PATH", "CLAUDE_CODE_MAX_RETRIES", "CLAUDE_CODE_MAX_OUTPUT_TOKENS"),
    *("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS"),
    *("API_TIMEOUT_MS", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING", "DO_NOT_TRACK"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "NODE_EXTRA_CA_CERTS", "CLAUDE_CODE_CERT_STORE"),
)
_HELPERS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh")


@frozen
class Login:
    """The variables and settings with which Claude Code signs in."""

    env: Mapping[str, str] = field(factory=dict, repr=False)
    helpers: Mapping[str, Any] = field(factory=dict, repr=False)
    """The user's settings that name a command which fetches a credential."""


def has_credential(env: Mapping[str, str]) -> bool:
    return any(env.get(name) for name in _KEYS) or bool(_clouds_in_use(env))


def find_login(given: Mapping[str, str]) -> Login:
    """The user's way of signing in, unless `given` holds a credential, which is then the only one passed on."""
    shell = inherited(["*"])
    settings = _user_settings({**shell, **given})
    from_settings = settings.get("env")
    found = {**shell, **(from_settings if isinstance(from_settings, dict) else {})}
    helpers = {name: settings[name] for name in _HELPERS if name in settings}
    overridden = (*_KEYS, *_CLOUDS) if has_credential(given) else ()
    if overridden:
        helpers.pop("apiKeyHelper", None)
    env = {name: str(value) for name, value in found.items() if name not in overridden}
    patterns = (*_OWN, *(pattern for cloud in _clouds_in_use({**env, **given}) for pattern in _CLOUDS[cloud]))
    return Login({name: env[name] for name in env if any(fnmatchcase(name, p) for p in patterns)}, helpers)


def share_stored_login(env: Mapping[str, str], folder: Path) -> None:
    """Puts the access token in a trial's own config folder, for a sandbox that cannot write to the user's."""
    shared = stored_access_token(env)
    folder.mkdir(mode=0o700, exist_ok=True)
    (folder / ".credentials.json").write_bytes(json.dumps({"claudeAiOauth": shared}).encode())


def stored_access_token(env: Mapping[str, str]) -> dict[str, Any]:
    """The stored login without its refresh token, as renewing from a copy could sign the user out."""
    fix = "Set CLAUDE_CODE_OAUTH_TOKEN to a token from `claude setup-token`, or set ANTHROPIC_API_KEY."
    try:
        stored = json.loads((_config_folder(env) / ".credentials.json").read_bytes())["claudeAiOauth"]
        shared = {key: value for key, value in stored.items() if not key.startswith("refresh")}
        has_expired = (shared.get("expiresAt") or float("inf")) <= time.time() * 1000
    except (OSError, ValueError, RuntimeError, LookupError, TypeError, AttributeError):
        raise UnavailableError(f"Claude Code's login cannot be used in a sandbox. {fix}") from None
    if has_expired:
        raise UnavailableError(f"Claude Code's login is due for renewal, which a sandbox cannot do. {fix}")
    return shared


def _config_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or Path(env.get("HOME") or Path.home(), ".claude"))


def _clouds_in_use(env: Mapping[str, str]) -> list[str]:
    return [switch for switch in _CLOUDS if env.get(switch, "").lower() in ("1", "true", "yes", "on")]


def _user_settings(env: Mapping[str, str]) -> dict[str, Any]:
    try:
        settings = json.loads((_config_folder(env) / "settings.json").read_bytes())
    except (OSError, ValueError, RuntimeError):
        # Claude Code ignores a file that it cannot read, too.
        return {}
    return settings if isinstance(settings, dict) else {}
