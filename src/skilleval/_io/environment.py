"""The environment that agents, hooks and checks are given."""

from __future__ import annotations

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase

_ALLOWED = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TZ", "LANG", "LANGUAGE", "LC_*", "XDG_*"),
    *("TMPDIR", "TEMP", "TMP", "VIRTUAL_ENV", "PYENV_*", "NVM_DIR"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    # Little starts on Windows without these.
    *("SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "USERPROFILE", "USERNAME"),
    *("APPDATA", "LOCALAPPDATA", "PROGRAMDATA", "PROGRAMFILES*", "HOMEDRIVE", "HOMEPATH"),
)


def inherited(patterns: Iterable[str] = _ALLOWED) -> dict[str, str]:
    """The variables of this process whose names match one of the upper-case globs."""
    globs = tuple(patterns)
    return {name: value for name, value in os.environ.items() if any(fnmatchcase(name.upper(), glob) for glob in globs)}
