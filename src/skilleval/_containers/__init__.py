"""Containers under Docker or Podman: building an image, and running commands in it."""
