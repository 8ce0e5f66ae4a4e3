"""Runs a program under runtime-prof or a peer, each preloaded and started by its own variables."""

import ctypes.util
import dataclasses
import os
import pathlib
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable

BUILD = pathlib.Path(sys.argv[1]).resolve()
SUBJECT = str(BUILD / "bench/subject")
METER = str(BUILD / "bench/meter.so")
OURS = "runtime-prof"
LIBRARIES = {
    OURS: str(BUILD / "libruntime-prof-preload.so"),
    "async-profiler": os.environ.get("ASYNC_PROFILER"),
    "gperftools": ctypes.util.find_library("profiler"),
    "jemalloc": ctypes.util.find_library("jemalloc"),
    "sb-sprof": shutil.which("sbcl"),
}
SCRATCH = tempfile.TemporaryDirectory()
OUTPUT = pathlib.Path(SCRATCH.name) / "profile"

Figures = dict[str, float]


def present(*names: str) -> list[str]:
    return [name for name in names if LIBRARIES.get(name, name)]


def name_absent() -> None:
    for name, library in LIBRARIES.items():
        if not library:
            hint = "; set ASYNC_PROFILER to its libasyncProfiler.so" * (name == "async-profiler")
            print(f"skipping {name}: it is not installed{hint}")


def environment(name: str, microseconds: int, mode: str = "cpu", ours: str = "") -> dict[str, str]:
    """What starts that profiler; "empty" is a timer whose handler does nothing."""
    event = {"cpu": "ctimer", "wall": "wall"}[mode]
    variables: dict[str, dict[str, str]] = {
        "none": {},
        "empty": {"METER_EMPTY": str(microseconds)},
        OURS: {"RTPROF": f"start,mode={mode},interval={microseconds}us,file={OUTPUT}.pb.gz{ours}"},
        "async-profiler": {"ASPROF_COMMAND": f"start,event={event},cstack=dwarf,total,"
                           f"loglevel=none,interval={microseconds}us,file={OUTPUT}.collapsed"},
        "gperftools": {"CPUPROFILE": str(OUTPUT),
                       "CPUPROFILE_FREQUENCY": str(1000000 // microseconds)},
    }
    return {"LD_PRELOAD": f"{LIBRARIES.get(name) or ''} {METER}", **variables[name]}


def parse(text: str) -> Figures:
    return {name: float(value) for name, value in re.findall(r"([\w-]+)=(\S+)", text)}


def run(command: Iterable[object], variables: dict[str, str] | None = None) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, env={**os.environ, **(variables or {})}, capture_output=True,
                            text=True, errors="replace", stdin=subprocess.DEVNULL, check=False)
    if result.returncode:
        sys.exit(f"{' '.join(words)} failed with {variables}:\n{result.stderr}")
    return result.stdout


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def our_report(*options: str) -> str:
    return run([BUILD / "rtprof", "report", f"{OUTPUT}.pb.gz", *options])


def nanoseconds_in(name: str, functions: list[str]) -> list[float] | None:
    """The total of each function in the profile that was written last."""
    if name == "gperftools":
        if not shutil.which("go"):
            return None
        rows = [row.split() for row in run(["go", "tool", "pprof", "-top", "-unit=ns", SUBJECT,
                                            OUTPUT]).splitlines()]
        return [sum(float(row[3].removesuffix("ns")) for row in rows if row[5:] == [function])
                for function in functions]
    text = (our_report("--format", "folded") if name == OURS
            else OUTPUT.with_suffix(".collapsed").read_text())
    stacks = [line.rsplit(" ", 1) for line in text.splitlines()]
    return [sum(float(weight) for stack, weight in stacks if function in stack.split(";"))
            for function in functions]


@dataclasses.dataclass
class Rounds:
    """The figures of several contenders, measured in turn so that drift hits all alike."""

    figures: dict[str, list[Figures]]

    @classmethod
    def of(cls, names: list[str], count: int, measure: Callable[[str], Figures]) -> "Rounds":
        figures: dict[str, list[Figures]] = {name: [] for name in names}
        for _ in range(count):
            for name in names:
                figures[name].append(measure(name))
        return cls(figures)

    def median(self, name: str, key: str) -> float:
        return statistics.median(each[key] for each in self.figures[name])

    def show(self, title: str, key: str, unit: str, scale: float = 1, less: str = "") -> None:
        """Median, spread and ratio to ours, after taking off that round's figure of less."""
        def net(name: str) -> list[float]:
            return sorted((each[key] - (self.figures[less][number][key] if less else 0)) * scale
                          for number, each in enumerate(self.figures[name]))

        ours = statistics.median(net(OURS)) if OURS in self.figures else 0
        print(title)
        for name, rounds in self.figures.items():
            if name == less or key not in rounds[0]:
                continue
            values = net(name)
            middle = statistics.median(values)
            ratio = f"{middle / ours:8.1f}x ours" if ours > 0 and middle > 0 else ""
            quarter = len(values) // 4
            spread = f"({values[quarter]:.2f} to {values[-1 - quarter]:.2f})" * (len(values) > 1)
            print(f"  {name:28}{middle:10.2f} {unit:7}{spread:22}{ratio * (name != OURS)}",
                  flush=True)
