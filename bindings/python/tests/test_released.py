"""The released manual's Python, unchanged. See tests/released/README.md."""

from pathlib import Path


def test_the_released_manuals_examples_run():
    manual = Path(__file__).parents[3] / "tests/released/manual"
    # Each block goes on from the one before.
    blocks = [path.read_text() for path in sorted(manual.glob("*.py"))]
    assert blocks
    exec("\n".join(blocks), {})  # noqa: S102
