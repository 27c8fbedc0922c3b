"""Where the time of a run goes, from perf's samples of the kernel's stacks.

A sample's phase follows from its stack alone, so the order of the steps does not matter, nor
which process takes them.
"""

import os
import re
import statistics
from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from . import launchers, process
from .callers import Site, as_caller
from .measure import Results, turns

LAUNCHERS = ("floor", "jail", "bubblewrap")
COMMAND = "true"
#: Seconds between two samples of a core.
PERIOD = 0.0002

BEFORE, DURING, AFTER = "Until the command starts", "While it runs", "After it has ended"
WALL, CPU = "**Wall time**", "**CPU time**"
IN_COMMAND, OWN_CODE = "The command itself", "Code outside the kernel"
EXITS = "Exits: freeing memory and mounts"

#: Each phase, and a pattern for the frames that mark it. The first that fits a stack counts.
PHASES = {
    EXITS: r"\bdo_exit\b",
    "Executing, and loading libraries": r"sys_execve|do_execveat|/ld-linux",
    "Making the network namespace": r"\bcopy_net_ns\b",
    "Making the other namespaces": r"\bcreate_(new_namespaces|user_ns)\b",
    "Forking": r"\b(kernel_clone|ret_from_fork)\b",
    "Mounting": r"sys_(mount|move_mount|open_tree|fsopen|fsconfig|fsmount)",
    "Leaving the host's root": r"sys_(pivot_root|umount)|\b(path_umount|cleanup_mnt)\b",
    "Making files, folders and links": r"(sys|do|filename)_(mkdir|mknod|symlink|utime)",
    "Finding, opening and closing files": r"sys_(open|close|\w*stat|readlink)|_faccessat|_fput",
    "Reading and writing": r"sys_(getdents|p?read|p?write)",
    "Loopback and messages": r"sys_(socket|bind|ioctl|send|recv)",
    "Seccomp": r"seccomp",
    "Landlock": r"sys_landlock",
    "Page faults": r"\b(exc_page_fault|do_mem_abort)\b",
    "Sleeping and waking": r"sys_(p?poll|wait)|\bschedule\b",
    "The rest of the kernel": r"\[kernel",
}

#: A record of `perf script`: process, time, and an event or else a stack.
RECORD = re.compile(r"^ *(-?\d+) +([\d.]+): *(.*)\n((?:\t.*\n)*)", re.MULTILINE)


@dataclass
class Launch:
    """One run of a launcher. Moments are in seconds on the monotonic clock."""

    launcher: str
    start: float
    end: float
    #: The command's process, and when it executed and exited.
    command: int | None = None
    executed: float = 0
    exited: float = 0
    samples: Counter[str] = field(default_factory=Counter)


def measure(site: Site, rounds: int) -> Results:
    """Give each launcher's seconds in each phase of a run."""
    data = site.top / "perf.data"
    try:
        with _recording(data):
            parent, launches = as_caller(site, partial(_launch, site, rounds))
    except _PerfError as error:
        return Results({}, {"any phase": str(error)})
    script = ["perf", "script", f"--input={data}", "--force", "--ns", "--show-task-events"]
    text = process.run(launchers.bare([*script, "--fields=pid,time,ip,sym,dso"]))
    attribute(text.decode(errors="replace"), parent, launches)
    return _sum_up(launches)


class _PerfError(Exception):
    """Perf cannot record here."""


@contextmanager
def _recording(data: Path) -> Iterator[None]:
    """Sample every core, since an event that follows a process stops short of its exit's work."""
    if os.geteuid() != 0:
        raise _PerfError("only root can sample the kernel")
    options = ["--all-cpus", "-g", "--event=cpu-clock:I", f"--count={PERIOD * 1e9:.0f}"]
    options += ["--clockid=monotonic", "--no-buildid", "--synth=no", f"--output={data}"]
    try:
        argv = launchers.bare(["perf", "record", *options, "--", *process.WAITER])
        perf = process.start_waiter(argv)
    except process.CommandError as error:
        raise _PerfError(error.reason) from None
    with perf:
        yield
        perf.communicate()


def _launch(site: Site, rounds: int) -> tuple[int, list[Launch]]:
    argvs = launchers.nearest(site, [COMMAND])
    launches = []
    for _, name in turns(LAUNCHERS, rounds):
        done = process.clocked(argvs[name])
        launches.append(Launch(name, done.start, done.end))
    return os.getpid(), launches


def attribute(script: str, parent: int, launches: Sequence[Launch]) -> None:
    """Fill in the launches, which that process made in order, from the output of `perf script`."""
    starts = [launch.start for launch in launches]
    owners: dict[int, Launch] = {}
    for record in RECORD.finditer(script):
        pid, moment, event, stack = int(record[1]), float(record[2]), record[3], record[4]
        launch = owners.get(pid)
        if fork := re.match(r"PERF_RECORD_FORK\((\d+)", event):
            if pid == parent and moment >= starts[0]:
                launch = launches[bisect(starts, moment) - 1]
            # Its number may have been another process's before.
            owners.pop(int(fork[1]), None)
            if launch:
                owners[int(fork[1])] = launch
        elif launch is None:
            continue
        elif event.startswith(f"PERF_RECORD_COMM exec: {COMMAND}:"):
            launch.command, launch.executed = pid, moment
        elif event.startswith("PERF_RECORD_EXIT") and pid == launch.command:
            launch.exited = moment
        elif stack:
            phase = _phase(stack)
            launch.samples[IN_COMMAND if pid == launch.command and phase != EXITS else phase] += 1


def _phase(stack: str) -> str:
    return next((phase for phase, frames in PHASES.items() if re.search(frames, stack)), OWN_CODE)


def _sum_up(launches: Sequence[Launch]) -> Results:
    figures: dict[str, dict[str, float]] = {}
    for name in LAUNCHERS:
        # Under load, perf may drop records.
        whole = [each for each in launches if each.launcher == name and each.executed < each.exited]
        if not whole:
            raise process.CommandError(f"perf saw no whole run of {name}")
        for row, seconds in _rows(whole).items():
            figures.setdefault(row, {})[name] = seconds
    return Results(figures)


def _rows(launches: Sequence[Launch]) -> Mapping[str, float]:
    samples = sum((each.samples for each in launches), Counter[str]())
    weight = PERIOD / len(launches)
    return {
        WALL: statistics.median(each.end - each.start for each in launches),
        BEFORE: statistics.median(each.executed - each.start for each in launches),
        DURING: statistics.median(each.exited - each.executed for each in launches),
        AFTER: statistics.median(each.end - each.exited for each in launches),
        CPU: samples.total() * weight,
        **{phase: samples[phase] * weight for phase in (*PHASES, OWN_CODE, IN_COMMAND)},
    }
