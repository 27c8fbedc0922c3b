"""Runs a command to its end, adding as little time of its own as Python can."""

import os
import select
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Sequence

TIMEOUT_SECONDS = 60

#: Says that it has started, and then waits for the end of its input.
WAITER = ["sh", "-c", "echo; exec cat"]


class CommandError(Exception):
    """A command did not succeed, so its time would mean nothing."""

    @property
    def reason(self) -> str:
        """The first line that the command printed, or else what happened to it."""
        what, *output = str(self).splitlines()
        return output[0] if output else what.partition(": ")[0]


def run(argv: Sequence[str]) -> bytes:
    """Run a program, named by its path, and return its stdout and stderr together.

    Given a timeout, `subprocess.run` polls for the exit with sleeps as long as what we measure.
    """
    reader, writer = os.pipe()
    try:
        try:
            streams = [
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                (os.POSIX_SPAWN_DUP2, writer, 1),
                (os.POSIX_SPAWN_DUP2, writer, 2),
            ]
            pid = os.posix_spawn(argv[0], list(argv), os.environb, file_actions=streams)
        finally:
            os.close(writer)
        output = _collect(pid, reader)
    finally:
        os.close(reader)

    if output is None:
        os.kill(pid, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if output is None:
        raise CommandError(f"still running after {TIMEOUT_SECONDS} s: {shlex.join(argv)}")
    if status != 0:
        text = output.decode(errors="replace")
        raise CommandError(f"exit status {status}: {shlex.join(argv)}\n{text}".rstrip())
    return output


def start_waiter(
    argv: Sequence[str], prepare: Callable[[], None] | None = None
) -> subprocess.Popen[bytes]:
    """Start a program that runs WAITER, and return once that has started."""
    pipe = subprocess.PIPE
    child = subprocess.Popen(
        argv, bufsize=0, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, preexec_fn=prepare
    )
    assert child.stdout
    if (line := child.stdout.readline()) != b"\n":
        child.communicate()
        raise CommandError(f"did not start: {shlex.join(argv)}\n{line.decode()}".rstrip())
    return child


def _collect(pid: int, pipe: int) -> bytes | None:
    """Read the pipe to its end and wait for the exit. Returns None if time runs out first."""
    deadline = time.monotonic() + TIMEOUT_SECONDS

    def ready(fd: int) -> bool:
        left = deadline - time.monotonic()
        return left > 0 and bool(select.select([fd], [], [], left)[0])

    output = bytearray()
    pidfd = os.pidfd_open(pid)
    try:
        while ready(pipe) and (chunk := os.read(pipe, 1 << 16)):
            output += chunk
        return bytes(output) if ready(pidfd) else None
    finally:
        os.close(pidfd)
