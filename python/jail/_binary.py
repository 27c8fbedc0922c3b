"""Finds the `jail` program."""

import os

from ._report import JailError

_BUNDLED = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_bin", "jail")


def find_binary() -> str:
    """Return the absolute path of $JAIL_BINARY, or the package's own copy, or the one on PATH."""
    if chosen := os.environ.get("JAIL_BINARY"):
        return os.path.abspath(chosen)
    # A relative entry may lead into a workspace, where a jailed command can plant a program.
    folders = filter(os.path.isabs, os.get_exec_path())
    for path in (_BUNDLED, *(os.path.join(folder, "jail") for folder in folders)):
        if os.path.isfile(path) and os.access(path, os.X_OK):
            return path
    raise JailError("cannot find the jail program: install it on PATH, or set JAIL_BINARY")
