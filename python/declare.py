"""Writes the module that tells cffi what the public headers declare.

usage: declare.py OUTPUT DEPFILE HEADER...
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import cffi


def declarations(header: Path, seen: set[Path]) -> Iterator[str]:
    """cffi has no preprocessor, but takes macros that are plain numbers."""
    if header in seen:
        return
    seen.add(header)
    text = header.read_text()
    for name in re.findall(r"^#include <fxq/(.+)>", text, re.MULTILINE):
        yield from declarations(header.with_name(name), seen)
    text = re.sub(r"^#(?!define \w+ \d+$).*", "", text, flags=re.MULTILINE)
    yield re.sub(r"\bFXQ_(API|BEGIN_DECLS|END_DECLS)\b", "", text)


def main() -> None:
    output, depfile, *headers = sys.argv[1:]
    seen: set[Path] = set()
    builder = cffi.FFI()
    builder.cdef("".join(part for name in headers for part in declarations(Path(name), seen)))
    builder.set_source("fxq._declared", None)
    builder.emit_python_code(output)
    needed = " ".join(str(header).replace(" ", r"\ ") for header in sorted(seen))
    Path(depfile).write_text(f"{output}: {needed}\n")


if __name__ == "__main__":
    main()
