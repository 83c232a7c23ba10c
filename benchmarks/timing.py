"""Measuring. Each contender runs in a process of its own, so that its peak memory is its own too."""

import json
import os
import statistics
import subprocess
import sys
import time


def seconds(work, budget=3.0, least=3):
    """The median time of `work`, after one call to warm up."""
    work()
    times, end = [], time.perf_counter() + budget
    while len(times) < least or time.perf_counter() < end:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def process(command, threads, environment=None):
    """Wall seconds, peak memory in MB and stdout of a whole command."""
    names = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS")
    env = (
        os.environ | dict.fromkeys(names, str(threads)) | {"NO_ALBUMENTATIONS_UPDATE": "1", "PYTHONWARNINGS": "ignore"}
    )
    start = time.perf_counter()
    child = subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE, text=True, env=env | (environment or {}))
    out = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(map(str, command))}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024, out


def contender(suite, name, data, scratch, threads, environment=None):
    """What the function `name` of a suite returns, with its process's peak memory."""
    code = "import importlib, json, pathlib, sys; _, m, f, *p = sys.argv; "
    code += "print(json.dumps(getattr(importlib.import_module(m), f)(*map(pathlib.Path, p))))"
    _, peak, out = process(
        [sys.executable, "-c", code, f"benchmarks.{suite}", name, data, scratch], threads, environment
    )
    return json.loads(out.splitlines()[-1]) | {"peak_mb": peak}
