"""Turns the launches of a receipt into the firmware's records, on standard output.

python3 encode.py out/receipt.json
"""

import json
import struct
import sys
from pathlib import Path
from typing import Any

from blake3 import blake3

SEATS = 5
VERDICTS = ["none", "majority", "unanimous"]


def answer(digests: dict[str, str]) -> bytes:
    """One digest for all the buffers that a launch wrote."""
    joined = "".join(digests[name] for name in sorted(digests))
    return blake3(bytes.fromhex(joined)).digest()


def record(launch: dict[str, Any]) -> bytes:
    """The vote of a launch's last attempt."""
    lanes = [it for it in launch["ballots"] if it["attempt"] == launch["attempts"]]
    if launch.get("tolerant") or len(lanes) > SEATS:
        sys.exit(f"launch {launch['launch']} is no exact vote of at most {SEATS} lanes")
    verdict = VERDICTS.index(launch["verdict"])
    body = struct.pack(
        "<4sQBBBx", b"TCT1", launch["launch"], verdict, launch["quorum"], len(lanes)
    )
    body += answer(launch["outputs"])
    members = [lane["member"] for lane in lanes]
    for lane in lanes:
        cast = lane["outcome"] in ("agreed", "dissented")
        body += bytes([members.index(lane["member"]), cast]) + answer(lane["digests"])
    body += bytes(34 * (SEATS - len(lanes)))
    return body + blake3(body).digest()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for entry in json.loads(Path(sys.argv[1]).read_bytes())["launches"]:
        sys.stdout.buffer.write(record(entry))
