from tests.containers.engine import podman  # noqa: F401
from tests.containers.python_image import python_image  # noqa: F401
