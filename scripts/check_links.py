#!/usr/bin/env python3
"""Checks that each link in the Markdown files names a file, and a heading, that exists."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def prose(page: Path) -> str:
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page: Path) -> Iterator[str]:
    """As GitHub makes them, which numbers a heading that comes again."""
    seen: list[str] = []
    for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE):
        name = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        yield f"{name}-{seen.count(name)}" if name in seen else name
        seen.append(name)


def broken_links(page: Path) -> Iterator[str]:
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"{page.relative_to(ROOT)}: {link}"


def main() -> None:
    names = subprocess.check_output(["git", "ls-files", "*.md"], cwd=ROOT, text=True)
    pages = [ROOT / name for name in names.split() if not (ROOT / name).is_symlink()]
    if broken := [link for page in pages for link in broken_links(page)]:
        sys.exit("These links lead nowhere:\n" + "\n".join(broken))
    print(f"The links of {len(pages)} pages are sound.")


if __name__ == "__main__":
    main()
