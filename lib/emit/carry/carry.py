"""Writes the library's kernels and ops as the tables of emit/carried.h, for `fxq emit`.

usage: carry.py OUT.c DEPFILE SOURCE_ROOT (--build NAME FLAG... SOURCE...)...

Each --build is an instruction set, with the files that are compiled once more for it.
"""

from __future__ import annotations

import gc
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import syntax
from linker import Declaration, Linker, Symbol, members_of
from preprocessor import CONTINUATION, Token

# The sources that a step's code may come from. What else it calls, emit/runtime.c must define.
CARRIED = ["base/tensor.c", "base/walk.c", "ir/op/op.c", "emit/runtime.c"]
CARRIED_FOLDERS = ["base/integer", "base/maths", "ops", "kernels", "lower"]
# Emitted code has no graph, although the types that it shares with the library point to one.
OPAQUE = {"struct registry", "struct fxq_graph", "struct fxq_node"}
# Its eval parses text. `cpu` makes only expressions that its kernel takes.
ALWAYS_ON_A_KERNEL = {"expression"}

SYSTEM_HEADERS = {
    "math.h": r"INFINITY|NAN|FP_FAST_FMAF|is(nan|inf|finite|normal)|signbit|(a?(sin|cos|tan)h?"
    r"|atan2|cbrt|ceil|copysign|erfc?|exp2?|expm1|fabs|floor|fma|fmax|fmin|fmod|frexp|hypot|ilogb"
    r"|ldexp|l*rint|l*round|log(1p|2|10)?|nearbyint|nextafter|pow|remainder|scalbn|sqrt|trunc)f?",
    "float.h": r"(FLT|DBL)_\w+",
    "limits.h": r"U?(CHAR|INT|LONG)_(BIT|MIN|MAX)",
    "inttypes.h": r"PRI\w+",
    "immintrin.h": r"_mm\w+|__m(mask)?\d+\w*",
    "arm_neon.h": r"(u?int|float)\d+x\d+(x\d)?_t|v\w+_[suf]\d+",
}


@dataclass(eq=False)
class Piece:
    text: str = ""
    needs: list[Item] = field(default_factory=list)
    members: list[str] = field(default_factory=list)  # that it reads or writes
    condition: str = ""  # without which the next `span` pieces, from this one on, become 0
    span: int = 0


@dataclass(eq=False)
class Item:
    """A declaration as it is written out."""

    path: str
    pieces: list[Piece]
    lacks: str = ""  # or else a stand-in for this function or object, which is not carried


def plain_item(text: str) -> Item:
    return Item("", [Piece(text)])


def spelled(tokens: list[Token]) -> str:
    return "".join(token.space + token.text for token in tokens)


def struct_values(d: Declaration) -> dict[str, tuple[int, int]]:
    """Where each member's value is, if the declaration defines one struct."""
    if not d.defines or d.defines.is_function or d.defines.value != d.defines.name + 1:
        return {}
    kind = d.symbols.get(d.defines.name - 1)
    names = members_of(kind) if kind else []
    brace = d.defines.value + 1
    return (
        syntax.initializers(d.tokens, brace, names) if names and d.tokens[brace].text == "{" else {}
    )


class Library:
    def __init__(self, linker: Linker) -> None:
        self.headers = {name: plain_item(f"#include <{name}>\n") for name in SYSTEM_HEADERS}
        self.floats = plain_item("")  # needed by each function that computes with them
        self.lacking: dict[Symbol, Item] = {}
        self.items = {d: Item(d.path, []) for d in linker.declarations}
        self.system_words: dict[str, list[Item]] = {}
        forwards = []
        for d, item in self.items.items():
            item.pieces = self._pieces(d, len(d.tokens))
            if d.defines and not d.is_static and d.defines.value:
                forwards.append(Item("", self._pieces(d, d.defines.value)))
                item.pieces[0].needs.append(forwards[-1])
        # Types come first, so that any function or object can be declared before it is defined.
        late: set[Declaration] = set()
        for d in linker.declarations:
            uses = d.symbols.values()
            if d.defines or any(s.is_code or late.intersection(s.declarations) for s in uses):
                late.add(d)
        self.order = [
            *self.headers.values(),
            self.floats,
            *self.lacking.values(),
            *(item for d, item in self.items.items() if d not in late),
            *forwards,
            *(item for d, item in self.items.items() if d in late),
        ]

    def items_of(self, symbol: Symbol) -> list[Item]:
        if symbol.is_code and not symbol.declarations:
            return [self.lacking.setdefault(symbol, Item("", [], symbol.name))]
        return [self.items[d] for d in symbol.declarations if symbol.name not in OPAQUE]

    def _headers_for(self, word: str) -> list[Item]:
        if word not in self.system_words:
            names = [name for name, words in SYSTEM_HEADERS.items() if re.fullmatch(words, word)]
            self.system_words[word] = [self.headers[name] for name in names]
        return self.system_words[word]

    def _pieces(self, d: Declaration, end: int) -> list[Piece]:
        """Up to `end`, which is before the value for a forward declaration."""
        is_whole = end == len(d.tokens)
        # A member that points to code is left out unless other code reads a member of its name.
        optional = {
            span: member
            for member, span in (struct_values(d) if is_whole else {}).items()
            if any(d.symbols[i].is_code for i in range(*span) if i in d.symbols)
        }
        starts = {start: "." + member for (start, _), member in optional.items()}
        ends = {stop - (d.tokens[start].text == "{") for start, stop in optional}
        pieces = [Piece()]
        open_pieces = []

        def begin(condition: str, space: str) -> None:
            pieces[-1].text += space
            open_pieces.append(len(pieces))
            pieces.append(Piece(condition=condition))

        def finish() -> None:
            first = open_pieces.pop()
            pieces[first].span = len(pieces) - first
            pieces.append(Piece())

        is_function = bool(d.defines and d.defines.is_function)
        previous = ""
        for i, token in enumerate(d.tokens[:end]):
            space = token.space.replace(CONTINUATION, "\n") if i else ""
            if i in ends:
                finish()
            if i in starts:
                is_list = token.text == "{"
                begin(starts[i], space + "{" * is_list)
                space = ""
                if is_list:
                    continue
            if token.text == "@":
                begin(f"{d.tokens[i + 1].text}.{d.tokens[i + 2].text}", space)
            elif token.text == "`":
                finish()
            elif "@" not in (d.tokens[i - 1].text, d.tokens[i - 2].text):
                symbol = d.symbols.get(i)
                # A macro can leave two tokens side by side that would read as one.
                if not space and re.fullmatch(
                    r"\w\w|([-+&|])\1|/\*", previous[-1:] + token.text[0]
                ):
                    space = " "
                pieces[-1].text += space + (symbol.spelling if symbol else token.text)
                previous = token.text
                if symbol:
                    pieces[-1].needs += self.items_of(symbol)
                elif d.used_members.get(i):
                    pieces[-1].members.append("." + token.text)
                elif is_function and token.text in ("float", "double", "vf"):
                    pieces[-1].needs += [self.floats] * (d.tokens[i - 2].text != "sizeof")
                elif i not in d.used_members:
                    pieces[-1].needs += self._headers_for(token.text)
        guards = [token for guard in d.guards for token in guard]
        pieces[0].needs += [item for token in guards for item in self._headers_for(token.text)]
        comment = re.search(r"\n(/\*(?:(?!\*/).)*\*/\n)\Z", d.tokens[0].space, re.DOTALL)
        lead = "\n" + (comment[1] if comment else "") if is_whole and (comment or d.defines) else ""
        static = "" if d.is_static else "static "
        opening = "".join(spelled(guard).replace("\n\n", "\n").lstrip() for guard in d.guards)
        pieces[0].text = opening + lead + static + pieces[0].text
        pieces[-1].text = pieces[-1].text.rstrip() + ";" * (not is_whole) + "\n"
        pieces[-1].text += "#endif\n" * len(d.guards)
        return pieces


def find_entries(linker: Linker) -> dict[str, list[Symbol]]:
    """The symbols that the emitter's own text names, by what it looks them up as."""
    entries: dict[str, list[Symbol]] = {}
    for d in linker.declarations:
        if not d.defines:
            continue
        own = d.symbols[d.defines.name]
        kind = d.tokens[d.defines.name - 1].text
        values = struct_values(d)
        words = {name: [t.text for t in d.tokens[slice(*span)]] for name, span in values.items()}
        name = "".join(word.strip('"') for word in words.get("name", []) if word[0] == '"')
        code = {
            member: [d.symbols[i] for i in range(*span) if i in d.symbols]
            for member, span in values.items()
        }
        if kind == "kernel" and code.get("run"):
            size = words["bound_bytes"]
            bound_type = code["bound_bytes"] if size[0] == "sizeof" and len(size) == 4 else []
            if entries.setdefault("kernel " + name, code["run"] + bound_type)[0] != code["run"][0]:
                sys.exit(f"{d.path}: two kernels with different `run` functions are named {name}")
        elif kind == "fxq_op" and code.get("eval") and name not in ALWAYS_ON_A_KERNEL:
            entries["op " + name] = [own, *code["eval"]]
        elif kind == "kernel_set" and values:
            entries["isa " + own.name.removeprefix("kernel_set_")] = [own]
        elif own.name.startswith("emitted_"):
            entries[own.name] = [own]
    return entries


def reachable(roots: list[Item]) -> set[Item]:
    """As emit/select.c does it, with every IF_USED true. Also empties the other pieces."""
    live = set(roots)
    members: set[str] = set()
    done: set[Piece] = set()
    size = -1
    while size != len(done):
        size = len(done)
        for item in list(live):
            at = 0
            while at < len(item.pieces):
                piece = item.pieces[at]
                is_off = piece.condition.startswith(".") and piece.condition not in members
                at += piece.span if is_off else 1
                if not is_off and piece not in done:
                    done.add(piece)
                    live.update(piece.needs)
                    members.update(piece.members)
    for piece in (piece for item in live for piece in item.pieces if piece not in done):
        piece.text, piece.needs, piece.members = "", [], []
    return live


def literal(text: str) -> str:
    escapes = {ord(c): "\\" + c for c in '\\"?'} | {ord("\n"): "\\n"}
    return '"' + text.translate(escapes) + '"'


def tables(library: Library, entries: dict[str, list[Symbol]], flags: dict[str, str]) -> str:
    roots = {
        key: Item("", [Piece("", [item for s in symbols for item in library.items_of(s)])])
        for key, symbols in entries.items()
    }
    live = reachable([*roots.values(), library.floats])
    items = [item for item in (*library.order, *roots.values()) if item in live]
    number = {item: i for i, item in enumerate(items)}
    pieces = [piece for item in items for piece in item.pieces]
    conditions = ["", *sorted({piece.condition for piece in pieces} - {""})]
    condition_number = {name: i for i, name in enumerate(conditions)}
    strings: dict[str, int] = {}
    size = 0

    def string(text: str) -> int:
        nonlocal size
        if text not in strings:
            strings[text] = size
            size += len(text.encode()) + 1
        return strings[text]

    links: list[int] = []
    piece_rows = []
    for piece in pieces:
        own = {number[item] for item in piece.needs}
        own |= {len(items) + condition_number[m] for m in piece.members if m in condition_number}
        condition = condition_number[piece.condition]
        piece_rows.append((string(piece.text), len(links), len(own), condition, piece.span))
        links += sorted(own)
    item_rows = []
    first = 0
    for item in items:
        item_rows.append((string(item.path), string(item.lacks), first, len(item.pieces)))
        first += len(item.pieces)
    entry_rows = [
        (
            string(key),
            string(", ".join("&" + symbol.spelling for symbol in symbols if symbol.is_code)),
            string(flags.get(key, "" if symbols[-1].is_code else symbols[-1].spelling)),
            number[roots[key]],
        )
        for key, symbols in entries.items()
    ]
    condition_rows = [string(name) for name in conditions]

    def array(kind: str, name: str, rows: Sequence[object]) -> str:
        body = "".join(f"{row},\n" for row in rows).replace("(", "{").replace(")", "}")
        return f"static const {kind} {name}[] = {{\n{body}}};\n"

    text = "\n".join(literal(each) + ' "\\0"' for each in strings)
    return (
        f'#include "emit/carried.h"\nstatic const char strings[] =\n{text};\n'
        + array("carried_declaration", "declarations", item_rows)
        + array("carried_piece", "pieces", piece_rows)
        + array("uint32_t", "links", links)
        + array("uint32_t", "conditions", condition_rows)
        + array("carried_entry", "entries", entry_rows)
        + "const carried_sources carried = {\n"
        + "strings, declarations, pieces, links, conditions, entries, "
        + f"{len(items)}, {len(pieces)}, {len(conditions)}, {len(entries)}, "
        + f"{number[library.floats]}}};\n"
    )


def main(output: str, depfile: str, root: str, *arguments: str) -> None:
    lib = Path(root).resolve() / "lib"
    linker = Linker([lib, lib.parent / "include"])
    common, *builds = [
        build.strip("\0").split("\0") for build in "\0".join(arguments).split("--build\0")
    ]
    sources = {
        tuple(b): [Path(word).resolve() for word in b if word.endswith(".c")] for b in builds
    }
    found = sorted(path for name in CARRIED_FOLDERS for path in (lib / name).rglob("*.c"))
    once = [path for path in found if not any(path in own for own in sources.values())]
    linker.add_build([word[2:] for word in common], [lib / name for name in CARRIED] + once)
    flags = {}
    for (name, *words), own in sources.items():
        linker.add_build([w[2:] for w in words if w.startswith("-D") and "EMULATED" not in w], own)
        flags["isa " + name] = " ".join(word for word in words if word.startswith("-m"))
    linker.spell()
    Path(output).write_text(tables(Library(linker), find_entries(linker), flags), encoding="utf-8")
    # A new file changes its folder.
    read = sorted(linker.files | {path.parent for path in found})
    names = " ".join(str(path).replace(" ", "\\ ") for path in read)
    Path(depfile).write_text(f"{output}: {names}\n", encoding="utf-8")


if __name__ == "__main__":
    gc.disable()  # nothing that this makes is garbage, and looking for some doubles its time
    main(*sys.argv[1:])
