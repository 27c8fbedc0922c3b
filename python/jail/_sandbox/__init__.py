"""`Sandbox`: a long-lived jail behind the names of E2B's code interpreter."""

from .errors import (
    CommandExitException,
    FileNotFoundException,
    InvalidArgumentException,
    NotEnoughSpaceException,
    NotFoundException,
    OutputLimitException,
    SandboxException,
    SandboxNotRunningException,
    TimeoutException,
)
from .execution import Context, Execution, ExecutionError, Logs, OutputMessage, Result
from .files import EntryInfo, FileType, WriteInfo
from .handle import CommandHandle, CommandResult
from .sandbox import Sandbox

__all__ = [
    "CommandExitException",
    "CommandHandle",
    "CommandResult",
    "Context",
    "EntryInfo",
    "Execution",
    "ExecutionError",
    "FileNotFoundException",
    "FileType",
    "InvalidArgumentException",
    "Logs",
    "NotEnoughSpaceException",
    "NotFoundException",
    "OutputLimitException",
    "OutputMessage",
    "Result",
    "Sandbox",
    "SandboxException",
    "SandboxNotRunningException",
    "TimeoutException",
    "WriteInfo",
]
