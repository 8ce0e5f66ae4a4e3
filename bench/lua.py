"""How much the binding slows Lua. Usage: python3 bench/lua.py BUILD_DIR

One interpreter for each setting runs the same short workloads in turns. A ratio is the median
of those of neighbouring runs, in CPU time of the whole process. Two plain interpreters show
the noise, and a third what any thread costs a process that had none. The peer is the usual
pure-Lua profiler: a count hook that reads the stack.
"""

import math
import os
import pathlib
import random
import shutil
import statistics
import subprocess
import sys
import time

SECONDS = 56
GENERATIONS = 8  # Fresh processes, since where memory lies changes speed by more than we do.
WORKLOADS = ["calls", "tables", "coroutines"]
LOAD = 'require("runtime_prof")'
SETTINGS = {
    "plain": "",
    "plain again": "",
    "plain, one thread": 'package.loadlib(os.getenv("THREAD_LIBRARY"), "run_a_thread")()',
    "loaded": LOAD,
    "started, stopped": f'{LOAD}.start("mode=cpu+alloc") {LOAD}.stop()',
    "cpu, 10 ms": f"{LOAD}.start()",
    "cpu, no thread": f'{LOAD}.start("collector=none")',
    "cpu, 1 ms": f'{LOAD}.start("interval=1ms")',
    "alloc": f'{LOAD}.start("mode=alloc")',
    "peer: count hook": "local seen = {} debug.sethook(function() "
                        "seen[debug.traceback()] = true end, '', 1000000)",
}


def launch(build: pathlib.Path, setup: str) -> "subprocess.Popen[str]":
    script = pathlib.Path(__file__).with_name("lua_workloads.lua")
    return subprocess.Popen(["lua5.4", "-e", setup, script], text=True, stdin=subprocess.PIPE,
                            stdout=subprocess.PIPE,
                            env={**os.environ, "LUA_CPATH_5_4": f"{build}/lua/5.4/?.so",
                                 "THREAD_LIBRARY": f"{build}/bench/thread.so"})


def measure(process: "subprocess.Popen[str]", workload: str) -> float:
    assert process.stdin and process.stdout
    print(workload, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def run_generation(build: pathlib.Path, ratios: dict[tuple[str, str], list[float]]) -> None:
    deadline = time.monotonic() + SECONDS / GENERATIONS
    processes = {name: launch(build, setup) for name, setup in SETTINGS.items()}
    while time.monotonic() < deadline:
        for workload in WORKLOADS:
            order = random.sample(list(SETTINGS), len(SETTINGS))
            times = {name: measure(processes[name], workload) for name in order}
            for name, seconds in times.items():
                ratios.setdefault((name, workload), []).append(seconds / times["plain"])
    for process in processes.values():
        process.communicate()


def standard_error(values: list[float]) -> float:
    """Of the median, from the quartiles, which a few disturbed runs do not move."""
    low, _, high = statistics.quantiles(values)
    return 0.93 * (high - low) / math.sqrt(len(values))


def main() -> None:
    build = pathlib.Path(sys.argv[1]).resolve()
    if not shutil.which("lua5.4") or not (build / "lua/5.4/runtime_prof.so").exists():
        print("skipped: lua5.4 or the binding is missing")
        return
    ratios: dict[tuple[str, str], list[float]] = {}
    for _ in range(GENERATIONS):
        run_generation(build, ratios)
    print(f"CPU time against plain Lua; medians of {len(ratios['plain', 'calls'])} rounds")
    print(f"{'':18}" + "".join(f"{column:>12}" for column in WORKLOADS + ["all"]))
    for name in list(SETTINGS)[1:]:
        columns = [ratios[name, workload] for workload in WORKLOADS]
        columns.append([ratio for column in columns for ratio in column])
        print(f"{name:18}" + "".join(f"{statistics.median(column):12.3f}" for column in columns)
              + f" +- {standard_error(columns[-1]):.3f}")


if __name__ == "__main__":
    main()
