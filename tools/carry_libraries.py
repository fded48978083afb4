"""Builds a wheel that carries the libraries that it needs, and their licences. Needs Debian.

usage: carry_libraries.py FOLDER [PIP OPTIONS]
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
COMMON_LICENCES = Path("/usr/share/common-licenses")
NOTICE = """The folder fxq.libs holds these libraries, each under its own licence. They are as the
distribution built them, but for their names and search paths. `apt-get source SOURCE=VERSION`
gives the source of each, on {system}.

"""


def output_of(*command: str) -> str:
    return subprocess.check_output(command, text=True).strip()


def run(module: str, *arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", module, *arguments], check=True, stdout=sys.stderr)


def only_file(folder: Path, pattern: str) -> Path:
    (found,) = folder.glob(pattern)
    return found


def package_of(library: Path) -> str:
    name = re.sub(r"-[0-9a-f]{8}(?=\.so)", "", library.name)  # auditwheel adds that hash
    return output_of("dpkg-query", "--search", f"*/lib/*/{name}").partition(":")[0]


def add_licences(unpacked: Path) -> None:
    packages = sorted(set(map(package_of, (unpacked / "fxq.libs").iterdir())))
    folder = only_file(unpacked, "*.dist-info") / "licenses"
    folder.mkdir(exist_ok=True)
    notice = NOTICE.format(system=platform.freedesktop_os_release()["PRETTY_NAME"])
    for package in packages:
        terms = Path("/usr/share/doc", package, "copyright").read_text()
        (folder / f"{package}.txt").write_text(terms)
        for licence in COMMON_LICENCES.iterdir():
            if re.search(re.escape(str(licence)) + r"(?![-.]?\d)", terms):
                shutil.copy(licence, folder)
        source = output_of("dpkg-query", "-Wf", "${source:Package}=${source:Version}\n", package)
        notice += f"{package}: {source.splitlines()[0]}\n"
    (folder / "NOTICE.txt").write_text(notice)


def build(work: Path, pip_options: list[str]) -> Path:
    plugins = "--config-settings=setup-args=-Dlink_graphviz_plugins=true"
    run("pip", "wheel", "-q", "--no-deps", "-w", work / "plain", plugins, *pip_options, ROOT)
    os.environ["LD_LIBRARY_PATH"] = (
        output_of("pkg-config", "--variable=libdir", "libgvc") + "/graphviz"
    )
    run("auditwheel", "repair", "-w", work / "repaired", only_file(work, "plain/*.whl"))
    run("wheel", "unpack", "-d", work / "unpacked", only_file(work, "repaired/*.whl"))
    add_licences(only_file(work, "unpacked/*"))
    run("wheel", "pack", "-d", work, only_file(work, "unpacked/*"))
    # cffi opens the library, so nothing in it depends on Python's version.
    run("wheel", "tags", "--remove", "--python-tag=py3", "--abi-tag=none", only_file(work, "*.whl"))
    return only_file(work, "*.whl")


def main(folder: str, *pip_options: str) -> None:
    with tempfile.TemporaryDirectory() as work:
        wheel = build(Path(work), list(pip_options))
        Path(folder).mkdir(parents=True, exist_ok=True)
        print(shutil.copy(wheel, folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
