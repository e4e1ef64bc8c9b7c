"""What the benchmarks share. Run them from the project folder, on an idle machine."""

import os
import subprocess
import sys
import time

from prostate_pancreas_ai.core.statistics import estimate, format_estimate


def measure(*command):
    """Seconds and peak megabytes of a whole process."""
    started = time.perf_counter()
    # A forked child starts with this process's peak memory, so a small one in between does the measuring.
    script = (
        "import resource, subprocess, sys; code = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode;"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(code)"
    )
    peak = subprocess.check_output([sys.executable, "-S", "-c", script, *map(os.fspath, command)])
    return time.perf_counter() - started, int(peak) / 1024


def timed(function, *arguments, **keywords):
    started = time.perf_counter()
    result = function(*arguments, **keywords)
    return time.perf_counter() - started, result


def with_interval(values, digits=3):
    return f"{format_estimate(estimate(values), digits)}, n = {len(values)}"
