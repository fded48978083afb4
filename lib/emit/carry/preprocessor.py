"""A C preprocessor for the library's own sources, which keeps their comments and layout.

It follows the project's includes and expands the project's macros. A condition on what only the
user's compiler knows, such as `__clang__`, is *open*: its directives stay in the text, and the
macros that it defines are not expanded.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

CONTINUATION = "\r"  # stands for a backslash and a line feed
LEXEME = re.compile(
    r"""((?:\s|/\*.*?\*/|//[^\n]*)*)"""
    r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\.?\d(?:[eEpP][-+]|[\w.])*|\w+|\.\.\.|<<=|>>=|"""
    r"""->|\+\+|--|<<|>>|&&|\|\||\#\#|[-+*/%&|^<>=!]=|\S|\Z)""",
    re.DOTALL,
)


class Token(NamedTuple):
    text: str
    space: str = " "  # the blanks and comments before it
    hidden: frozenset[str] = frozenset()  # the macros that it came from


class Macro(NamedTuple):
    parameters: list[str] | None
    body: list[Token]


Macros = dict[str, Macro]


def is_word(text: str) -> bool:
    return text[0].isalpha() or text[0] == "_"


def is_directive(token: Token) -> bool:
    """The start of an open directive, which is a token such as `#if`."""
    return token.text[0] == "#"


def tokenize(source: str) -> list[Token]:
    joined = re.sub(r" *\\\n", CONTINUATION, source)
    return [Token(text, space) for space, text in LEXEME.findall(joined) if text]


@cache
def stretches(path: Path) -> list[list[Token]]:
    """The file as directives, and the runs of other tokens between them."""
    result: list[list[Token]] = []
    for token in tokenize("\n" + path.read_text(encoding="utf-8")):
        if not result or ("\n" in token.space and "#" in (token.text, result[-1][0].text)):
            result.append([])
        result[-1].append(token)
    return result


def define(line: list[Token], macros: Macros) -> None:
    """`line` is what follows `#define`."""
    parameters = None
    body = line[1:]
    if body and body[0].text == "(" and not body[0].space:
        end = next(i for i, token in enumerate(body) if token.text == ")")
        names = [token.text for token in body[1:end] if token.text != ","]
        parameters = ["__VA_ARGS__" if name == "..." else name for name in names]
        body = body[end + 1 :]
    laid_out = [Token(token.text, token.space.replace(CONTINUATION, "\n")) for token in body]
    macros[line[0].text] = Macro(parameters, laid_out)


def take_arguments(pending: list[Token], parameters: list[str]) -> dict[str, list[Token]]:
    """Pops a call's parentheses off the stack."""
    arguments: list[list[Token]] = [[]]
    depth = 0
    pending.pop()
    while (token := pending.pop()).text != ")" or depth:
        depth += (token.text == "(") - (token.text == ")")
        if token.text == "," and not depth and len(arguments) < len(parameters):
            arguments.append([])
        else:
            arguments[-1].append(token)
    return {name: arguments[i] if i < len(arguments) else [] for i, name in enumerate(parameters)}


def quoted(tokens: list[Token]) -> str:
    text = "".join(" " * bool(token.space) + token.text for token in tokens).strip()
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def respaced(tokens: list[Token], space: str) -> list[Token]:
    return [tokens[0]._replace(space=space), *tokens[1:]] if tokens else []


def substitute(body: list[Token], arguments: dict[str, list[Token]], macros: Macros) -> list[Token]:
    result: list[Token] = []
    for i, token in enumerate(body):
        before = body[i - 1].text if i else ""
        after = body[i + 1].text if i + 1 < len(body) else ""
        given = arguments.get(token.text, [token])
        if token.text in ("#", "##"):
            continue
        if before == "#":
            result.append(Token(quoted(given)))
        elif before == "##":
            result[-1] = Token(result[-1].text + given[0].text, result[-1].space)
            result += given[1:]
        elif token.text in arguments and after != "##":
            result += respaced(expand(given, macros), token.space)
        else:
            result += respaced(given, token.space)
    return result


def expand(tokens: list[Token], macros: Macros) -> list[Token]:
    result = []
    pending = tokens[::-1]
    while pending:
        token = pending.pop()
        macro = macros.get(token.text)
        is_called = bool(pending) and pending[-1].text == "("
        if not macro or token.text in token.hidden or not (macro.parameters is None or is_called):
            result.append(token)
            continue
        arguments = {} if macro.parameters is None else take_arguments(pending, macro.parameters)
        hidden = token.hidden | {token.text}
        body = respaced(substitute(macro.body, arguments, macros), token.space)
        pending += (Token(t.text, t.space, t.hidden | hidden) for t in reversed(body))
    return result


def truth(condition: list[Token], macros: Macros) -> bool | None:
    """None for an open condition."""
    words = [token.text for token in condition]
    if any(word.startswith("__") and word != "__cplusplus" for word in words):
        return None
    text = re.sub(
        r"defined (?:\( )?(\w+)(?: \))?",
        lambda found: str(int(found[1] in macros)),
        " ".join(words),
    )
    spelling = {"&&": "and", "||": "or", "!": "not"}
    terms = [token.text for token in expand(tokenize(text), macros)]
    python = " ".join("0" if is_word(term) else spelling.get(term, term) for term in terms)
    return bool(eval(python, {}))


def kept_directive(line: list[Token], macros: Macros) -> list[Token]:
    rest = [Token(token.text, " " * bool(token.space)) for token in line[2:]]
    return [Token("#" + line[1].text, "\n"), *expand(rest, macros), Token("\n", "")]


def preprocess(
    path: Path, macros: Macros, include: Callable[[str], None], fixed: frozenset[str]
) -> Iterator[Token]:
    """Calls `include` for each header, and changes `macros`, but for those that are `fixed`.

    An open directive comes as its tokens, of which the last is a line feed.
    """
    # For each condition that is under way: None if it is open, or else which branches were taken.
    conditions: list[list[bool] | None] = []
    for line in stretches(path):
        is_active = all(branches[-1] for branches in conditions if branches)
        name = line[1].text if line[0].text == "#" else ""
        rest = line[2:]
        if name in ("if", "ifdef", "ifndef"):
            test = tokenize({"if": "", "ifdef": "defined", "ifndef": "!defined"}[name]) + rest
            holds = truth(test, macros) if is_active else False
            conditions.append(None if holds is None else [holds])
        if name in ("if", "ifdef", "ifndef", "elif", "else", "endif"):
            branches = conditions.pop() if name == "endif" else conditions[-1]
            if branches is None:
                yield from kept_directive(line, macros)
            elif name in ("elif", "else"):
                branches.append(not any(branches) and (name == "else" or bool(truth(rest, macros))))
        elif not is_active:
            continue
        elif not name:
            yield from expand(line, macros)
        elif name == "include":
            include("".join(token.text for token in rest)[1:-1])
        elif name == "define" and None in conditions:
            yield from kept_directive(line, macros)
        elif name == "define" and rest[0].text not in fixed:
            define(rest, macros)
        elif name == "undef":
            macros.pop(rest[0].text, None)
