#!/usr/bin/env python3
"""Checks that the manual's links and anchors resolve, and that the project's paths in it exist."""

import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FENCED = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
CODE = re.compile(rf"{FENCED.pattern}|`[^`]+`", FENCED.flags)
LINK = re.compile(r"(?:\]\(|\b(?:src|href)=\")(?!\w+:)([^\s)\"]+)")
PROJECT_PATH = re.compile(
    r"(?<![\w/.-])(?:\.ci|docs|examples|include|lib|python|tests|tools)/[\w/.*-]*"
)


def blanked(code: re.Pattern[str], page: str) -> str:
    """Keeps every other character at its place."""
    return code.sub(lambda match: re.sub(r".", " ", match[0]), page)


@cache
def anchors_of(path: Path) -> list[str]:
    """As GitHub makes them from the headings."""
    page = blanked(FENCED, path.read_text("utf-8"))
    plain = [
        re.sub(r"\]\(.*?\)|[^\w -]", "", heading).lower().replace(" ", "-")
        for heading in re.findall(r"^#+ (.*)", page, re.MULTILINE)
    ]
    repeats = [plain[:i].count(name) for i, name in enumerate(plain)]
    return [f"{name}-{n}" if n else name for name, n in zip(plain, repeats, strict=True)]


def faults_in(path: Path, page: str) -> Iterator[tuple[int, str]]:
    """Each with its offset in the page."""
    for link in LINK.finditer(blanked(CODE, page)):
        name, _, anchor = link[1].partition("#")
        target = path.parent / name if name else path
        if not target.exists():
            yield link.start(), f"there is no file {name}"
        elif anchor and anchor not in anchors_of(target):
            yield link.start(), f"there is no heading {link[1]}"
    for code in CODE.finditer(page):
        for named in PROJECT_PATH.finditer(page, code.start(), code.end()):
            if not any(ROOT.glob(named[0].rstrip("./"))):
                yield named.start(), f"there is no path {named[0]}"


def main() -> int:
    status = 0
    for path in [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]:
        page = path.read_text("utf-8")
        for offset, fault in faults_in(path, page):
            line = page.count("\n", 0, offset) + 1
            print(f"{path.relative_to(ROOT)}:{line}: {fault}")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
