"""Just enough of C's syntax to cut a file into declarations, and to tell what each one names."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from preprocessor import Token, is_directive, is_word, tokenize

TAGS = ("struct", "union", "enum")
OPENERS = {"(": ")", "[": "]", "{": "}"}


class Statement(NamedTuple):
    tokens: list[Token]
    guards: list[list[Token]]  # the directives of each open condition around it, up to its branch


def closer(tokens: list[Token], start: int) -> int:
    """The index of the bracket that closes the one at `start`."""
    opening = tokens[start].text
    closing = OPENERS[opening]
    depth = 0
    for i in range(start, len(tokens)):
        depth += (tokens[i].text == opening) - (tokens[i].text == closing)
        if not depth:
            return i
    raise SyntaxError(f"`{opening}` is never closed")


def outermost(tokens: list[Token], start: int, end: int) -> Iterator[int]:
    """The indices of the tokens that lie in no brackets, and of the brackets that open there."""
    while start < end:
        yield start
        start = (closer(tokens, start) if tokens[start].text in OPENERS else start) + 1


def split(tokens: list[Token], start: int, end: int, separator: str) -> list[tuple[int, int]]:
    cuts = [i for i in outermost(tokens, start, end) if tokens[i].text == separator]
    edges = [start - 1, *cuts, end]
    return [(edges[i] + 1, last) for i, last in enumerate(edges[1:]) if edges[i] + 1 < last]


def statements(tokens: Iterable[Token]) -> Iterator[Statement]:
    guards: list[list[Token]] = []
    held: list[Token] = []
    depth = 0
    is_function = False
    for token in tokens:
        text = token.text
        if text == "{" and not depth:
            is_function = held[-1].text == ")" and all(t.text != "=" for t in held)
        held.append(token)
        depth += (text in OPENERS) - (text in OPENERS.values())
        first = held[0].text
        if is_directive(held[0]):
            if text != "\n":
                continue
        elif depth or not (text == ";" or (text == "}" and is_function)):
            continue
        if first.startswith("#if"):
            guards = [*guards, held]
        elif first.startswith("#el"):
            guards = [*guards[:-1], guards[-1] + held]
        elif first == "#endif":
            guards = guards[:-1]
        elif len(held) > 1:
            yield Statement(held, guards)
        held = []
        is_function = False


class Declarator(NamedTuple):
    name: int  # its index among the tokens
    is_function: bool
    value: int | None  # the index of the `=`, or of the `{` of a function's body


def declarators(tokens: list[Token], start: int, end: int) -> Iterator[Declarator]:
    """Those of one declaration, or of one line of members, without its semicolon."""
    for first, last in split(tokens, start, end, ","):
        name = value = None
        is_function = is_settled = False
        for i in outermost(tokens, first, last):
            text, before = tokens[i].text, tokens[i - 1].text if i > first else ""
            if text in ("=", ":") or (text == "{" and is_function):
                value = i
                break
            if is_settled or before in ("__attribute__", "_Alignas"):
                continue
            if text == "(" and tokens[i + 1].text == "*":
                name = next(k for k in range(i, last) if tokens[k].text not in ("(", "*", "const"))
                is_settled = True
            elif text == "(":
                is_function = is_settled = True
            elif is_word(text) and text not in (*TAGS, "__attribute__", "_Alignas"):
                name = None if before in TAGS else i
        if name is not None:
            yield Declarator(name, is_function, value)


def bodies(tokens: list[Token], kinds: tuple[str, ...]) -> Iterator[tuple[int, int]]:
    """The braces of each struct, union or enum that the tokens define."""
    for i, token in enumerate(tokens):
        if token.text == "{" and any(t.text in kinds for t in tokens[max(i - 2, 0) : i]):
            yield i, closer(tokens, i)


def members(tokens: list[Token], body: tuple[int, int]) -> list[int]:
    lines = split(tokens, body[0] + 1, body[1], ";")
    return [found.name for start, end in lines for found in declarators(tokens, start, end)]


def member_positions(tokens: list[Token]) -> set[int]:
    """The words that name a member, and so nothing at file scope."""
    found = {i for body in bodies(tokens, ("struct", "union")) for i in members(tokens, body)}
    for i, token in enumerate(tokens):
        if token.text in (".", "->"):
            found.add(i + 1)
        elif token.text == "offsetof":
            found.add(split(tokens, i + 2, closer(tokens, i + 1), ",")[1][0])
    return found


def is_designator(tokens: list[Token], index: int) -> bool:
    return tokens[index - 1].text == "." and tokens[index - 2].text in ("{", ",")


def initializers(tokens: list[Token], brace: int, names: list[str]) -> dict[str, tuple[int, int]]:
    """Where the value of each member is, in the initializer of a struct that has those."""
    found = {}
    position = 0
    for start, end in split(tokens, brace + 1, closer(tokens, brace), ","):
        if tokens[start].text == ".":
            if tokens[start + 1].text not in names or tokens[start + 2].text != "=":
                return {}
            position = names.index(tokens[start + 1].text)
            start += 3
        found[names[position]] = (start, end)
        position += 1
    return found


def loose_constants(tokens: list[Token]) -> list[list[Token]]:
    """Cuts `enum { A = 1, B = 2 };` in two, so that builds can share `A` alone."""
    if [token.text for token in (*tokens[:2], *tokens[-2:])] != ["enum", "{", "}", ";"]:
        return [tokens]
    items = [tokens[start:end] for start, end in split(tokens, 2, len(tokens) - 2, ",")]
    if not all(len(item) > 2 for item in items):
        return [tokens]
    return [tokenize("\nenum {") + item + tokenize(" };") for item in items]


def widened_enum(tokens: list[Token]) -> list[Token]:
    """Bare-metal Arm makes an enum as narrow as it can, which would move the members after it."""
    if [token.text for token in tokens[:2]] != ["typedef", "enum"]:
        return tokens
    _, end = next(bodies(tokens, ("enum",)))
    comma = "" if tokens[end - 1].text == "," else ","
    wide = tokenize(f"{comma} {tokens[end + 1].text}_is_wide = INT32_MAX")
    return [*tokens[:end], *wide, *tokens[end:]]
