from tests.containers.engine import podman  # noqa: F401
