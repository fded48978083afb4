#!/usr/bin/env python3
"""Checks with abidiff that the public headers have only grown since the baseline.

usage: abi.py [--update]

The libraries' own debug information would need another build, and shows private types. So this
compiles a stand-in with an empty body for each declared function. The `installed` suite checks that
the real libraries export the same functions.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

ROOT = Path(__file__).resolve().parents[2]
BASELINE = Path(__file__).resolve().with_name("abi.xml")
SKIPPED = 77

Headers = dict[str, str]

# Edits to a header, and what the report must then name. The first row only adds, and must pass.
TRIALS = [
    (
        "context.h",
        {
            "} fxq_context_options;": "void *later; } fxq_context_options;",
            "} fxq_status;": "FXQ_LATER, } fxq_status;\nFXQ_API void fxq_later(int x);",
        },
        "",
    ),
    ("run.h", {"int64_t macs;": "double macs;"}, "macs"),
    (
        "run.h",
        {"int threads;": "int width;", "} fxq_session_o": "void *x; } fxq_session_o"},
        "width",
    ),
    ("tensor.h", {"FXQ_F16,": "FXQ_LATER, FXQ_F16,"}, "FXQ_F16"),
    ("file.h", {"FXQ_DUMP_WEIGHTS = 1": "FXQ_DUMP_WEIGHTS = 2"}, "FXQ_DUMP_WEIGHTS"),
    ("edit.h", {"FXQ_API fxq_status fxq_node_erase(fxq_node *node);": ""}, "fxq_node_erase"),
    ("context.h", {"} fxq_setting;": "void *later; } fxq_setting;"}, "fxq_setting"),
    ("measure.h", {"} fxq_cost;": "int later; } fxq_cost;"}, "fxq_cost ends in padding"),
]


def stand_in(headers: Headers) -> str:
    text = "".join(headers.values())
    lines = [f"#include <fxq/{name}>" for name in headers]
    lines += [f"{head} {{}}" for head in re.findall(r"^FXQ_API [^;]*", text, re.MULTILINE)]
    # Flags are passed as `unsigned`, so no function leads to their enum.
    lines += [f"{name} {name}_values;" for name in re.findall(r"typedef enum (\w+_flag)\b", text)]
    return "\n".join(lines) + "\n"


def describe(headers: Headers, folder: Path) -> Element:
    (folder / "fxq").mkdir(exist_ok=True)
    for name, text in headers.items():
        (folder / "fxq" / name).write_text(text)
    (folder / "abi.c").write_text(stand_in(headers))
    script = f"-Wl,--version-script={ROOT / 'lib/fxq.map'}"
    compiler = ["gcc", "-std=c11", "-g", "-w", "-I.", "-shared", "-fPIC", "-nostdlib", script]
    subprocess.run([*compiler, "abi.c", "-o", "abi.so"], cwd=folder, check=True)
    omitted = ["architecture", "corpus-path", "comp-dir-path", "show-locs", "parameter-names"]
    abidw = ["abidw", *(f"--no-{what}" for what in omitted), "--type-id-style", "hash", "abi.so"]
    return ElementTree.fromstring(subprocess.check_output(abidw, cwd=folder))


def growing_structs(abi: Element) -> dict[str, Element]:
    return {
        struct.attrib["name"]: struct
        for struct in abi.iter("class-decl")
        if struct.find("data-member[1]/var-decl[@name='size']") is not None
    }


def padding_faults(abi: Element) -> str:
    """An older caller leaves garbage in tail padding, where a later member would come to lie."""
    types = {element.get("id"): element for element in abi.iter()}
    faults = ""
    for name, struct in growing_structs(abi).items():
        last = struct.findall("data-member")[-1]
        kind = last[0]
        while "size-in-bits" not in kind.attrib:
            kind = types[kind.get("type-id") or kind[0].get("type-id")]
        end = int(last.attrib["layout-offset-in-bits"]) + int(kind.attrib["size-in-bits"])
        if end != int(struct.attrib["size-in-bits"]):
            faults += f"{name} ends in padding\n"
    return faults


def remove_additions(abi: Element, baseline: Element) -> None:
    """abidiff can suppress a struct that grew, but that hides every other change to it too."""
    now = growing_structs(abi)
    for name, old in growing_structs(baseline).items():
        size = old.attrib["size-in-bits"]
        for member in now[name].findall("data-member") if name in now else []:
            if int(member.attrib["layout-offset-in-bits"]) >= int(size):
                now[name].remove(member)
                now[name].set("size-in-bits", size)
    known = {value.get("name") for value in baseline.iter("enumerator")}
    for enum in abi.iter("enum-decl"):
        for value in enum.findall("enumerator"):
            if value.get("name") not in known:
                enum.remove(value)


def save(abi: Element, path: Path) -> None:
    ElementTree.indent(abi, space="")
    path.write_text(ElementTree.tostring(abi, encoding="unicode") + "\n")


def faults_of(headers: Headers, folder: Path) -> str:
    abi = describe(headers, folder)
    faults = padding_faults(abi)
    remove_additions(abi, ElementTree.parse(BASELINE).getroot())
    save(abi, folder / "abi.xml")
    # What abidiff calls harmless, such as a renamed member, still breaks a program's source.
    options = ["--harmless", "--no-added-syms", "--no-default-suppression"]
    command = ["abidiff", *options, str(BASELINE), str(folder / "abi.xml")]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return faults + (f"abidiff:\n{done.stdout}{done.stderr}" if done.returncode else "")


def missed_trials(headers: Headers, folder: Path) -> str:
    missed = ""
    for name, edits, expected in TRIALS:
        text = headers[name]
        for old, new in edits.items():
            assert old in text, f"{name} has no '{old}'"
            text = text.replace(old, new)
        faults = faults_of({**headers, name: text}, folder)
        if expected not in faults or bool(expected) != bool(faults):
            missed += f"after {edits}, expected '{expected}' but got:\n{faults}\n"
    return missed


def main() -> int:
    if not all(shutil.which(tool) for tool in ("gcc", "abidw", "abidiff")):
        print("needs gcc and abigail-tools")
        return SKIPPED
    headers = {path.name: path.read_text() for path in sorted(ROOT.glob("include/fxq/*.h"))}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        faults = faults_of(headers, folder) if BASELINE.exists() else ""
        if sys.argv[1:] == ["--update"] and not faults:
            save(describe(headers, folder), BASELINE)
        faults = faults or missed_trials(headers, folder)
    print(faults, end="")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
