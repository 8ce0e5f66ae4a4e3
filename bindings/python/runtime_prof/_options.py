"""Keyword arguments as the library's option text. The library alone knows the options."""

import datetime
import os
import threading
from collections.abc import Iterable, Iterator, Mapping

Item = str | int | float | datetime.timedelta | os.PathLike[str] | threading.Thread
Option = Item | Iterable[Item] | None


def _item_text(name: str, value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, (str, int)):
        return str(value)
    if isinstance(value, float):
        return f"{value:.9f}".rstrip("0").rstrip(".")  # the library reads no exponents
    if isinstance(value, datetime.timedelta):
        return f"{value // datetime.timedelta(microseconds=1)}us"
    if isinstance(value, (os.PathLike, bytes)):
        return os.fsdecode(value)
    if isinstance(value, threading.Thread):
        if value.native_id is None:
            raise ValueError(f"{name}: {value.name} has not started")
        return str(value.native_id)
    raise TypeError(f"{name}: expected text, a number or a list, not {type(value).__name__}")


def _texts(name: str, value: Option) -> Iterator[str]:
    if isinstance(value, Iterable) and not isinstance(value, (str, bytes)):
        items = [_item_text(name, item) for item in value]
        yield from items if name == "file" else ["+".join(items)]
    elif value is not None:
        yield _item_text(name, value)


def encode(options: Mapping[str, Option], head: str = "") -> bytes:
    """The options after head, a verb. None leaves an option at its default."""
    words = [head] if head else []
    for name, value in options.items():
        if not name.replace("-", "_").isidentifier():
            raise ValueError(f"unknown option {name!r}")
        for text in _texts(name, value):
            if "\0" in text:
                raise ValueError(f"{name}: the value holds a NUL")
            words.append(name + '="' + text.replace('"', '""') + '"')
    return os.fsencode(",".join(words))


def decode(output: bytes) -> str:
    return output.decode("utf-8", "surrogateescape")
