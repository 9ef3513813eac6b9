"""Puts the extension module and the command in the wheel.

One run of cargo builds both, so they share their compiled crates. `TERCET_PROFILE` names another
profile than `release`, and `TERCET_BUILT` a folder in which cargo has built them already.
"""

import json
import os
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PLACES = {
    "libtercet_python.so": "tercet/_native.abi3.so",
    "tercet": "tercet/tercet-worker",
}


class CargoHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("Tercet has compiled parts, so install it without -e")
        built = os.environ.get("TERCET_BUILT")
        files = (
            {name: Path(built, name) for name in PLACES} if built else self.compile()
        )
        build_data["force_include"] |= {
            str(files[name]): place for name, place in PLACES.items()
        }
        build_data["pure_python"] = False
        build_data["tag"] = "cp311-abi3-" + sysconfig.get_platform().replace("-", "_")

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
        command += ["--profile", os.environ.get("TERCET_PROFILE", "release")]
        command += ["--message-format", "json-render-diagnostics"]
        messages = subprocess.check_output(command, cwd=self.root).splitlines()
        files = (
            Path(file)
            for line in messages
            for file in json.loads(line).get("filenames", ())
        )
        return {file.name: file for file in files}
