"""What a launcher's own processes cost while their command waits."""

import os
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from . import launchers, process
from .callers import Site, as_caller, become
from .measure import Results

JAILS = 100
#: Seconds between the last start and the first reading.
SETTLE = 1.0

#: Says that it has started, and then waits for the end of its input.
COMMAND = ["sh", "-c", "echo; exec cat"]


def measure(site: Site, seconds: float, jails: int = JAILS, settle: float = SETTLE) -> Results:
    """Give each launcher's mean "pss" in bytes, and "cpu" as a share of one core."""
    if os.geteuid() != 0:
        return Results({}, {"jail": "only root can read the memory of init"})
    watch = partial(_watch, site, seconds, jails, settle)
    supervisor, init = watch(launchers.jail(site, COMMAND))
    peer = watch(as_caller(site, partial(launchers.bubblewrap, site, COMMAND)))
    return Results(
        {
            "jail": _total(supervisor, init),
            "its supervisor": supervisor,
            "its init": init,
            "bubblewrap": _total(*peer),
        }
    )


def _total(*parts: Mapping[str, float]) -> dict[str, float]:
    return {quantity: sum(part[quantity] for part in parts) for quantity in parts[0]}


def _watch(
    site: Site, seconds: float, jails: int, settle: float, argv: Sequence[str]
) -> list[dict[str, float]]:
    """Measure the processes that the caller started, and those between them and the commands."""
    with ExitStack() as stack:
        outer = [stack.enter_context(_waiting(site, argv)) for _ in range(jails)]
        time.sleep(settle)
        groups = (outer, _above_commands(outer))
        start = time.monotonic()
        before = [sum(map(_cpu_seconds, pids)) for pids in groups]
        time.sleep(seconds)
        elapsed = time.monotonic() - start
        after = [sum(map(_cpu_seconds, pids)) for pids in groups]
        return [
            {"pss": sum(map(_pss, pids)) / jails, "cpu": (end - begin) / elapsed / jails}
            for pids, begin, end in zip(groups, before, after, strict=True)
        ]


@contextmanager
def _waiting(site: Site, argv: Sequence[str]) -> Iterator[int]:
    pipe = subprocess.PIPE
    with subprocess.Popen(
        argv, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, preexec_fn=partial(become, site)
    ) as child:
        assert child.stdout
        if (line := child.stdout.readline()) != b"\n":
            raise process.CommandError(f"{argv[0]} did not start: {line.decode().strip()}")
        yield child.pid


def _above_commands(outer: Sequence[int]) -> list[int]:
    """List the descendants of these processes, except for the commands."""
    children = defaultdict(list)
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(FileNotFoundError, ProcessLookupError):
            head, _, tail = (path / "stat").read_bytes().rpartition(b")")
            if not head.endswith((b"(sh", b"(cat")):
                children[int(tail.split()[1])].append(int(path.name))
    found = list(outer)
    for pid in found:
        found += children[pid]
    return found[len(outer) :]


def _cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def _pss(pid: int) -> int:
    text = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(text.partition("\nPss:")[2].split()[0]) * 1024
