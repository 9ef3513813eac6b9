"""Puts the extension module and the command in the wheel.

One run of cargo builds both, so they share their compiled crates. `TERCET_INJECT=0` leaves fault
injection out. `TERCET_PROFILE` names another profile than `release`, and `TERCET_BUILT` a folder in
which cargo has built them already.
"""

import json
import os
import re
import subprocess
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PLACES = {
    "libtercet_python.so": "tercet/_native.abi3.so",
    "tercet": "tercet/tercet-worker",
}


def glibc_versions(file: Path) -> Iterator[tuple[int, ...]]:
    """The versions of glibc whose symbols the file uses."""
    with file.open("rb") as stream:
        section = ELFFile(stream).get_section_by_name(".gnu.version_r")
        if isinstance(section, GNUVerNeedSection):
            for _, versions in section.iter_versions():
                for version in versions:
                    if found := re.match(r"GLIBC_(\d+)\.(\d+)", version.name):
                        yield tuple(map(int, found.groups()))


def platform_tag(files: Iterable[Path]) -> str:
    """The files link only to glibc and libgcc, so their glibc decides which manylinux they meet."""
    platform = sysconfig.get_platform().replace("-", "_")
    newest = max((it for file in files for it in glibc_versions(file)), default=None)
    if newest is None:
        return platform
    return f"manylinux_{newest[0]}_{newest[1]}_{platform.removeprefix('linux_')}"


class CargoHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("Tercet has compiled parts, so install it without -e")
        # What is built already may not have been built with the choice that is asked for.
        built = "TERCET_INJECT" not in os.environ and os.environ.get("TERCET_BUILT")
        files = (
            {name: Path(built, name) for name in PLACES} if built else self.compile()
        )
        build_data["force_include"] |= {
            str(files[name]): place for name, place in PLACES.items()
        }
        build_data["pure_python"] = False
        build_data["tag"] = "cp311-abi3-" + platform_tag(files[name] for name in PLACES)

    def compile(self) -> dict[str, Path]:
        command = [
            "cargo",
            "build",
            "--locked",
            "-p",
            "tercet-cli",
            "-p",
            "tercet-python",
        ]
        inject = os.environ.get("TERCET_INJECT", "1")
        if inject not in ("0", "1"):
            raise ValueError(f"TERCET_INJECT must be 0 or 1, not {inject!r}")
        command += ["--no-default-features"] if inject == "0" else []
        command += ["--profile", os.environ.get("TERCET_PROFILE", "release")]
        command += ["--message-format", "json-render-diagnostics"]
        messages = subprocess.check_output(command, cwd=self.root).splitlines()
        files = (
            Path(file)
            for line in messages
            for file in json.loads(line).get("filenames", ())
        )
        return {file.name: file for file in files}
