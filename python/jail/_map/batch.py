"""Runs a job, on whichever worker it has reached."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from subprocess import PIPE
from typing import Any

from .._descriptors import read_to_ends, unnamed_file
from .._folders import TemporaryWorkspace, sweep
from .._popen import Popen
from .._report import JailError, with_report
from .files import collect, deliver
from .job import Order

#: What a job has unless a keyword says otherwise, whatever its profile says.
_DEFAULTS = {"workspace_mount": "/workspace", "prompt": False, "die_with_caller": True}

#: The fields of a `JobResult`, but for the job, which need not travel back.
Fields = dict[str, Any]


class Batch:
    """The jobs of one call of `map`. A copy in another process knows only those that it runs."""

    def __init__(self, max_output: int, name: str | None = None) -> None:
        self._max_output = max_output
        self._name = name or os.urandom(16).hex()
        self._owner = os.getpid()
        self._stopped = False
        #: For each thread that is at a job, the jail if it has been started.
        self._running: dict[int, Popen[bytes] | None] = {}
        self._changed = threading.Condition()

    def __reduce__(self) -> tuple[type["Batch"], tuple[int, str]]:
        return Batch, (self._max_output, self._name)

    def run_job(self, order: Order) -> Fields:
        """Run one job. A failure is returned, since some executors log or retry what is raised."""
        try:
            with self._at_work(), contextlib.closing(TemporaryWorkspace()) as workspace:
                _sweep_once(self._name)
                deliver(workspace.path, order.files)
                fields = self._run_command(order, workspace.path)
                files, missing = collect(workspace.path, order.collect, self._max_output)
                return {**fields, "files": files, "missing": missing}
        except Exception as error:
            return {"error": error.with_traceback(None)}

    def stop(self) -> None:
        """Kill this process's jobs, wait until their workspaces have gone, and start no more."""
        if os.getpid() != self._owner:
            return
        with self._changed:
            self._stopped = True
            for process in filter(None, list(self._running.values())):
                process.kill()
            # The garbage collector may call this on a thread that is at a job.
            self._changed.wait_for(lambda: self._running.keys() <= {threading.get_ident()})

    @contextlib.contextmanager
    def _at_work(self) -> Iterator[None]:
        try:
            self._register(None)
            yield
        finally:
            with self._changed:
                self._running.pop(threading.get_ident(), None)
                self._changed.notify_all()

    def _register(self, process: Popen[bytes] | None) -> None:
        with self._changed:
            if self._stopped:
                raise CancelledError
            self._running[threading.get_ident()] = process

    def _run_command(self, order: Order, workspace: str) -> Fields:
        with _start(order, workspace) as process:
            try:
                self._register(process)
                fields = _read_outputs(process, self._max_output)
            except BaseException:
                process.kill()
                process.wait()
                raise
        report = process.report
        if report and report.outcome == "error":
            raise with_report(JailError(report.message), report)
        return {**fields, "returncode": process.returncode, "report": report}


@functools.lru_cache
def _sweep_once(batch: str) -> None:
    """Sweep at this process's first job of a batch."""
    sweep()


def _start(order: Order, workspace: str) -> Popen[bytes]:
    settings = {**_DEFAULTS, **order.settings, "workspace": workspace, "workspace_mode": "write"}
    stdin = unnamed_file(order.input)
    try:
        return Popen(order.argv, stdin=stdin, stdout=PIPE, stderr=PIPE, **settings)
    finally:
        os.close(stdin)


def _read_outputs(process: Popen[bytes], size: int) -> Fields:
    """Read both pipes to their ends, and keep the first `size` bytes of each."""
    kept = bytearray(), bytearray()
    truncated = False
    for place, chunk in read_to_ends(process.stdout, process.stderr):
        room = size - len(kept[place])
        kept[place].extend(chunk[:room])
        truncated |= len(chunk) > room
    return {"stdout": bytes(kept[0]), "stderr": bytes(kept[1]), "truncated": truncated}
