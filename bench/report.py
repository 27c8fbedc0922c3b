"""Lays the results out as the Markdown that docs/performance.md shows."""

import os
import platform
import re
from collections.abc import Mapping
from pathlib import Path

from . import launchers, process
from .measure import Timing
from .scenarios import Scenario


def machine() -> str:
    """Describe what the figures depend on."""
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    processor = model[1] if model else platform.machine()
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    peer = process.run(launchers.bare(["bwrap", "--version"])).decode().strip()
    cores = len(os.sched_getaffinity(0))
    return f"{processor}, {cores} cores; {system}, Linux {platform.release()}; {peer}."


def table(scenario: Scenario, rounds: int, timings: Mapping[str, Mapping[str, Timing]]) -> str:
    """Lay out one scenario's timings, which are given by caller and then by contender."""
    lines = [
        f"{scenario.title}, {rounds:,} runs each:",
        "",
        f"| caller | launcher | median | 99th percentile | median / {scenario.baseline}"
        f" | median - {scenario.baseline} |",
        "| --- | --- | ---: | ---: | ---: | ---: |",
    ]
    for caller, by_contender in timings.items():
        baseline = by_contender[scenario.baseline].median
        lines += [
            f"| {caller} | {name} | {timing.median * 1000:.2f} ms | {timing.p99 * 1000:.2f} ms"
            f" | {timing.median / baseline:.2f} | {(timing.median - baseline) * 1000:+.2f} ms |"
            for name, timing in by_contender.items()
        ]
    return "\n".join(lines)
