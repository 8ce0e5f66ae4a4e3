"""Loads the binding into each Python that rtprof run starts, then the sitecustomize that this
file hides. Any Python may read it, even 2.7, so its types are in comments."""

import os
import sys


def _leave_warning(error):
    # type: (Exception) -> None
    """rtprof shows it. Our standard error may be a pipe that the parent is parsing."""
    version = sys.version.split()[0]
    if "t" in getattr(sys, "abiflags", ""):
        version += " (free-threaded)"
    is_absent = str(error).startswith("No module named")
    cause = "runtime_prof is not installed for it" if is_absent else str(error)
    try:
        with os.fdopen(os.open(os.environ["RTPROF_WARNINGS"], os.O_WRONLY | os.O_APPEND),
                       "w") as out:
            out.write("Python %s at %s shows only native frames: %s; pip can install it for "
                      "CPython 3.11 to 3.15 with the GIL\n" % (version, sys.executable, cause))
    except (EnvironmentError, KeyError, UnicodeError):
        pass


def _load_binding():
    # type: () -> None
    try:
        __import__("_runtime_prof")
    except Exception as error:
        _leave_warning(error)


def _load_hidden():
    # type: () -> None
    folder = os.path.dirname(os.path.realpath(__file__))
    own = [(index, entry) for index, entry in enumerate(sys.path)
           if os.path.realpath(entry) == folder]
    for _, entry in own:
        sys.path.remove(entry)
    module = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if "sitecustomize" not in (getattr(error, "name", None) or str(error)):
            raise
    finally:
        sys.modules.setdefault("sitecustomize", module)
        for index, entry in own:
            sys.path.insert(index, entry)


if "RTPROF" in os.environ:
    _load_binding()
_load_hidden()
