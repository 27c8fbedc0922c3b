"""The command line: measure each scenario as each caller, and print Markdown."""

import argparse
import math
import sys
from functools import partial
from pathlib import Path

from . import callers, chart, page, report
from .measure import Results
from .process import CommandError
from .scenarios import SCENARIOS

PAGE = Path(__file__).resolve().parents[1] / "docs/performance.md"
BLOCKS = ("machine", "targets", "commands", *SCENARIOS)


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
    parser.add_argument("--caller", choices=list(callers.available()), help="measure only this one")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--rounds", type=positive, help="timed runs of each contender")
    length.add_argument("--quick", action="store_true", help="a tenth of the usual rounds")
    parser.add_argument("--write", action="store_true", help="update docs/performance.md too")
    arguments = parser.parse_args()
    if arguments.write and (arguments.scenarios or arguments.caller):
        parser.error("the page shows one whole run; with --write, name no scenario or caller")
    for name in arguments.scenarios:
        if name not in SCENARIOS:
            parser.error(f'unknown scenario "{name}"; there are: {names}')
    return arguments


def main() -> None:
    """Run the benchmark. Exits with a message if any command in it fails."""
    arguments = parse_arguments()
    if arguments.write:
        page.check(PAGE.read_text(), BLOCKS)
    chosen = [
        each for name, each in callers.available().items() if arguments.caller in (None, name)
    ]
    blocks = {"machine": report.machine()}
    print(blocks["machine"], flush=True)
    run: dict[str, dict[str, Results]] = {}
    for name in arguments.scenarios or SCENARIOS:
        scenario = SCENARIOS[name]
        rounds = arguments.rounds or math.ceil(scenario.rounds / (10 if arguments.quick else 1))
        run[name] = {}
        for caller in chosen:
            with callers.fresh_site(caller, arguments.jail) as site:
                run[name][caller.name] = scenario.measure(site, rounds)
        blocks[name] = report.table(scenario, rounds, run[name])
        print(f"\n{blocks[name]}", flush=True)
    blocks["targets"] = report.targets(run)
    print(f"\n{blocks['targets']}".rstrip())
    if arguments.write:
        with callers.fresh_site(chosen[0], arguments.jail) as site:
            blocks["commands"] = callers.as_caller(site, partial(report.commands, site))
        PAGE.write_text(page.rewrite(PAGE.read_text(), blocks))
        PAGE.with_suffix(".svg").write_text(chart.draw(run["start-up"]))


if __name__ == "__main__":
    try:
        main()
    except (CommandError, OSError, page.PageError) as error:
        sys.exit(f"bench: {error}")
