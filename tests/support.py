"""What the script tests share. A test file ends with support.main().

make check sets SOURCE and BUILD; by hand they default to this checkout and its build/.
"""

import collections
import math
import os
import pathlib
import shutil
import signal
import subprocess
import tempfile
import time
import unittest

SOURCE = pathlib.Path(os.environ.get("SOURCE", pathlib.Path(__file__).resolve().parent.parent))
BUILD = pathlib.Path(os.environ.get("BUILD", SOURCE / "build")).resolve()
RTPROF = BUILD / "rtprof"
PRELOAD = BUILD / "libruntime-prof-preload.so"
PATIENCE = 120  # seconds; only a hang takes this long


def missing(what):
    """Skips the test, but fails it in CI, where everything is installed."""
    if os.environ.get("CI") == "true":
        raise AssertionError(f"{what} is missing")
    raise unittest.SkipTest(f"{what} is missing")


def require(tool):
    """The path of a program on PATH, or of a file that is given with a slash."""
    found = str(tool) if "/" in str(tool) and os.path.exists(tool) else shutil.which(tool)
    return found or missing(tool)


def spawn(*command, env=None, **options):
    """Starts a command in a process group of its own. env adds to the environment."""
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE,
               "start_new_session": True, **options}
    if options.setdefault("text", True):
        options.update(encoding="utf-8", errors="surrogateescape")
    added = {name: str(value) for name, value in (env or {}).items()}
    return subprocess.Popen([str(word) for word in command], env={**os.environ, **added}, **options)


def finish(process, status=0, input=None, timeout=PATIENCE):
    """Waits for a spawned command, and checks its exit status unless that is None."""
    with process:
        try:
            out, error = process.communicate(input, timeout)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise AssertionError(f"{process.args} hung: {process.communicate()}") from None
    if status is not None and process.returncode != status:
        raise AssertionError(f"{process.args}: expected status {status}, saw {process.returncode}"
                             f"\n--- output\n{out[-4000:] if out else ''}\n--- error\n{error}")
    return subprocess.CompletedProcess(process.args, process.returncode, out, error)


def run(*command, status=0, input=None, timeout=PATIENCE, **options):
    """Runs a command to its end; the result has stdout, stderr and returncode."""
    if input is not None:
        options["stdin"] = subprocess.PIPE
    return finish(spawn(*command, **options), status, input, timeout)


def rtprof(*arguments, **options):
    return run(RTPROF, *arguments, **options)


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"waited in vain for {what}")
        time.sleep(0.01)


def parse_folded(text):
    """Folded stacks as a Counter from tuples of frames, root first, to their weights."""
    stacks = collections.Counter()
    for line in filter(None, text.split("\n")):
        frames, weight = line.rsplit(" ", 1)
        stacks[tuple(frames.split(";"))] += int(weight)
    return stacks


def folded(path, *options):
    """The stacks of a stored profile, by way of rtprof report."""
    return parse_folded(rtprof("report", path, "--format", "folded", *options).stdout)


def names(frame, function):
    """Whether a folded frame, which may go on with a file and line, is that function's."""
    return frame == function or frame.startswith(function + " ")


def total_weight(stacks, function=None):
    """The weight of the stacks that hold the function, or of all."""
    return sum(weight for stack, weight in stacks.items()
               if function is None or any(names(frame, function) for frame in stack))


def self_weight(stacks, function):
    return sum(weight for stack, weight in stacks.items() if names(stack[-1], function))


class TestCase(unittest.TestCase):
    """Gives each test an empty folder, self.folder."""

    def setUp(self):
        self.folder = pathlib.Path(tempfile.mkdtemp(prefix="runtime-prof-test-"))
        self.addCleanup(shutil.rmtree, self.folder, ignore_errors=True)

    def write(self, name, content):
        path = self.folder / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def assert_share(self, part, whole, expected, samples, slack=0.0):
        """part / whole is within five standard errors of the expected share, plus slack."""
        self.assertGreater(samples, 0, "no samples")
        tolerance = 5 * math.sqrt(expected * (1 - expected) / samples) + slack
        self.assertAlmostEqual(part / whole, expected, delta=tolerance,
                               msg=f"share of {part} in {whole}, from {samples} samples")


def main():
    unittest.main(verbosity=2)
