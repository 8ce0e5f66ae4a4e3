"""usage: storm.py SECONDS [MODES]

Samples at 0.1 ms whatever keeps CPython's chain of frames in motion. Fails if a result is wrong,
or if a stack that is not marked as truncated holds a call that this program never makes.
"""

import asyncio
import collections
import concurrent.futures
import ctypes
import sys
import threading
import time

import runtime_prof

CALLERS = {
    "leaf": {"recursion", "numbers", "compare", "step", "made", "Point.__init__", "callbacks"},
    "recursion": {"recursion", "repeat", "threads"},
    "numbers": {"relay"},
    "relay": {"generators"},
    "compare": {"callbacks"},
    "step": {"task"},
    "made": {"functions"},
    "Point.__init__": {"objects"},
}


def leaf(value):
    return value


def recursion(depth=300):
    return recursion(depth - 1) if depth else leaf(True)


def numbers():
    for number in range(100):
        yield leaf(number)


def relay():
    yield from numbers()


def generators():
    return sum(relay()) == 4950


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_int), ctypes.POINTER(ctypes.c_int))
def compare(left, right):
    return leaf(left[0] - right[0])


def callbacks(qsort=ctypes.CDLL(None).qsort):
    array = (ctypes.c_int * 8)(*range(8, 0, -1))
    qsort(array, 8, 4, compare)
    return array[:] == sorted(array) and sum(map(leaf, range(1000))) == 499500


async def step():
    await asyncio.sleep(0)
    return leaf(1)


async def task():
    return await step() + await step()


async def gather():
    return await asyncio.gather(*[task() for _ in range(20)])


def coroutines():
    return sum(asyncio.run(gather())) == 40


def functions():
    scope = {"leaf": leaf}
    exec("def made(n):\n for i in range(n): leaf(i)\n return n", scope)
    return scope.pop("made")(200) == 200


class Point:
    def __init__(self):
        self.cycle = leaf(self)


def objects():
    for _ in range(100):
        point = Point()
    return point.cycle is point


def threads():
    thread = threading.Thread(target=generators)
    thread.start()
    thread.join()
    return recursion(20)


def repeat(work, end):
    while time.monotonic() < end:
        assert work(), work


def wrong_calls(stack):
    names = [frame.function for frame in stack.frames if frame.kind == "guest"]
    for caller, callee in zip(["nothing"] + names, names):
        if callee in CALLERS and caller not in CALLERS[callee]:
            yield caller, callee


def main(seconds, modes="cpu+wall+alloc+live"):
    works = [recursion, generators, callbacks, coroutines, functions, objects, threads]
    with runtime_prof.profiling(mode=modes, interval="0.1ms", depth=512) as run:
        end = time.monotonic() + float(seconds)
        with concurrent.futures.ThreadPoolExecutor(len(works)) as pool:
            list(pool.map(repeat, works, [end] * len(works)))
    wrong, truncated = collections.Counter(), 0
    for stack in run.profile.stacks():
        if any(frame.function == "[truncated]" for frame in stack.frames):
            truncated += stack.samples
        else:
            wrong.update({call: stack.samples for call in wrong_calls(stack)})
    print(f"{run.profile.samples()} samples, {truncated} truncated, wrong calls: {dict(wrong)}")
    assert any(run.profile.weight("leaf", mode).total for mode in run.profile.modes)
    assert not wrong


if __name__ == "__main__":
    main(*sys.argv[1:])
