"""Targets of a user's own. See docs/targets.md."""

import json
import os
from collections.abc import Mapping, Set

from ._errors import Error
from ._native import Context, FilePath, Pointer, c_string, lib


def _plain(value: object) -> object:
    """For what json does not know: other mappings, sets, and NumPy's numbers."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):
        return sorted(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a target cannot hold a {type(value).__name__}")


class Target:
    """Which numbers a device computes with, for `quantize(target=...)`. It is checked at once.

    The keywords are the keys of a target's YAML file, with underscores for dashes. `base` is a
    built-in target's name, a file or another Target, of which they change a part.

    Target("integer-npu.yaml", weights={"type": "s4"}, requantize="single")
    """

    def __init__(
        self, base: "Target | FilePath | None" = None, *, name: str = "custom", **keys: object
    ) -> None:
        self.name = name
        context = Context()
        try:
            with context as ctx:
                if base is not None:
                    keys["base"] = register(ctx, base)
                source = json.dumps(keys, default=_plain, ensure_ascii=False)
                lib.fxq_target_parse(ctx, c_string(name), c_string(source))
                self._yaml = context.own_text(lib.fxq_target_text(ctx, c_string(name)))
        except Error as error:
            # The text that was read is not the caller's, so its line means nothing.
            error.args = (str(error).replace(f"{name}:1: ", f"target '{name}': "),)
            raise

    @property
    def yaml(self) -> str:
        """The text of a file that describes the same target."""
        return self._yaml

    def __repr__(self) -> str:
        return f"<fxq.Target {self.name!r}>"


def register(ctx: Pointer, target: Target | FilePath) -> str:
    """Makes the target known to the context, and gives the name that chooses it there."""
    if isinstance(target, Target):
        # The library would take a name with a dot or a slash for a file, if it is a base.
        name = target.name.replace(".", "-").replace("/", "-")
        lib.fxq_target_parse(ctx, c_string(name), c_string(target.yaml))
        return name
    name = os.fspath(target)
    if not isinstance(target, str) and "." not in name and "/" not in name:
        name = f"./{name}"
    lib.fxq_target_load(ctx, c_string(name))
    return name
