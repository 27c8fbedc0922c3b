"""The command line: measure each scenario as each caller, and print Markdown."""

import argparse
import sys
from functools import partial
from pathlib import Path

from . import callers, report
from .measure import measure
from .process import CommandError
from .scenarios import SCENARIOS


def positive(text: str) -> int:
    """Parse a count of at least one."""
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    """Read the command line, or exit with its usage."""
    names = ", ".join(SCENARIOS)
    parser = argparse.ArgumentParser(prog="./dev bench", description="Time jail beside its peers.")
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=f"{names} (default: all)")
    parser.add_argument("--jail", type=Path, default="build/jail", help="the binary to time")
    parser.add_argument("--rounds", type=positive, help="timed runs of each contender")
    arguments = parser.parse_args()
    for name in arguments.scenarios:
        if name not in SCENARIOS:
            parser.error(f'unknown scenario "{name}"; there are: {names}')
    return arguments


def main() -> None:
    """Run the benchmark. Exits with a message if any command in it fails."""
    arguments = parse_arguments()
    print(report.machine())
    for name in arguments.scenarios or SCENARIOS:
        scenario = SCENARIOS[name]
        rounds = arguments.rounds or scenario.rounds
        job = partial(measure, scenario.contenders, rounds, scenario.pause)
        timings = {
            caller.name: callers.run_as(caller, arguments.jail, job)
            for caller in callers.available()
        }
        print(f"\n{report.table(scenario, rounds, timings)}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except (CommandError, OSError) as error:
        sys.exit(f"bench: {error}")
