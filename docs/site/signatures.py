"""Shows the constructors of attrs classes. They are made at import, so the source alone does not have them."""

import ast
import inspect

import attrs
import griffe


class Constructors(griffe.Extension):
    def on_class_members(self, *, cls: griffe.Class, **_: object) -> None:
        is_attrs = any(decorator.callable_path.startswith("attrs.") for decorator in cls.decorators)
        if not is_attrs or "__init__" in cls.members or not cls.docstring or "Args:" not in cls.docstring.value:
            return
        kind = griffe.dynamic_import(cls.path)
        parameters = [parameter(given, cls) for given in inspect.signature(kind).parameters.values()]
        cls.set_member("__init__", griffe.Function("__init__", parameters=griffe.Parameters(*parameters)))
        # The arguments are described once, with the constructor.
        for name in attrs.fields_dict(kind):
            cls.members.pop(name, None)


def parameter(given: inspect.Parameter, cls: griffe.Class) -> griffe.Parameter:
    written = given.annotation if isinstance(given.annotation, str) else inspect.formatannotation(given.annotation)
    return griffe.Parameter(
        given.name,
        annotation=griffe.get_expression(ast.parse(written, mode="eval").body, parent=cls),
        kind=griffe.ParameterKind[given.kind.name.lower()],
        default=default(given.default),
    )


def default(value: object) -> str | None:
    if value is inspect.Parameter.empty:
        return None
    return repr(value) if value is None or isinstance(value, str | int | float | tuple) else "..."
