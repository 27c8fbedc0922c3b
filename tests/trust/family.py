"""Follow a test's own processes, in far less time than a walk of /proc takes."""

import contextlib
import os
import select
import signal
import time
from pathlib import Path

from support import PATIENCE, proc_status
from support.processes import GONE, children, reap_the_dead


def tree(pid):
    """Return a process and all that descend from it, parents first."""
    return [pid, *(member for child in children(pid) for member in tree(child))]


def name(pid):
    """Return a process's name, or None if it has gone."""
    with contextlib.suppress(*GONE):
        return Path(f"/proc/{pid}/comm").read_text().rstrip("\n")
    return None


def status(pid):
    """Return the fields of /proc/PID/status, or none if the process has gone."""
    with contextlib.suppress(*GONE):
        return proc_status(Path(f"/proc/{pid}/status").read_text())
    return {}


def descriptors(pid):
    """Return {number: target} for what a process has open."""
    found = {}
    with contextlib.suppress(*GONE):
        for fd in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(*GONE):
                found[int(fd)] = os.readlink(f"/proc/{pid}/fd/{fd}")
    return found


def has_ended(pidfd, patience=0):
    """Tell whether a process ends within that many seconds."""
    return bool(select.select([pidfd], [], [], patience)[0])


def soon(condition, patience=PATIENCE):
    """As `processes.eventually`, for what usually takes less than a millisecond."""
    began = time.monotonic()
    while not (value := condition()) and (waited := time.monotonic() - began) < patience:
        time.sleep(min(0.01, waited / 8))
    return value


class Family:
    """The processes that pytest starts or, as a subreaper, adopts from now on."""

    def __init__(self):
        self._bystanders = set(children(os.getpid()))

    def members(self):
        """Return their pids, parents first."""
        eldest = [pid for pid in children(os.getpid()) if pid not in self._bystanders]
        return [member for pid in eldest for member in tree(pid)]

    def named(self, wanted):
        """Return the pids of those that have this name."""
        return [pid for pid in self.members() if name(pid) == wanted]

    def kill(self, pid):
        """Kill a member, and tell whether it was alive. Its pid cannot be reused meanwhile."""
        with contextlib.suppress(*GONE), contextlib.ExitStack() as stack:
            pidfd = os.pidfd_open(pid)
            stack.callback(os.close, pidfd)
            if pid in self.members() and not has_ended(pidfd):
                signal.pidfd_send_signal(pidfd, signal.SIGKILL)
                return True
        return False

    def survivors(self, *started, patience=PATIENCE):
        """Wait for all to end, and return {pid: name} for those that had to be killed.

        `started` are the `Popen` objects among them, which must get their own status.
        """
        if soon(lambda: self._reap(started), patience):
            return {}
        found = {pid: name(pid) for pid in self.members()}
        self.end(*started)
        return found

    def end(self, *started):
        """Kill and reap them all."""
        soon(lambda: not [self.kill(pid) for pid in self.members()] or self._reap(started))

    def _reap(self, started):
        own = {process.pid for process in started if process.poll() is None}
        reap_the_dead(spared=self._bystanders | own)
        return not self.members()
