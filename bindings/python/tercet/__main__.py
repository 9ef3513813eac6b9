"""The `tercet` command, which is also the package's worker."""

import os
import sys
from pathlib import Path

from ._runtime import wheel_folders


def main() -> None:
    program = Path(__file__).with_name("tercet-worker")
    environment = os.environ | {"TERCET_PYTHON_PATH": os.pathsep.join(wheel_folders())}
    os.execve(program, ["tercet", *sys.argv[1:]], environment)


if __name__ == "__main__":
    main()
