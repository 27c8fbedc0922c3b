"""Run commands that nobody has read in a Linux sandbox.

`from jail import subprocess` gives the standard module's names, and `jail.aio` those of asyncio,
with every command jailed. Each call takes the settings of `jail run` as keywords.
"""

import importlib as _importlib
import typing as _typing

from . import subprocess
from ._approval import Request as ApprovalRequest
from ._changes import Changes
from ._gate import requires_human_approval
from ._report import Denial, EnforcedBy, JailError, Report, Traffic, Usage
from ._shell_tool import run_in_sandbox
from .subprocess import DEVNULL, PIPE, STDOUT, run

__all__ = [
    "DEVNULL",
    "PIPE",
    "STDOUT",
    "ApprovalRequest",
    "Changes",
    "Denial",
    "EnforcedBy",
    "JailError",
    "Report",
    "Traffic",
    "Usage",
    "aio",
    "requires_human_approval",
    "run",
    "run_in_sandbox",
    "subprocess",
]

if _typing.TYPE_CHECKING:
    from . import aio
else:

    def __getattr__(name):
        # On first use, since importing asyncio takes longer than several jails.
        if name == "aio":
            return _importlib.import_module(".aio", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
