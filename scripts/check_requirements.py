#!/usr/bin/env python3
"""Checks the safety manual's requirements against the tests that the build really has."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ADMISSION = "Suites that CI does not run:"


def listed(*options: str) -> set[str]:
    command = [
        "cargo",
        "test",
        "--workspace",
        "--tests",
        "--quiet",
        "--",
        "--list",
        *options,
    ]
    listing = subprocess.check_output(command, cwd=ROOT, text=True)
    return set(re.findall(r"^(\S+): test$", listing, re.MULTILINE))


def suites_of_tests() -> dict[str, str]:
    """The suite of scripts/test in which each test runs, if there is one."""
    script = (ROOT / "scripts/test").read_text().replace("\\\n", "")
    marks = re.findall(r"\bsuite (\w+) .*needing\w* (\w+)", script)
    suites = dict.fromkeys(listed(), "cpu")
    for test in listed("--ignored"):
        suites[test] = next((suite for suite, mark in marks if mark in test), "none")
    return suites


def suites_in_ci() -> set[str]:
    required = re.findall(
        r"^scripts/test --require (\S+)", (ROOT / ".ci/run").read_text(), re.MULTILINE
    )
    return {"cpu", *required[0].split(",")}


def flaws(manual: str, suites: dict[str, str], in_ci: set[str]) -> list[str]:
    admitted = re.findall(r"`(\w+)`", manual.partition(ADMISSION)[2].partition(".")[0])
    found = [f"CI does run the suite {suite}" for suite in admitted if suite in in_ci]
    requirements = re.findall(
        r"^- \*\*R(\d+)\*\*.*\n((?: +- .*\n)*)", manual, re.MULTILINE
    )
    numbers = [int(number) for number, _ in requirements]
    if numbers != list(range(1, len(numbers) + 1)):
        found.append("the requirements are not numbered from 1 without a gap")
    for number in sorted(
        {int(cited) for cited in re.findall(r"\bR(\d+)\b", manual)} - {*numbers}
    ):
        found.append(f"R{number} is cited, but is no requirement")
    for number, items in requirements:
        if not items:
            found.append(f"R{number} has no test")
        for item in items.splitlines():
            link = re.fullmatch(r" +- \[`(\S+)`\]\((\S+)\)", item)
            test, file = link.groups() if link else (item, "")
            source = ROOT / "docs/reference" / file
            if test not in suites:
                found.append(f"R{number}: there is no test {test}")
            elif suites[test] not in {*in_ci, *admitted}:
                found.append(
                    f"R{number}: CI does not run {test}, and the manual does not say so"
                )
            elif (
                not source.is_file()
                or f"fn {test.split(':')[-1]}(" not in source.read_text()
            ):
                found.append(f"R{number}: {test} is not in {file}")
    return found


def blind_spots(manual: str, suites: dict[str, str], in_ci: set[str]) -> list[str]:
    """Spoils a sound manual in each way, and lists those that go unnoticed."""
    spoilings = [
        (r"(\*\*R1\*\*.*\n)(?: +- .*\n)+", r"\1", "has no test"),
        (r"  - \[`", "  - [`gone_", "there is no test"),
        (r"(  - \[\S+\])\(\S+\)", r"\1(../../src/lib.rs)", "is not in"),
        (ADMISSION, "", "does not say so"),
        (ADMISSION, f"{ADMISSION} `cpu`,", "does run"),
        (r"\*\*R2\*\*", "**R1**", "not numbered"),
        (r"\Z", "R999", "is cited"),
    ]
    return [
        f"the check can no longer say `{words}`"
        for old, new, words in spoilings
        if words
        not in "\n".join(flaws(re.sub(old, new, manual, count=1), suites, in_ci))
    ]


def main() -> None:
    evidence = (
        (ROOT / "docs/reference/safety-manual.md").read_text(),
        suites_of_tests(),
        suites_in_ci(),
    )
    if found := flaws(*evidence) or blind_spots(*evidence):
        sys.exit(
            "\n".join(f"docs/reference/safety-manual.md: {flaw}" for flaw in found)
        )
    print("Each requirement of the safety manual has its tests.")


if __name__ == "__main__":
    main()
