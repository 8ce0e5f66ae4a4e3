"""What a thread says about its own samples: labels and pauses."""

import contextlib
import functools
import inspect
import threading
import types
from collections.abc import Callable, Coroutine, Generator, Iterator
from typing import Any, TypeVar, cast

import _runtime_prof as native

Function = TypeVar("Function", bound=Callable[..., Any])
Labels = dict[str, str]


class _Current(threading.local):
    """The library cannot be asked for a thread's labels, so they are kept here too."""

    labels: Labels = {}  # replaced, never changed
    outer: tuple[Labels, ...] = ()  # what each open with block will restore


_current = _Current()


def _apply(wanted: Labels) -> None:
    present = _current.labels
    for key in present:
        if present[key] != wanted.get(key):
            native.thread_label(key, None)
    _current.labels = wanted
    try:
        for key in wanted:
            if wanted[key] != present.get(key):
                native.thread_label(key, wanted[key])
    except ValueError:
        _apply(present)
        raise


def _switch(state: tuple[Labels, tuple[Labels, ...]]) -> tuple[Labels, tuple[Labels, ...]]:
    before = _current.labels, _current.outer
    _apply(state[0])
    _current.outer = state[1]
    return before


@types.coroutine
def _carry(coroutine: Coroutine[Any, Any, Any], own: Labels) -> Generator[Any, Any, Any]:
    """Runs a coroutine with labels that are set only while it is not suspended."""
    state: tuple[Labels, tuple[Labels, ...]] = ({**_current.labels, **own}, ())
    step: Callable[[Any], Any] = coroutine.send
    argument = None
    while True:
        outside = _switch(state)
        try:
            awaited = step(argument)
        except StopIteration as end:
            return end.value
        finally:
            state = _switch(outside)
        try:
            step, argument = coroutine.send, (yield awaited)
        except BaseException as error:
            step, argument = coroutine.throw, error


class labels:
    """Labels this thread's samples in a with block, or in each call of a decorated function.

    Blocks nest, and None takes a label away. A decorated coroutine function keeps its labels,
    and those of with blocks inside it, to itself while other tasks run.
    """

    def __init__(self, /, **labels: object) -> None:
        self._labels = {key: "" if value is None else str(value) for key, value in labels.items()}

    def __enter__(self) -> None:
        before = _current.labels
        _apply({**before, **self._labels})
        _current.outer += (before,)

    def __exit__(self, *exception: object) -> None:
        outer = _current.outer
        if outer:  # a generator may leave the block on another thread
            _apply(outer[-1])
            _current.outer = outer[:-1]

    def __call__(self, function: Function) -> Function:
        def labelled(*arguments: object, **keywords: object) -> object:
            with self:
                return function(*arguments, **keywords)

        async def labelled_coroutine(*arguments: object, **keywords: object) -> object:
            return await _carry(function(*arguments, **keywords), self._labels)

        wrapper = labelled_coroutine if inspect.iscoroutinefunction(function) else labelled
        return cast(Function, functools.wraps(function)(wrapper))


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Keeps what this thread does in a with block out of every profile."""
    native.thread_pause()
    try:
        yield
    finally:
        native.thread_resume()
