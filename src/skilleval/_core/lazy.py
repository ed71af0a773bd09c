"""Public names that are imported on first use, so that `import skilleval` costs only what a program needs."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib import import_module

_NOT_FOR_A_RUN = ("export", "improve")


def lazy_names(
    package: str, homes: Mapping[str, Sequence[str]], modules: Sequence[str] = ()
) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`. `homes` maps a module under skilleval to the names that it gives."""
    home_of = {name: home for home, names in homes.items() for name in names}

    def __getattr__(name: str) -> object:
        if name in modules:
            return import_module(f"{package}.{name}")
        if name not in home_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}", name=name, obj=sys.modules[package])
        value = getattr(import_module(f"skilleval.{home_of[name]}"), name)
        setattr(sys.modules[package], name, value)
        return value

    return __getattr__, lambda: sorted([*home_of, *modules])


def load_for_async_host(packages: Sequence[str]) -> None:
    """In a program that has an event loop, imports the packages' names now. A first use would stall that loop."""
    loops = [name for name in ("asyncio", "trio") if name in sys.modules]
    if not loops:
        return
    for package in map(import_module, packages):
        for name in package.__all__:
            if name not in _NOT_FOR_A_RUN:
                getattr(package, name)
    # Each of these is otherwise imported in the middle of the first run. One that is missing is not needed.
    for name in (
        "jsonschema",
        "resource",
        "anyio._core._subprocesses",
        *(f"anyio._backends._{loop}" for loop in loops),
    ):
        with suppress(ImportError):
            import_module(name)
