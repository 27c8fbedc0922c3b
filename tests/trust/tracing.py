"""Give strace one process of a tree, from its first system call.

strace counts the `when=` of an injection in each process apart. Under `strace -f`, the third openat
would fail in all of them, and the first to meet it would hide the others. So we follow the tree
with ptrace as far as the birth of the one that is wanted, and hand it over while it is stopped.

A *lineage* is the way to a process: a number leads to that child, in order of birth, and EXEC
waits for the next execve.
"""

import contextlib
import ctypes
import dataclasses
import os
import re
import signal
import subprocess
import threading
from pathlib import Path

from support import PATIENCE
from trust import family

EXEC = "exec"

#: Starts its arguments, once a `Tracer` is ready.
HELD = ["sh", "-c", 'kill -STOP $$; exec "$@"', "sh"]

_CONTINUE, _DETACH, _GET_EVENT_MESSAGE, _SEIZE = 7, 17, 0x4201, 0x4206
_BIRTHS, _EXECS = (1, 2, 3), (4,)
_OPTIONS = sum(1 << event for event in _BIRTHS + _EXECS)
_WALL = 0x40000000

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = [ctypes.c_long] * 4


@dataclasses.dataclass(frozen=True)
class Call:
    """A line of a trace. `nth` counts the process's calls of that name, from 1."""

    time: float
    name: str
    nth: int
    text: str


def read_trace(path):
    """Return the calls in a file that `strace -ttt` wrote."""
    calls, counts = [], {}
    for time, text, name in re.findall(r"^([\d.]+) ((\w+)\(.*)", Path(path).read_text(), re.M):
        counts[name] = counts.get(name, 0) + 1
        calls.append(Call(float(time), name, counts[name], text))
    return calls


def attach(pid, output, *options):
    """Start strace on a process, and return it once it is attached. It lets go at an execve."""
    words = ["strace", "-qq", "-ttt", "-b", "execve", "-o", output, *options, "-p", str(pid)]
    strace = subprocess.Popen(words, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    family.soon(lambda: strace.poll() is not None or _status(pid, "TracerPid") == str(strace.pid))
    return strace


class Tracer(threading.Thread):
    """Traces the process at a lineage below `pid`, which must have been started through HELD."""

    def __init__(self, pid, lineage, output, *options):
        super().__init__(daemon=True)
        self._pid, self._lineage, self._arguments = pid, lineage, (output, *options)
        self._strace = None
        Path(output).write_text("")
        self.start()

    def run(self):
        # The process that was wanted may never be born.
        with contextlib.suppress(ProcessLookupError, ChildProcessError):
            self._hand_over(*self._follow())

    def finish(self):
        """Wait until the trace is complete, and tell whether that happened promptly."""
        self.join(PATIENCE)
        return not self.is_alive() and family.soon(
            lambda: not self._strace or self._strace.poll() is not None
        )

    def _follow(self):
        """Return the process, and its parent if that is still held. Both are in a ptrace stop."""
        pid, parent = self._pid, None
        os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        _ptrace(_SEIZE, pid, _OPTIONS)
        _next_stop(pid)
        os.kill(pid, signal.SIGCONT)
        for step in self._lineage:
            if parent:
                _ptrace(_DETACH, parent)
            parent = None
            if step == EXEC:
                _run_until(pid, _EXECS)
                continue
            for _ in range(step - 1):
                _ptrace(_DETACH, _run_until(pid, _BIRTHS))
            parent, pid = pid, _run_until(pid, _BIRTHS)
        return pid, parent

    def _hand_over(self, pid, parent):
        # The parent is held meanwhile, so that it never sees its child stopped.
        try:
            os.kill(pid, signal.SIGSTOP)
            _ptrace(_DETACH, pid)
            family.soon(lambda: _status(pid, "State")[0] in "TZ")
            self._strace = attach(pid, *self._arguments)
            os.kill(pid, signal.SIGCONT)
        finally:
            if parent:
                _ptrace(_DETACH, parent)


def _status(pid, field):
    if not (status := family.status(pid)):
        raise ProcessLookupError(pid)
    return status[field]


def _ptrace(request, pid, data=0):
    if _libc.ptrace(request, pid, 0, data) < 0:
        raise OSError(ctypes.get_errno(), "ptrace")


def _next_stop(pid):
    """Return the status of the next stop. An exit is left for the process's parent."""
    if os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT | _WALL).si_code != os.CLD_TRAPPED:
        raise ProcessLookupError(pid)
    return os.waitpid(pid, _WALL)[1]


def _run_until(pid, events):
    """Let a process run up to one of the events. Return the child, if that was a birth."""
    number = 0
    while True:
        _ptrace(_CONTINUE, pid, number)
        status = _next_stop(pid)
        event, child = status >> 16, ctypes.c_ulong()
        number = 0 if event else os.WSTOPSIG(status)
        if event in _BIRTHS:
            _ptrace(_GET_EVENT_MESSAGE, pid, ctypes.addressof(child))
            _next_stop(child.value)
        if event in events:
            return child.value
        if event in _BIRTHS:
            _ptrace(_DETACH, child.value)
