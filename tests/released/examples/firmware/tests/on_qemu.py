"""Runs the firmware under QEMU, against real runs of Tercet.

scripts/check-firmware sets FIRMWARE and TERCET, and starts this.
"""

import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from encode import answer, record

PATIENCE = 120
RAM, RAM_LEN, ENABLE = 0x2000_0000, 8192, 0x4002_8000
WRONG_VERDICT = "safe state: mismatch: the ballots do not give the verdict"
SILENCE = "safe state: timeout: the heartbeat stopped"

KERNEL = "kernel void add(global int *y) { y[get_global_id(0)] += 1; }"
JOB = """
run.repeat = %d
[kernels.add]
portable = "add.cl"
[buffers]
y = { dtype = "i32", shape = [64], save = "y.npy" }
[[launch]]
kernel = "add"
global = [64]
args = [{ inout = "y" }]
"""


def start_tercet(folder, launches, policy, *more):
    (folder / "add.cl").write_text(KERNEL)
    (folder / "job.toml").write_text(JOB % launches)
    (folder / "policy.toml").write_text(policy)
    options = "run job.toml --policy policy.toml --devices native --state state"
    return subprocess.Popen(
        [os.environ["TERCET"], *options.split(), *more],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def launches_of(launches, policy, *faults):
    with tempfile.TemporaryDirectory() as folder:
        options = [f"--inject={fault}" for fault in faults]
        start_tercet(Path(folder), launches, policy, *options).wait(PATIENCE)
        [receipt] = Path(folder).glob("out/receipt*.json")
        return json.loads(receipt.read_text())["launches"]


class Port:
    """The two FIFOs of one of QEMU's `pipe:` devices."""

    def __init__(self, path):
        self.device, self.input = f"pipe:{path}", f"{path}.in"
        for fifo in (self.input, f"{path}.out"):
            os.mkfifo(fifo)
        self.sending = os.open(self.input, os.O_RDWR)
        self.receiving = os.open(f"{path}.out", os.O_RDWR)

    def send(self, data):
        os.write(self.sending, data)

    def is_quiet_for(self, seconds):
        return not select.select([self.receiving], [], [], seconds)[0]

    def until(self, end=b"\n"):
        heard = b""
        while not heard.endswith(end):
            assert not self.is_quiet_for(PATIENCE), f"nothing came after {heard}"
            heard += os.read(self.receiving, 1)
        return heard.removesuffix(end).decode()

    def close(self):
        os.close(self.sending)
        os.close(self.receiving)


class Board:
    """It has Tercet's real heartbeat, unless that is turned off."""

    def __init__(self, test, beating=True):
        self.test = test
        self.folder = Path(test.enterContext(tempfile.TemporaryDirectory()))
        ports = [Port(self.folder / name) for name in ("votes", "beats", "monitor")]
        self.votes, self.beats, self.monitor = ports
        for port in ports:
            test.addCleanup(port.close)
        qemu = ["qemu-system-arm", "-M", "mps2-an386", "-display", "none"]
        qemu += ["-serial", self.votes.device, "-serial", self.beats.device]
        qemu += ["-monitor", self.monitor.device, "-kernel", os.environ["FIRMWARE"]]
        self.adopt(subprocess.Popen(qemu))
        self.monitor.until(b"(qemu) ")
        self.expect("ready", enabled=False)
        if beating:
            policy = f"[heartbeat]\npath = '{self.beats.input}'\ninterval = '50ms'"
            self.tercet = self.adopt(start_tercet(self.folder, 10**9, policy))
            self.expect("enabled", enabled=True)

    def adopt(self, process):
        self.test.addCleanup(process.wait)
        self.test.addCleanup(process.kill)
        return process

    def ask(self, command):
        self.monitor.send(f"{command}\n".encode())
        return self.monitor.until(b"(qemu) ")

    def is_enabled(self):
        """Reads the output itself, and does not take the firmware's word."""
        return int(re.findall(r": (0x\w+)", self.ask(f"xp /1wx {ENABLE}"))[-1], 16) == 1

    def expect(self, line, enabled):
        self.test.assertEqual((self.votes.until(), self.is_enabled()), (line, enabled))

    def stack_used(self):
        """QEMU's memory starts as zeros, and the stack grows down from its end."""
        self.ask(f'pmemsave {RAM} {RAM_LEN} "{self.folder}/ram"')
        return len((self.folder / "ram").read_bytes()[64:].lstrip(b"\0"))


class Firmware(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.launches = launches_of(3, "", "bitflip:lane=1,launch=1")
        cls.masked = cls.launches[1]

    def test_true_verdicts_are_confirmed(self):
        no_retry = (
            "[redundancy]\nreplicas = 2\nmax_replicas = 2\n[recovery]\nmismatch = []"
        )
        [split] = launches_of(1, no_retry, "bitflip:lane=1")
        launches = [*self.launches, split | {"launch": 3}]
        verdicts = {launch["verdict"] for launch in launches}
        self.assertEqual(verdicts, {"unanimous", "majority", "none"})
        board = Board(self)
        for launch in launches:
            board.votes.send(record(launch))
            won = answer(launch["outputs"]).hex() if launch["outputs"] else "no result"
            board.expect(f"launch {launch['launch']}: {won}", enabled=True)
        stack = board.stack_used()
        print(f"\nstack: {stack} bytes")
        self.assertLess(stack, RAM_LEN // 2)

    def test_wrong_verdicts_are_rejected(self):
        ballots = self.masked["ballots"]
        [loser] = [it for it in ballots if it["outcome"] == "dissented"]
        one_member = [it | {"member": "one"} for it in ballots]
        alone = {"ballots": [loser], "outputs": loser["digests"], "quorum": 1}
        for lie in [
            {"outputs": loser["digests"]},
            {"verdict": "unanimous"},
            {"verdict": "none"},
            {"ballots": one_member},
            alone | {"verdict": "unanimous"},
        ]:
            with self.subTest(lie=list(lie)):
                board = Board(self)
                board.votes.send(record(self.masked | lie))
                board.expect(WRONG_VERDICT, enabled=False)
                self.doCleanups()

    def test_a_damaged_record_is_rejected(self):
        board, damaged = Board(self), bytearray(record(self.masked))
        damaged[5] ^= 1
        board.votes.send(damaged)
        board.expect("safe state: invalid_input: a record is damaged", enabled=False)

    def test_a_repeated_record_is_rejected(self):
        board = Board(self)
        board.votes.send(record(self.masked) * 2)
        self.assertRegex(board.votes.until(), "^launch 1: ")
        board.expect("safe state: invalid_input: a record is stale", enabled=False)

    def test_a_frozen_host_latches_the_safe_state(self):
        board = Board(self)
        self.assertTrue(board.votes.is_quiet_for(3) and board.is_enabled())
        board.tercet.send_signal(signal.SIGSTOP)
        board.expect(SILENCE, enabled=False)
        board.tercet.send_signal(signal.SIGCONT)
        time.sleep(0.5)
        self.assertFalse(board.is_enabled())

    def test_a_count_that_does_not_rise_is_no_beat(self):
        board, beat = Board(self, beating=False), b"%020d\n" % 7
        board.beats.send(beat)
        board.expect("enabled", enabled=True)
        give_up = time.monotonic() + PATIENCE
        while board.votes.is_quiet_for(0.05):
            self.assertLess(time.monotonic(), give_up)
            board.beats.send(beat)
        board.expect(SILENCE, enabled=False)


if __name__ == "__main__":
    unittest.main()
