"""From the click on Segment to the node, in the test host, and the longest that the window stands still meanwhile.

A cold run starts a new worker, as each run of release 0.2.0 did.
"""

import sys
import tempfile
import time
from pathlib import Path

import slicer

from Testing.benchmarks.common import timed, with_interval
from Testing.helpers import DATA, ROOT
from Testing.host.actions import load_file
from Testing.host.application import Host


def click_to_node(host, panel):
    started = time.perf_counter()
    stalls = [timed(panel.runButton.click)[0]]
    while panel.job:
        stalls.append(timed(host.application.processEvents)[0])
        time.sleep(0.005)
    assert panel.table.rowCount, panel.status.text
    return time.perf_counter() - started, max(stalls)


def main(home):
    sys.path.insert(0, str(ROOT / "ProstatePancreasAI"))
    host = Host(home)
    from ProstatePancreasAILib.logic.workers import WARM

    tabs = host.open_module().tabs
    tabs.computer.python.currentPath = sys.executable
    runs = {"cold": [], "warm": []}
    scans = sorted((DATA / "prostate_t2/images").iterdir())[:8]
    # The warm run is on another scan than the cold run before it, and each scan is run both ways.
    for pair in zip(scans, [*scans[1:], scans[0]], strict=True):
        WARM.stop()
        for kind, path in zip(runs, pair, strict=True):
            slicer.mrmlScene.Clear(0)
            load_file(path)
            host.settle()
            runs[kind].append(click_to_node(host, tabs.segment))
    for kind, results in runs.items():
        seconds, stalls = zip(*results, strict=True)
        print(f"{kind}: {with_interval(seconds, 2)} s; longest stall {max(stalls):.2f} s")
    host.close_module()


with tempfile.TemporaryDirectory() as scratch:
    main(Path(scratch))
