"""A package that was built without fault injection injects nothing, and masks a real fault.

`scripts/check-install` runs this with a job file.
"""

import os
import signal
import sys

import numpy as np
import tercet


def is_refused(call):
    try:
        call()
    except tercet.UnsupportedError as error:
        return "no fault injection" in str(error)
    return False


events = []
with tercet.Runtime(listener=events.append) as rt:
    assert is_refused(rt.inject("bitflip:lane=1").__enter__)
    assert is_refused(lambda: tercet.campaign(lambda rt: list, 1))
    assert rt.run_job(sys.argv[1], "production-out")["ok"]

    double = rt.protect(lambda x: x * 2, np.int32([1]))
    os.kill(rt.worker_pids()[0], signal.SIGKILL)
    assert double(np.int32([2, 3])).tolist() == [4, 6]
    rt.settle()
assert "worker_lost" in [event.name for event in events]
