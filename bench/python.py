"""How much profiling slows CPython, with py-spy beside.

usage: python3 bench/python.py BUILD_DIR

py-spy is looked for on PATH. It starts the worker itself, as it must without ptrace rights, and
is suspended for the plain rounds. Every kind of round is thus paired with a plain one in the same
process, a moment apart, and the figure is the median ratio.
"""

import json
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

SECONDS_EACH = 4.0
DEPTH = 30
TEXT = json.dumps([{"id": i, "tags": [f"tag {i}", "x"], "score": i / 7} for i in range(300)])
OURS = [("cpu, 10 ms", "mode=cpu"), ("cpu, 1 ms", "mode=cpu,interval=1ms"),
        ("wall, 10 ms", "mode=wall"), ("alloc, 256k", "mode=alloc"), ("live, 256k", "mode=live")]
PEERS = ["py-spy", "py-spy --native", "py-spy --nonblocking"]


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def work(depth: int = DEPTH) -> None:
    """Calls, generators, containers and C extensions, under a stack of a usual depth."""
    if depth:
        return work(depth - 1)
    for _ in range(20):
        fibonacci(18)
        rows = sorted(json.loads(TEXT) * 3, key=lambda row: -float(row["score"]))
        sum(len(re.findall(r"\d+", tag)) for row in rows for tag in row["tags"])


def timed() -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def compare(name: str, switch: Callable[[bool], object]) -> None:
    ratios: list[tuple[float, float]] = []
    end = time.monotonic() + SECONDS_EACH
    while time.monotonic() < end:
        times = {}
        for on in (False, True) if len(ratios) % 2 else (True, False):
            switch(on)
            times[on] = timed()
        ratios.append((times[True][0] / times[False][0], times[True][1] / times[False][1]))
    columns = []
    for values in zip(*ratios):
        low, median, high = statistics.quantiles(values)
        error = 0.93 * (high - low) / len(values) ** 0.5  # the standard error of a median
        columns.append(f"{median:.4f} ± {error:.4f}")
    print(f"{name:30}{columns[0]:>18}{columns[1]:>18}{len(ratios):>7}", flush=True)


def time_steps(depth: int, samples: Callable[[], int]) -> tuple[list[int], list[int]]:
    """The CPU time of short steps of work: those that no sample fell in, and the others."""
    if depth:
        return time_steps(depth - 1, samples)
    steps: tuple[list[int], list[int]] = [], []
    end = time.monotonic() + SECONDS_EACH / 2
    while time.monotonic() < end or len(steps[1]) < 20:
        began, before = time.thread_time_ns(), samples()
        fibonacci(8)
        sampled = samples() != before
        steps[sampled].append(time.thread_time_ns() - began)
    return steps


def measure_directly() -> None:
    """A busy machine blurs a ratio of whole runs far more than this."""
    import runtime_prof
    with runtime_prof.profiling():
        thread, process = time.thread_time(), time.process_time()
        plain, sampled = time_steps(DEPTH, runtime_prof.thread_samples)
        thread, process = time.thread_time() - thread, time.process_time() - process
    cost = statistics.median(sampled) - statistics.median(plain)
    print(f"A CPU sample of {DEPTH} frames takes {cost / 1e3:.0f} µs, {cost / 1e7:.2%} of 10 ms; "
          f"the collector's thread adds {process / thread - 1:.2%} on another core.")


def measure_ours() -> None:
    import runtime_prof
    for name, options in OURS:
        def switch(on: bool) -> None:
            runtime_prof.command("stop")
            if on:
                runtime_prof.command("resume")

        runtime_prof.command(f"start,{options}")
        compare(name, switch)
        switch(False)


def measure_under_peer(name: str) -> None:
    peer = os.getppid()

    def switch(on: bool) -> None:
        os.kill(peer, signal.SIGCONT if on else signal.SIGSTOP)
        time.sleep(0.003)  # it catches up on the samples that it missed

    time.sleep(0.3)
    try:
        compare(name, switch)
    finally:
        switch(True)


def run_peer(command: list[str]) -> str:
    """It may be suspended just as it holds the worker, which then cannot wake it. We do."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          text=True) as peer:
        while True:
            try:
                return peer.communicate(timeout=0.5)[0]
            except subprocess.TimeoutExpired:
                peer.send_signal(signal.SIGCONT)


def main(build: Path) -> None:
    sys.path.insert(0, str(build / "runtime-prof/python"))
    measure_directly()
    print(f"Python {sys.version.split()[0]}; time profiled over time plain")
    print(f"{'':30}{'elapsed':>18}{'process CPU':>18}{'pairs':>7}", flush=True)
    measure_ours()
    peer = shutil.which("py-spy")
    if not peer:
        print("py-spy is not on PATH: skipped")
        return
    with tempfile.TemporaryDirectory() as folder:
        for words in PEERS:
            name, flags = f"{words}, 10 ms", words.split()[1:]
            output = run_peer([peer, "record", "-r", "100", "-f", "raw", "-o", f"{folder}/out",
                               *flags, "--", sys.executable, __file__, "--under", name])
            rows = [line for line in output.splitlines() if line.startswith(name)]
            print(rows[0] if rows else f"{name}: failed: {output.strip()}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    if sys.argv[1] == "--under":
        measure_under_peer(sys.argv[2])
    else:
        main(Path(sys.argv[1]).resolve())
