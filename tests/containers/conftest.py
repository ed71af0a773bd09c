from tests.backends.conftest import agents_bin, built_in, claude, codex, gemini, home, opencode  # noqa: F401
from tests.containers.engine import podman  # noqa: F401
from tests.containers.python_image import python_image  # noqa: F401
