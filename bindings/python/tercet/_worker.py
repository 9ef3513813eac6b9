"""The script that makes a Python interpreter a worker: `python -P _worker.py PARENT`.

It loads only the extension module. NumPy starts threads when it is imported, and those must wait
until the worker is on its own cores.
"""

import importlib.util
import sys
from pathlib import Path


def main() -> None:
    package = Path(__file__).parent
    sys.path.append(str(package.parent))
    name = "tercet._native"
    spec = importlib.util.spec_from_file_location(name, package / "_native.abi3.so")
    if spec is None:
        raise ImportError(name)
    native = sys.modules[name] = importlib.util.module_from_spec(spec)
    if spec.loader:
        spec.loader.exec_module(native)
    native.serve(int(sys.argv.pop()))


if __name__ == "__main__":
    main()
