#!/usr/bin/env python3
"""Copies a WebAssembly object, and makes its hidden symbols local.

That is `objcopy --localize-hidden`, which no objcopy does for this format. The "linking" section is
described in Linking.md of WebAssembly's tool conventions.

usage: seal_wasm.py INPUT OUTPUT
"""

import sys
from collections.abc import Iterator
from pathlib import Path

HEADER_BYTES = 8
CUSTOM_SECTION, SYMBOL_TABLE = 0, 8
DATA_SYMBOL, SECTION_SYMBOL = 1, 3
WEAK, LOCAL, HIDDEN, UNDEFINED, EXPLICIT_NAME = 0x1, 0x2, 0x4, 0x10, 0x40


class Reader:
    def __init__(self, data: memoryview) -> None:
        self.rest = data

    def take(self, count: int) -> memoryview:
        taken, self.rest = self.rest[:count], self.rest[count:]
        return taken

    def number(self) -> int:
        """An unsigned LEB128."""
        byte = self.take(1)[0]
        return byte if byte < 0x80 else (byte & 0x7F) | self.number() << 7

    def sized(self) -> memoryview:
        return self.take(self.number())

    def sections(self, kind: int) -> Iterator["Reader"]:
        while self.rest:
            found, body = self.number(), self.sized()
            if found == kind:
                yield Reader(body)


def localize_next(table: Reader) -> None:
    kind = table.number()
    stored_flags = table.rest
    flags = table.number()
    is_defined = not flags & UNDEFINED
    if is_defined and flags & HIDDEN:
        stored_flags[0] = stored_flags[0] & ~(WEAK | HIDDEN) | LOCAL
    if kind == DATA_SYMBOL:
        table.sized()  # its name
        for _ in ("segment", "offset", "size") if is_defined else ():
            table.number()
    else:
        table.number()  # its index
        if kind != SECTION_SYMBOL and (is_defined or flags & EXPLICIT_NAME):
            table.sized()  # its name


def main(source: str, target: str) -> None:
    data = bytearray(Path(source).read_bytes())
    sections = Reader(memoryview(data)[HEADER_BYTES:]).sections(CUSTOM_SECTION)
    linking = next(section for section in sections if bytes(section.sized()) == b"linking")
    linking.number()  # its version
    table = next(linking.sections(SYMBOL_TABLE))
    for _ in range(table.number()):
        localize_next(table)
    Path(target).write_bytes(data)


if __name__ == "__main__":
    main(*sys.argv[1:])
