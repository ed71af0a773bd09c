"""Rules of the source tree that import-linter cannot see."""

import ast
from collections import defaultdict
from pathlib import Path

import skilleval

ROOT = Path(skilleval.__file__).parent
MODULES = {
    path.relative_to(ROOT): ast.parse(path.read_text(encoding="utf-8"))
    for path in ROOT.rglob("*.py")
    if "example_packs" not in path.parts
}
# A named tuple's methods, and the hook by which any result describes itself to the report, like _repr_html_.
PROTOCOLS = {"_replace", "_asdict", "_fields", "_summary"}


def is_private(name):
    return name.startswith("_") and not name.startswith("__") and name not in PROTOCOLS


def is_own(node):
    """Whether an attribute is taken from self, cls or super()."""
    return ast.unparse(node.value) in ("self", "cls", "super()")


def members(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ClassDef):
            for statement in node.body:
                targets = getattr(statement, "targets", None) or [getattr(statement, "target", statement)]
                yield from (getattr(target, "name", None) or getattr(target, "id", "") for target in targets)
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and is_own(node):
            yield node.attr


def private_uses(tree, own_members):
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and is_private(node.attr) and not is_own(node):
            if node.attr not in own_members and ast.unparse(node) != "os._exit":
                yield node.lineno, node.attr
        elif isinstance(node, ast.ImportFrom) and not ROOT.parent.joinpath(*node.module.split(".")).is_dir():
            yield from ((node.lineno, alias.name) for alias in node.names if is_private(alias.name))
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr"):
            name = getattr(node.args[1], "value", None)
            if isinstance(name, str) and is_private(name) and name not in own_members:
                yield node.lineno, name


def test_no_package_uses_the_underscored_members_of_another():
    defined = defaultdict(set)
    for path, tree in MODULES.items():
        defined[path.parts[0]].update(members(tree))

    uses = [
        f"{path}:{line} {name}"
        for path, tree in MODULES.items()
        for line, name in private_uses(tree, defined[path.parts[0]])
    ]

    assert not uses, "\n".join(sorted(uses))


def test_nothing_of_ours_is_imported_by_string_but_the_public_names():
    importers = {
        path.as_posix()
        for path, tree in MODULES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__"))
    }

    # The check worker imports the user's module.
    assert importers == {"_core/lazy.py", "judges/_check_worker.py"}
