"""Asks the approval gate about a command, without running it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._query import query_privately
from ._settings import Settings, setting_flags

if TYPE_CHECKING:
    from typing_extensions import Unpack


def requires_human_approval(command: str, **settings: Unpack[Settings]) -> bool:
    """Tell whether an `ask` or a `deny` rule matches a shell command.

    The rules are those of the `agent` profile, or of `profile`, with what other settings add.
    """
    given = {name: value for name, value in settings.items() if value is not None}
    flags = setting_flags({"profile": "agent", "workspace": "none", **given})
    words = [*flags, "--", "command", command]
    return query_privately("why", words, answers=(0, 1)).returncode == 1
