"""How much the Lisp binding slows SBCL, beside sb-sprof.

Usage: python3 bench/lisp.py BUILD_DIR [SECONDS_FOR_EACH_FIGURE]
SBCL names another SBCL. Runs with the profiler off and on alternate in one process, and each
figure is the median ratio of their CPU times, with the standard error of that median.
"""

import os
import pathlib
import shutil
import statistics
import subprocess
import sys
import tempfile

SOURCE = pathlib.Path(__file__).resolve().parent.parent
SBCL = os.environ.get("SBCL", "sbcl")
PROFILERS = {"RUNTIME-PROF": '(asdf:load-system "runtime-prof")', "SB-SPROF": "(require :sb-sprof)"}
CASES = [("calls", "cpu", 0.01), ("deep", "cpu", 0.01), ("conses", "cpu", 0.01),
         ("conses", "alloc", 0.01)]


def slowdown(package: str, case: tuple[str, str, float], seconds: float,
             environment: dict[str, str]) -> str:
    workload, mode, interval = case
    forms = ['(require "asdf")', PROFILERS[package], f'(load "{SOURCE}/bench/lisp.lisp")',
             f"""(compare "{package}" '{workload} {seconds} :mode :{mode}
                          :sample-interval {interval} :max-samples 10000000)"""]
    done = subprocess.run([SBCL, "--noinform", "--no-userinit", "--non-interactive",
                           *(word for form in forms for word in ("--eval", form))],
                          env=environment, capture_output=True, text=True, check=False)
    if done.returncode and package == "SB-SPROF":
        return "failed"
    if done.returncode:
        sys.exit(done.stderr)
    pairs = [line.split()[1:] for line in done.stdout.splitlines() if line.startswith("pair ")]
    percents = [100 * (int(profiled) / int(plain) - 1) for plain, profiled in pairs]
    median = statistics.median(percents)
    # 1.86 times the median deviation is the standard error of a median, times the root of n.
    error = 1.86 * statistics.median(abs(x - median) for x in percents) / len(percents) ** 0.5
    return f"{median:+.1f}% ± {error:.1f}"


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    if not shutil.which(SBCL):
        print(f"skipped: {SBCL} is missing")
        return
    seconds = float(sys.argv[2]) if len(sys.argv) > 2 else 3.5
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "CL_SOURCE_REGISTRY": str(SOURCE / "bindings/lisp"),
                       "RUNTIME_PROF_LIBDIR": os.path.abspath(sys.argv[1]), "XDG_CACHE_HOME": cache}
        print(f"{'workload':10}{'mode':14}" + "".join(f"{name.lower():>16}" for name in PROFILERS))
        for case in CASES:
            mode = "alloc" if case[1] == "alloc" else f"{case[1]}, {case[2] * 1000:g} ms"
            figures = (slowdown(package, case, seconds, environment) for package in PROFILERS)
            print(f"{case[0]:10}{mode:14}" + "".join(f"{x:>16}" for x in figures), flush=True)


if __name__ == "__main__":
    main()
