"""A job's workspace on the worker: made, filled, read and removed.

It lies within a private folder, since the command can change the workspace's own mode. That folder
is locked while in use, so one with no lock was left by a worker that was killed.
"""

import contextlib
import fcntl
import os
import stat
import tempfile
from collections.abc import Iterable, Iterator, Mapping

from .._folders import remove_folder

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_WORKSPACE = "workspace"


@contextlib.contextmanager
def fresh_workspace(files: Mapping[str, bytes]) -> Iterator[str]:
    """Give the path of a new folder that holds these files, and remove it afterwards."""
    with contextlib.ExitStack() as stack:
        private = tempfile.mkdtemp(prefix=_prefix())
        try:
            lock = stack.enter_context(_opened(private, _FOLDER))
            # Where the file system has no locks, nothing is swept either.
            with contextlib.suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_EX)
            workspace = os.path.join(private, _WORKSPACE)
            os.mkdir(workspace)
            for name, data in files.items():
                path = os.path.join(workspace, name)
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with open(path, "xb") as file:
                    file.write(data)
            yield workspace
        finally:
            remove_folder(private)


def sweep() -> None:
    """Remove the workspaces that this user's killed workers have left."""
    folder, prefix = tempfile.gettempdir(), _prefix()
    try:
        names = [name for name in os.listdir(folder) if name.startswith(prefix)]
    except OSError:
        return
    for name in names:
        path = os.path.join(folder, name)
        with contextlib.suppress(OSError), _opened(path, _FOLDER) as fd:
            # One with no workspace yet may be about to be locked.
            if os.fstat(fd).st_uid == os.geteuid() and os.listdir(fd) == [_WORKSPACE]:
                fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                remove_folder(path)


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
        fd = stack.enter_context(_opened(workspace, _FOLDER))
        for part in filter(None, name.split("/")):
            if stat.S_ISLNK(os.lstat(part, dir_fd=fd).st_mode):
                raise OSError("Is a symbolic link, or lies behind one")
            # Without O_NONBLOCK, opening a FIFO would wait for ever.
            fd = stack.enter_context(_opened(part, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, fd))
        status = os.fstat(fd)
        if not stat.S_ISREG(status.st_mode):
            raise OSError("Not a regular file")
        if status.st_size > room:
            raise OSError(f"Has {status.st_size} bytes, and max_output leaves room for {room}")
        with open(fd, "rb", closefd=False) as file:
            return file.read(status.st_size)


@contextlib.contextmanager
def _opened(path: str, flags: int, folder: int | None = None) -> Iterator[int]:
    fd = os.open(path, flags, dir_fd=folder)
    try:
        yield fd
    finally:
        os.close(fd)


def _prefix() -> str:
    # Machines may share a temporary folder, and not see each other's locks.
    return f"jail-job-{os.uname().nodename}-"
