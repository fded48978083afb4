"""Keywords as the library's settings. The library has the list of them, and checks them."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import count, takewhile

from ._errors import Error
from ._native import FilePath, Pointer, lib, text
from ._target import Target

Scalar = str | bool | int | float
Setting = Scalar | Iterable[Scalar] | Mapping[str, Scalar] | Target | FilePath | None


def _definitions(flag: int) -> Iterator[tuple[str, Pointer]]:
    """Each keyword whose fxq_setting_def has that flag, and the definition."""
    for definition in takewhile(bool, map(lib.fxq_quantize_setting, count())):
        if definition.flags & flag:
            yield text(definition.name).replace("-", "_"), definition


SAMPLELESS_MODES = tuple(name for name, _ in _definitions(lib.FXQ_SETTING_NEEDS_NO_SAMPLES))


def described(flag: int) -> str:
    """A docstring's section on the keywords that have that flag."""
    lines = ["", "    Settings:"]
    for name, definition in _definitions(flag):
        line = f"        {name}: {text(definition.help)}"
        if definition.choice:
            line += ": " + ", ".join(takewhile(bool, map(text, map(definition.choice, count()))))
        if definition.fallback:
            line += f" (default {text(definition.fallback)})"
        lines.append(line)
    return "\n".join(lines)


def _spelled(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _items(settings: Mapping[str, Setting]) -> Iterator[tuple[str, str | None, object]]:
    """The keyword, key and value of each fxq_setting: one for each item of a list or a mapping."""
    for keyword, value in settings.items():
        if isinstance(value, Mapping):
            yield from ((keyword, key, item) for key, item in value.items())
        elif isinstance(value, Iterable) and not isinstance(value, str):
            yield from ((keyword, None, item) for item in value)
        elif value is not None:
            yield keyword, None, value


def rows_of(settings: Mapping[str, Setting]) -> list[dict[str, str | None]]:
    return [
        {"name": keyword.replace("_", "-"), "key": key, "value": _spelled(value)}
        for keyword, key, value in _items(settings)
    ]


def without_cause(settings: Mapping[str, Setting], error: Error) -> dict[str, Setting] | None:
    """The settings less the one item that caused the error, or None if none did."""
    if error._cause != lib.FXQ_CAUSE_SETTING:
        return None
    keyword, key, item = list(_items(settings))[error._index]
    value = settings[keyword]
    rest: Setting = None
    if isinstance(value, Mapping):
        rest = {other: kept for other, kept in value.items() if other != key}
    elif isinstance(value, Iterable) and not isinstance(value, str):
        rest = [kept for kept in value if kept != item]
    return {**settings, keyword: rest}
