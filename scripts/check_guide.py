#!/usr/bin/env python3
"""Follows the guide from an empty folder, as a reader would. `CHECKOUT` names Tercet's source.

A block that follows "Save this as `NAME`:" is saved, and each `sh` block is run, all in one shell.
A `text` block after one must match lines of its output, in order. There, `...` stands for any text.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BLOCK = re.compile(
    r"(?:Save this as `(\S+)`:\n\n)?^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL
)
# What depends on the machine.
VARYING = re.compile(r"[\d.]+ ms\b|separation: \w+")


def missing_lines(shown: str, output: str) -> Iterator[str]:
    lines = (" ".join(VARYING.sub("", it).split()) for it in output.splitlines())
    for line in shown.splitlines():
        parts = " ".join(VARYING.sub("", line).split()).split("...")
        pattern = ".*".join(map(re.escape, parts))
        if any(parts) and not any(re.fullmatch(pattern, it) for it in lines):
            yield line


def main() -> None:
    script, steps = ["set -e"], []
    with tempfile.TemporaryDirectory() as logs, tempfile.TemporaryDirectory() as folder:
        for page in sorted(ROOT.glob("docs/guide/*.md")):
            for name, language, text in BLOCK.findall(page.read_text()):
                if name:
                    script.append(f"printf %s {shlex.quote(text)} > {name}")
                elif language == "sh":
                    steps.append([f"{page.name}:\n{text}", ""])
                    script.append(f"{{\n{text}}} > {logs}/{len(steps)} 2>&1")
                elif language == "text":
                    steps[-1][1] = text
                else:
                    print(f"{page.name}: not run: a block of {language}")
        command = ["bash", "-c", "\n".join(script)]
        status = subprocess.run(command, cwd=folder, check=False).returncode
        ran = len(os.listdir(logs))
        outputs = [Path(logs, str(it + 1)).read_text() for it in range(ran)]
    flaws = [
        f"{step}printed:\n{output}but not: {line}"
        for (step, shown), output in zip(steps, outputs, strict=False)
        if (line := next(missing_lines(shown, output), None))
    ]
    if status:
        flaws.append(f"{steps[ran - 1][0]}failed:\n{outputs[-1]}")
    if flaws:
        sys.exit("\n\n".join(flaws))
    print(f"The guide's {ran} steps give what it shows.")


if __name__ == "__main__":
    main()
