"""Joins the library's source files into one name space, as a graph of declarations.

Each name in a declaration is resolved to a *symbol*, by C's rules for its file. Symbols that share
a spelling get a number, so that any selection of declarations can stand in one file, all of it
static. A header's declaration is shared by the builds in which it means the same.
"""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import syntax
from preprocessor import Macros, Token, define, is_word, preprocess, tokenize

# Emitted code has one thread and no asserts, and may have no C library but what compilers need.
# IF_USED leaves marks, between which lie a condition's group and item, and the tokens under it.
PREDEFINED = """
assert(...) ((void)0)
static_assert(...)
_Static_assert(...)
atomic_bool bool
atomic_uint unsigned
atomic_store_explicit(p, x, order) (*(p) = (x))
atomic_load_explicit(p, order) (*(p))
atomic_fetch_or_explicit(p, x, order) (*(p) |= (x))
abs(x) __builtin_abs(x)
llabs(x) __builtin_llabs(x)
memchr __builtin_memchr
memcmp __builtin_memcmp
memcpy __builtin_memcpy
memmove __builtin_memmove
memset __builtin_memset
M_PI 3.14159265358979323846
M_PI_2 1.57079632679489661923
M_2_PI 0.63661977236758134308
M_LN10 2.30258509299404568402
M_LOG2E 1.4426950408889634074
M_LN2 0.69314718055994530942
M_2_SQRTPI 1.12837916709551257390
M_SQRT2 1.41421356237309504880
M_SQRT1_2 0.70710678118654752440
IF_USED(group, item, ...) @ group item __VA_ARGS__ `
"""


@dataclass(eq=False)
class Symbol:
    name: str  # a tag's starts with "struct "
    is_code: bool  # a function or an object
    declarations: list[Declaration] = field(default_factory=list)
    members: list[str] = field(default_factory=list)  # of a struct
    is_external: bool = False
    spelling: str = ""


@dataclass(eq=False)
class Declaration:
    path: str
    tokens: list[Token]
    guards: list[list[Token]]
    symbols: dict[int, Symbol] = field(default_factory=dict)  # by the index of the token
    used_members: dict[int, str] = field(default_factory=dict)
    defines: syntax.Declarator | None = None  # the function or object, if it is one
    is_static: bool = True


@dataclass
class Scope:
    macros: Macros = field(default_factory=dict)
    names: dict[str, Symbol] = field(default_factory=dict)
    headers: dict[Path, None] = field(default_factory=dict)  # in order


class Linker:
    def __init__(self, folders: list[Path]) -> None:
        self.folders = folders
        self.declarations: list[Declaration] = []
        self.externals: dict[str, Symbol] = {}
        self.files: set[Path] = set()
        self._shared: dict[object, Declaration] = {}
        self._predefined: Macros = {}
        for line in PREDEFINED.strip().splitlines():
            define(tokenize(line), self._predefined)

    def add_build(self, definitions: list[str], sources: list[Path]) -> None:
        """Reads files that are compiled together, with macros given as NAME or NAME=VALUE."""
        macros = dict(self._predefined)
        for definition in definitions:
            name, _, value = definition.partition("=")
            define(tokenize(f"{name} {value or 1}"), macros)
        headers: dict[Path, Scope] = {}
        for source in sources:
            self._read(source, Scope(dict(macros)), headers)

    def spell(self) -> None:
        """Gives each symbol a spelling of its own."""
        words = {token.text for d in self.declarations for token in d.tokens}
        # A function of the C library keeps its name. So do a model's NAME_run() and NAME_reset().
        taken = {
            token.text
            for d in self.declarations
            for i, token in enumerate(d.tokens[:-1])
            if d.tokens[i + 1].text == "(" and i not in d.symbols and i not in d.used_members
        }
        counts: Counter[str] = Counter()
        for symbol in dict.fromkeys(s for d in self.declarations for s in d.symbols.values()):
            space, _, stem = symbol.name.rpartition(" ")
            spelling = stem
            while space + spelling in taken or re.search(r"_(run|reset)$", spelling):
                counts[symbol.name] += 1
                spelling = f"{stem}_{counts[symbol.name] + 1}"
                taken |= {space + spelling} if spelling in words else set()
            taken.add(space + spelling)
            symbol.spelling = spelling

    def _read(self, path: Path, scope: Scope, headers: dict[Path, Scope]) -> Scope:
        """Adds the file to the scope, and returns what it adds itself."""
        own = Scope()
        self.files.add(path)
        mark = dict(scope.macros)

        def note_macros() -> None:
            own.macros.update({k: v for k, v in scope.macros.items() if mark.get(k) is not v})

        def include(name: str) -> None:
            header = next((f / name for f in self.folders if (f / name).is_file()), None)
            if not header:
                return
            note_macros()
            if header not in headers:
                scope.headers[header] = None
                headers[header] = Scope()  # for a header that comes back to itself
                headers[header] = self._read(header, scope, headers)
            for each in (*headers[header].headers, header):
                own.headers[each] = None
                if each not in scope.headers:
                    scope.headers[each] = None
                    scope.macros.update(headers[each].macros)
                    scope.names.update(headers[each].names)
            mark.update(scope.macros)

        shown = next(str(path.relative_to(f)) for f in self.folders if f in path.parents)
        tokens = preprocess(path, scope.macros, include, frozenset(self._predefined))
        for statement, guards in syntax.statements(tokens):
            for part in syntax.loose_constants(statement):
                named = self._declare(Declaration(shown, syntax.widened_enum(part), guards), scope)
                scope.names.update(named)
                own.names.update(named)
        note_macros()
        return own

    def _external(self, name: str) -> Symbol:
        is_code = not name.startswith("struct ")
        return self.externals.setdefault(name, Symbol(name, is_code, is_external=True))

    def _declare(self, d: Declaration, scope: Scope) -> dict[str, Symbol]:
        """Returns the names that the declaration brings into scope."""
        tokens = d.tokens
        is_macro = tokens[0].text == "#define"
        end = len(tokens) - (tokens[-1].text == ";")
        found = [] if is_macro else list(syntax.declarators(tokens, 0, end))
        specifiers = self._specifiers(tokens[: found[0].name], scope) if found else {"typedef"}
        if "typedef" not in specifiers:
            d.defines = found[0]
            d.is_static = "static" in specifiers
            is_prototype = found[0].is_function and found[0].value is None
            if "extern" in specifiers or (is_prototype and not d.is_static):
                return {tokens[f.name].text: self._external(tokens[f.name].text) for f in found}
        own = {f.name: tokens[f.name].text for f in found} | (
            {1: tokens[1].text} if is_macro else {}
        )
        if not (d.defines and d.defines.is_function):
            own |= self._inner_names(tokens)
        if not own:
            return {}
        self._resolve(d, set(own.values()), scope)
        meaning = tuple(d.symbols.get(i, token.text) for i, token in enumerate(tokens))
        key = (d.path, meaning, tuple(token.text for guard in d.guards for token in guard))
        if key not in self._shared:
            self._shared[key] = d
            self._define(d, own, scope)
        return {name: self._shared[key].symbols[i] for i, name in own.items()}

    @staticmethod
    def _specifiers(tokens: list[Token], scope: Scope) -> set[str]:
        """With the words that a macro of an open condition stands for."""
        words = {token.text for token in tokens}
        symbols = [scope.names[word] for word in words if word in scope.names]
        macros = [d for s in symbols for d in s.declarations if d.tokens[0].text == "#define"]
        return words | {token.text for d in macros for token in d.tokens}

    @staticmethod
    def _inner_names(tokens: list[Token]) -> dict[int, str]:
        """The tags and the enumerators that the tokens define."""
        names = {}
        for start, _ in syntax.bodies(tokens, syntax.TAGS):
            if tokens[start - 1].text not in syntax.TAGS:
                names[start - 1] = "struct " + tokens[start - 1].text
        for start, end in syntax.bodies(tokens, ("enum",)):
            names |= {i: tokens[i].text for i, _ in syntax.split(tokens, start + 1, end, ",")}
        return names

    @staticmethod
    def _name_at(tokens: list[Token], index: int) -> str:
        is_tag = index > 0 and tokens[index - 1].text in syntax.TAGS
        return "struct " * is_tag + tokens[index].text

    def _resolve(self, d: Declaration, own: set[str], scope: Scope) -> None:
        members = syntax.member_positions(d.tokens)
        for i, token in enumerate(d.tokens):
            if not is_word(token.text) or "@" in (d.tokens[i - 1].text, d.tokens[i - 2].text):
                continue
            name = self._name_at(d.tokens, i)
            if i in members:
                is_use = d.tokens[i - 1].text in (".", "->") and not syntax.is_designator(
                    d.tokens, i
                )
                d.used_members[i] = token.text if is_use else ""
            elif name in scope.names:
                d.symbols[i] = scope.names[name]
            elif name != token.text and name not in own and d.tokens[i + 1].text != "{":
                d.symbols[i] = self._external(name)  # a struct that is defined later

    def _define(self, d: Declaration, own: dict[int, str], scope: Scope) -> None:
        symbols = {}
        for at, name in own.items():
            is_code = d.defines is not None and at == d.defines.name
            awaited = self.externals.get(name) if name.startswith("struct ") else None
            if name in scope.names:
                symbols[name] = scope.names[name]
            elif (is_code and not d.is_static) or (awaited and not awaited.declarations):
                symbols[name] = self._external(name)
            else:
                symbols[name] = Symbol(name, is_code)
                if name.startswith("struct ") and d.path.endswith(".h"):
                    self.externals.setdefault(name, symbols[name])
            symbols[name].declarations.append(d)
        for i in range(len(d.tokens)):
            if i not in d.used_members and self._name_at(d.tokens, i) in symbols:
                d.symbols[i] = symbols[self._name_at(d.tokens, i)]
        body = None if d.defines else next(syntax.bodies(d.tokens, ("struct",)), None)
        for symbol in symbols.values() if body else ():
            symbol.members = [d.tokens[i].text for i in syntax.members(d.tokens, body or (0, 0))]
        self.declarations.append(d)


def members_of(symbol: Symbol) -> list[str]:
    """Of the struct that the symbol names, through any typedefs; empty for another type."""
    if symbol.members or symbol.is_code or not symbol.declarations:
        return symbol.members
    d = symbol.declarations[0]
    others = [other for other in d.symbols.values() if other is not symbol]
    is_alias = d.tokens[0].text == "typedef" and len(d.tokens) <= 5 and len(others) == 1
    return members_of(others[0]) if is_alias else []
