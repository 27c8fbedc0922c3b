"""Puts a job's files into its workspace, and takes the wanted ones out."""

import contextlib
import os
import stat
from collections.abc import Iterable, Mapping

#: Without O_NONBLOCK, opening a FIFO would wait for ever.
_CAREFULLY = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


def deliver(workspace: str, files: Mapping[str, bytes]) -> None:
    """Write files into a workspace where nothing has run yet."""
    for name, data in files.items():
        path = os.path.join(workspace, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "xb") as file:
            file.write(data)


def collect(
    workspace: str, names: Iterable[str], room: int
) -> tuple[dict[str, bytes], dict[str, str]]:
    """Read files of `room` bytes in all. Gives their contents, and why the others are missing."""
    files, missing = {}, {}
    for name in names:
        try:
            files[name] = _read(workspace, name, room)
            room -= len(files[name])
        except OSError as error:
            missing[name] = error.strerror or str(error)
    return files, missing


def _read(workspace: str, name: str, room: int) -> bytes:
    """Read a regular file. The command made the path, so no step of it may be a link."""
    with contextlib.ExitStack() as stack:
        fd = os.open(workspace, _CAREFULLY)
        stack.callback(os.close, fd)
        for part in filter(None, name.split("/")):
            if stat.S_ISLNK(os.lstat(part, dir_fd=fd).st_mode):
                raise OSError("Is a symbolic link, or lies behind one")
            fd = os.open(part, _CAREFULLY, dir_fd=fd)
            stack.callback(os.close, fd)
        status = os.fstat(fd)
        if not stat.S_ISREG(status.st_mode):
            raise OSError("Not a regular file")
        if status.st_size > room:
            raise OSError(f"Has {status.st_size} bytes, and max_output leaves room for {room}")
        with open(fd, "rb", closefd=False) as file:
            return file.read(status.st_size)
