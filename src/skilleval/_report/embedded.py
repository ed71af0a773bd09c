"""The pictures and the files to download that a page holds."""

from __future__ import annotations

import base64

from attrs import define, field

LARGEST_IMAGE = 3_000_000
LARGEST_DOWNLOAD = 10_000_000


@define
class Embedded:
    """Files as data addresses, up to a total size. Each is held once, however many trials made it."""

    most_bytes: int
    addresses: dict[str, int] = field(factory=dict)
    _used: int = 0

    def add(self, content: bytes, media_type: str = "application/octet-stream") -> int | None:
        """The file's number, or None if there is no room for it."""
        address = f"data:{media_type};base64,{base64.b64encode(content).decode()}"
        if address not in self.addresses:
            if self._used + len(content) > self.most_bytes:
                return None
            self._used += len(content)
        return self.addresses.setdefault(address, len(self.addresses))
