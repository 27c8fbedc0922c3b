"""What is measured. A new scenario is one function and one row of SCENARIOS."""

import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jail

from . import launchers, process
from .callers import Site
from .measure import Contenders


@dataclass(frozen=True)
class Scenario:
    """One job, done in several ways. Ratios are to the contender that `baseline` names."""

    title: str
    contenders: Callable[[Site], Contenders]
    baseline: str
    rounds: int


def start_up(site: Site) -> Contenders:
    """Run a program that does nothing, which leaves the launcher's own cost."""
    command = ["true"]
    return {
        "no jail": partial(process.run, launchers.bare(command)),
        "jail": partial(process.run, launchers.jail(site, command)),
        "bubblewrap": partial(process.run, launchers.bubblewrap(site, command)),
    }


def python_call(site: Site) -> Contenders:
    """Run the same program as a Python harness does, which adds the package's own cost."""
    os.environ["JAIL_BINARY"] = str(site.jail)
    command = ["true"]
    standard = partial(subprocess.run, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return {
        "no jail": partial(standard, launchers.bare(command)),
        "jail.run": partial(jail.run, command, **standard.keywords),
        "bubblewrap": partial(standard, launchers.bubblewrap(site, command)),
    }


SCENARIOS = {
    "start-up": Scenario("Start-up of `true`", start_up, baseline="bubblewrap", rounds=1000),
    "python": Scenario("`true` from Python", python_call, baseline="bubblewrap", rounds=1000),
}
