"""`sandbox.commands`: shell commands, in the foreground or the background."""

from __future__ import annotations

import builtins
import contextvars
import dataclasses
import itertools
import os
import select
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, overload

from .._report import Report
from .errors import (
    CommandExitException,
    InvalidArgumentException,
    NotFoundException,
    SandboxException,
    TimeoutException,
)
from .output import Budget, Text
from .process import Process, Runner, explanation

Callback = Callable[[str], object]

_SHELL = ("bash", "-c", "--")
_FOREGROUND_SECONDS = 60
_STDIN_SECONDS = 60


@dataclasses.dataclass(frozen=True)
class CommandResult:
    """How a command ended. `report` is the jail's account of it."""

    stderr: str
    stdout: str
    exit_code: int
    error: str | None
    report: Report = dataclasses.field(repr=False)


class CommandHandle:
    """A command in the background. A thread reads its output, and calls the callbacks of `run`."""

    def __init__(self, pid: int, cmd: str) -> None:
        #: Names the command to `sandbox.commands`. It is not the id of a process.
        self.pid = pid
        self.cmd = cmd
        self._changed = threading.Condition()
        self._unread: tuple[list[str], list[str]] = ([], [])
        self._outcome: CommandResult | BaseException | None = None
        self._stdin: int | None = None
        self._stdin_lock = threading.Lock()

    def __iter__(self) -> Iterator[tuple[str | None, str | None, None]]:
        """Yield (stdout, None, None) and (None, stderr, None) until the command ends."""
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._outcome is not None or any(self._unread))
                stdout, stderr = map("".join, self._unread)
                self._unread = ([], [])
            if stdout:
                yield stdout, None, None
            if stderr:
                yield None, stderr, None
            if not stdout and not stderr:
                return

    def wait(
        self,
        on_pty: object = None,
        on_stdout: Callback | None = None,
        on_stderr: Callback | None = None,
    ) -> CommandResult:
        """Wait for the end, and return or raise as a command in the foreground does."""
        for stdout, stderr, _ in self:
            if stdout and on_stdout:
                on_stdout(stdout)
            if stderr and on_stderr:
                on_stderr(stderr)
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        assert self._outcome
        return self._outcome

    def kill(self) -> bool:
        """Kill the command and all that it started. Tell whether it was running."""
        was_running = self._process.kill()
        if threading.current_thread() is not self._thread:
            self._thread.join()
        return was_running

    def disconnect(self) -> None:
        """Do nothing: the command runs on whether or not anyone waits for it."""

    def send_stdin(self, data: str | bytes, request_timeout: float | None = None) -> None:
        """Write to a command that was started with `stdin=True`."""
        rest = memoryview(data.encode() if isinstance(data, str) else data)
        with self._stdin_lock:
            if self._stdin is None:
                raise SandboxException("the command has ended, or has no stdin: use stdin=True")
            poll = select.poll()
            poll.register(self._stdin, select.POLLOUT)
            while rest:
                if not poll.poll((request_timeout or _STDIN_SECONDS) * 1000):
                    raise TimeoutException("the command does not read its stdin")
                try:
                    rest = rest[os.write(self._stdin, rest) :]
                except BlockingIOError:
                    continue
                except BrokenPipeError:
                    raise SandboxException("the command has closed its stdin") from None

    def close_stdin(self, request_timeout: float | None = None) -> None:
        """Let the command read the end of its input."""
        with self._stdin_lock:
            if self._stdin is not None:
                os.close(self._stdin)
                self._stdin = None

    def _text(self, stream: int, budget: Budget | None, callback: Callback | None) -> Text:
        def deliver(text: str) -> None:
            if budget:
                with self._changed:
                    self._unread[stream].append(text)
                    if len(self._unread[stream]) % 4096 == 0:
                        self._unread[stream][:] = ["".join(self._unread[stream])]
                    self._changed.notify_all()
            if callback:
                callback(text)

        return Text(budget, deliver)

    def _follow(self, process: Process, stdin: bool, finish: Callable[[], CommandResult]) -> None:
        def follow() -> None:
            outcome: CommandResult | BaseException
            try:
                outcome = finish()
            except BaseException as error:
                outcome = error
            self.close_stdin()
            with self._changed:
                self._outcome = outcome
                self._changed.notify_all()

        self._process = process
        self._stdin = process.take_input(0) if stdin else None
        self._thread = threading.Thread(
            target=contextvars.copy_context().run, args=(follow,), name="jail-command", daemon=True
        )
        self._thread.start()


class Commands:
    """Runs commands with bash. They share the jail's files, but no shell variables."""

    def __init__(self, runner: Runner, lease: object) -> None:
        self._runner = runner
        self._lease = lease
        self._pids = itertools.count(1)
        self._background: dict[int, CommandHandle] = {}

    @overload
    def run(
        self,
        cmd: str,
        background: Literal[False] | None = None,
        envs: Mapping[str, str] | None = None,
        user: str | None = None,
        cwd: str | None = None,
        on_stdout: Callback | None = None,
        on_stderr: Callback | None = None,
        stdin: bool | None = None,
        timeout: float | None = ...,
        request_timeout: float | None = None,
        *,
        retain_output: bool = True,
        shell: Sequence[str] | None = None,
    ) -> CommandResult: ...

    @overload
    def run(
        self,
        cmd: str,
        background: Literal[True],
        envs: Mapping[str, str] | None = None,
        user: str | None = None,
        cwd: str | None = None,
        on_stdout: Callback | None = None,
        on_stderr: Callback | None = None,
        stdin: bool | None = None,
        timeout: float | None = ...,
        request_timeout: float | None = None,
        *,
        retain_output: bool = True,
        shell: Sequence[str] | None = None,
    ) -> CommandHandle: ...

    def run(
        self,
        cmd: str,
        background: bool | None = None,
        envs: Mapping[str, str] | None = None,
        user: str | None = None,
        cwd: str | None = None,
        on_stdout: Callback | None = None,
        on_stderr: Callback | None = None,
        stdin: bool | None = None,
        timeout: float | object | None = ...,
        request_timeout: float | None = None,
        *,
        retain_output: bool = True,
        shell: Sequence[str] | None = None,
    ) -> CommandResult | CommandHandle:
        """Run a command. A status other than 0 raises `CommandExitException`.

        `timeout` is 60 seconds in the foreground and none in the background; 0 or None is none.
        """
        check_user(user)
        if isinstance(shell, str):
            raise InvalidArgumentException('shell is a list, such as ["sh", "-c"]')
        if timeout is ...:
            timeout = None if background else _FOREGROUND_SECONDS
        seconds = check_timeout(timeout)
        budget = Budget(self._runner.max_output) if retain_output else None
        handle = CommandHandle(next(self._pids), cmd) if background else None
        stdout = handle._text(0, budget, on_stdout) if handle else Text(budget, on_stdout)
        stderr = handle._text(1, budget, on_stderr) if handle else Text(budget, on_stderr)
        process = Process(
            self._runner,
            [*(shell or _SHELL), cmd],
            {1: stdout.add, 2: stderr.add},
            [0] if handle and stdin else [],
            envs=envs,
            cwd=cwd,
            timeout=seconds,
        )
        if handle is None:
            return self._finish(process, stdout, stderr)

        def finish() -> CommandResult:
            try:
                return self._finish(process, stdout, stderr)
            finally:
                del self._background[handle.pid]

        self._background[handle.pid] = handle
        handle._follow(process, bool(stdin), finish)
        return handle

    def list(self, request_timeout: float | None = None) -> builtins.list[CommandHandle]:
        """Give the background commands that are running."""
        return list(self._background.values())

    def connect(self, pid: int) -> CommandHandle:
        """Find a background command that is running."""
        if handle := self._background.get(pid):
            return handle
        raise NotFoundException(f"no background command {pid} is running")

    def kill(self, pid: int, request_timeout: float | None = None) -> bool:
        """Kill a background command. Tell whether it was running."""
        handle = self._background.get(pid)
        return handle is not None and handle.kill()

    def send_stdin(self, pid: int, data: str | bytes, request_timeout: float | None = None) -> None:
        """Write to a background command that was started with `stdin=True`."""
        self.connect(pid).send_stdin(data, request_timeout)

    def close_stdin(self, pid: int, request_timeout: float | None = None) -> None:
        """Let a background command read the end of its input."""
        self.connect(pid).close_stdin()

    def _finish(self, process: Process, stdout: Text, stderr: Text) -> CommandResult:
        try:
            report = process.wait()
            stdout.add(b"")
            stderr.add(b"")
            if report.exit_code and stderr.tail:
                report = process.explain(stderr.tail) or report
        finally:
            process.close()
        if report.exit_code and not self._runner.quiet:
            stderr.add_lines(explanation(report.message, report.denials))
        output, errors = "".join(stdout.pieces), "".join(stderr.pieces)
        if report.outcome == "timeout":
            late = TimeoutException(report.message or "the command timed out")
            late.stdout, late.stderr, late.report = output, errors, report
            raise late
        if report.exit_code:
            reason = report.message or f"exit status {report.exit_code}"
            raise CommandExitException(errors, output, report.exit_code, reason, report)
        return CommandResult(errors, output, 0, None, report)


def check_user(user: str | None) -> None:
    """Refuse anyone but the jail's only user, whom E2B calls "user"."""
    if user not in (None, "user", "jail"):
        raise InvalidArgumentException(f"a jail has one user, so it cannot act as {user!r}")


def check_timeout(timeout: object) -> float:
    """Return the seconds, with 0 for none."""
    if timeout is None or timeout == float("inf"):
        return 0
    if not isinstance(timeout, int | float) or not timeout >= 0:
        raise InvalidArgumentException(f"a timeout is a number of seconds, not {timeout!r}")
    return timeout
