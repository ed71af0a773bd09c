"""A folder behind a URL, reached through fsspec. Everything here blocks, and no message shows a credential."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

from skilleval._core.errors import ConfigError, SkillEvalError, UnavailableError, describe, missing_extra
from skilleval._io.files import StrPath

_Item = TypeVar("_Item")
_T = TypeVar("_T")

_URL = re.compile(r"[A-Za-z][\w+.-]+(::[\w+.-]+)*://")
# A password may hold "/" or "@", so it reaches to the last "@". Azure's container@account is no login.
_LOGIN = re.compile(r"(?<=://)([^/@]*:.*)@|(?<!abfs://)(?<!abfss://)(?<=://)([^/@]+)@", re.DOTALL)
_REQUESTS_AT_ONCE = 16


def is_url(location: object) -> bool:
    return isinstance(location, str) and _URL.match(location) is not None


def without_credentials(url: str) -> str:
    return url if url.startswith("file://") else _LOGIN.sub("", url).partition("?")[0]


class RemoteFolder:
    """A folder in shared storage. Names in it have forward slashes. Nothing is imported or contacted until it is used.

    Its methods raise UnavailableError for any fault of the storage.
    """

    def __init__(self, location: StrPath) -> None:
        given = os.fspath(location) if isinstance(location, os.PathLike) else location
        self.local_path = _local_path(given)
        """Where it is, if it is a folder of this machine."""
        self.url = f"file://{self.local_path.as_posix()}" if self.local_path else given
        """With any credentials. `str()` gives it without."""
        self._is_object_store = False
        self._shared_system: tuple[Any, str] | None = None
        if self.local_path is None and "?" in _LOGIN.sub("", given):
            raise ConfigError(f'store: "{self}" is followed by a query. Give such settings in the environment.')

    def __str__(self) -> str:
        return re.sub(r"(?<=[^/])(?<!:)/+$", "", without_credentials(self.url))

    def __repr__(self) -> str:
        return repr(str(self))

    def url_of(self, name: str) -> str:
        """With any credentials."""
        url = self.local_path.as_uri() if self.local_path else self.url
        return f"{url.removesuffix('/')}/{name}"

    def check(self) -> None:
        """Refuses a place that cannot hold files. The folder itself need not exist yet, but its bucket must."""
        with self._at("") as (system, root):
            if self.local_path:
                is_usable = next(path for path in (self.local_path, *self.local_path.parents) if path.exists()).is_dir()
            else:
                try:
                    is_usable = system.info(root)["type"] != "file"
                except FileNotFoundError:
                    is_usable = not self._is_object_store or system.exists(root.partition("/")[0])
        if not is_usable:
            raise ConfigError(f"store: {self} is a file, or its bucket does not exist. Check the URL.")

    def children(self, folder: str = "") -> dict[str, bool]:
        """The name of each entry in a folder -> whether it is a folder too."""
        with self._at(folder) as (system, path), suppress(FileNotFoundError, NotADirectoryError):
            entries = [entry for entry in system.ls(path, detail=True) if entry["name"].rstrip("/") != path]
            return {entry["name"].rstrip("/").rpartition("/")[2]: entry["type"] == "directory" for entry in entries}
        return {}

    def sizes(self, folder: str) -> dict[str, int]:
        """Every file under a folder, by its name in that folder."""
        with self._at(folder) as (system, path):
            found = system.find(path, detail=True)
            return {name.removeprefix(f"{path}/"): entry["size"] for name, entry in found.items()}

    def read(self, name: str) -> bytes | None:
        """None if there is no such file."""
        with self._at(name) as (system, path), suppress(FileNotFoundError, NotADirectoryError):
            return bytes(system.cat_file(path))
        return None

    def download(self, name: str, target: Path) -> bool:
        """False if there is no such file."""
        with self._at(name) as (system, path), suppress(FileNotFoundError, NotADirectoryError):
            system.get_file(path, str(target))
            return True
        return False

    def write(self, name: str, content: bytes | Path, *, at_once: bool = True) -> None:
        """With `at_once`, a reader sees the old content or the new and never a part, as in any object store."""
        with self._at(name) as (system, path):
            folder = self._make_parent(system, path)
            target = f"{folder}/.{os.urandom(6).hex()}.partial" if at_once and not self._is_object_store else path
            if isinstance(content, bytes):
                system.pipe_file(target, content)
            else:
                system.put_file(str(content), target)
            if target != path:
                system.mv(target, path)

    def create(self, name: str, content: bytes) -> None:
        """Writes a file unless it exists. Of two writers at the same moment, only one succeeds."""
        try:
            with self._at(name) as (system, path):
                self._make_parent(system, path)
                if self.local_path:
                    # fsspec would look first and write afterwards.
                    with Path(path).open("xb") as file:
                        file.write(content)
                else:
                    system.pipe_file(path, content, mode="create")
        except UnavailableError:
            # Servers differ in how they say that it exists.
            if self.read(name) is None:
                raise

    def remove(self, name: str) -> None:
        with self._at(name) as (system, path), suppress(FileNotFoundError):
            system.rm_file(path)

    def map(self, work: Callable[[_Item], _T], items: Iterable[_Item]) -> list[_T]:
        """Does the work for each item: several at once in an object store, where each request is slow."""
        self._system()
        if not self._is_object_store:
            return list(map(work, items))
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            return list(pool.map(work, items))

    def _make_parent(self, system: Any, path: str) -> str:
        folder = path.rpartition("/")[0]
        # An object store has no folders, and would make a bucket.
        if not self._is_object_store:
            system.makedirs(folder, exist_ok=True)
        return folder

    @contextmanager
    def _at(self, name: str) -> Iterator[tuple[Any, str]]:
        """The file system, and the path of a name in it."""
        system, root = self._system()
        try:
            # Other machines write here too.
            system.invalidate_cache()
            yield system, f"{root.rstrip('/')}/{name}" if name else root
        except SkillEvalError:
            raise
        except Exception as error:  # each storage's SDK has its own
            raise self._unavailable(error) from None

    def _system(self) -> tuple[Any, str]:
        """An object store's client serves all threads. For the others, fsspec keeps one for each thread."""
        if self._shared_system:
            return self._shared_system
        try:
            import fsspec
        except ImportError:
            raise missing_extra("remote", f"The store {self}") from None
        protocol = re.split("[:]", self.url)[0]
        if protocol not in {*fsspec.available_protocols(), *fsspec.registry}:
            raise ConfigError(f'store: fsspec knows no "{protocol}://". Use s3://, gs://, az:// or file://.')
        try:
            system, root = fsspec.url_to_fs(self.url)
        except Exception as error:  # for a driver that is missing, fsspec says what to install
            raise self._unavailable(error) from None
        if system.async_impl:
            self._is_object_store, self._shared_system = True, (system, root)
        return system, root

    def _unavailable(self, error: Exception) -> UnavailableError:
        reason, login = describe(error), _LOGIN.search(self.url)
        parts = re.split("[:/@]", login[0]) if login and not self.local_path else []
        # An SDK may quote any piece of a login, such as what it took for the bucket's name.
        for part in sorted({*parts, *map(unquote, parts)} - {""}, key=len, reverse=True):
            reason = re.sub(rf"(?<![A-Za-z0-9]){re.escape(part)}(?![A-Za-z0-9])", "***", reason, flags=re.IGNORECASE)
        return UnavailableError(f"The store {self} cannot be used ({reason.rstrip('.')}).")


def _local_path(location: object) -> Path | None:
    if isinstance(location, str) and location.startswith("file://"):
        # A Windows drive comes after a third slash.
        return Path(re.sub("^/(?=[A-Za-z]:)", "", unquote(location.removeprefix("file://")))).expanduser().absolute()
    if is_url(location):
        return None
    # A relative path may be a bucket that lacks its "s3://". It is not quoted, since it may hold a password.
    if not isinstance(location, str) or not Path(location).is_absolute():
        raise ConfigError('store: must be a URL such as "s3://bucket/runs", given as a str, or an absolute path.')
    return Path(location)
