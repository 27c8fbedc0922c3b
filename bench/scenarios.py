"""What is measured. A new scenario is one function and one row of SCENARIOS."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jail

from . import launchers, process, tcp, warm
from .callers import Site
from .measure import Contenders, SetUp

# Read now, since the checkout may lie in a home that the caller cannot enter.
TCP_CLIENT = Path(tcp.__file__).read_text()


@dataclass(frozen=True)
class Scenario:
    """One job, done in several ways. Ratios are to the contender that `baseline` names."""

    title: str
    contenders: SetUp
    baseline: str
    rounds: int
    #: Seconds before each sample, in which jails are built ahead.
    pause: float = 0


@contextmanager
def start_up(site: Site) -> Iterator[Contenders]:
    """Run a program that does nothing, which leaves the launcher's own cost."""
    command = ["true"]
    yield {
        "no jail": partial(process.run, launchers.bare(command)),
        "jail": partial(process.run, launchers.jail(site, command)),
        "bubblewrap": partial(process.run, launchers.bubblewrap(site, command)),
    }


@contextmanager
def python_call(site: Site) -> Iterator[Contenders]:
    """Run the same program as a Python harness does, which adds the package's own cost."""
    os.environ["JAIL_BINARY"] = str(site.jail)
    command = ["true"]
    standard = partial(subprocess.run, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    yield {
        "no jail": partial(standard, launchers.bare(command)),
        "jail.run": partial(jail.run, command, **standard.keywords),
        "bubblewrap": partial(standard, launchers.bubblewrap(site, command)),
    }


def _large_workspace(site: Site) -> Path:
    """Make 100 folders of 1,000 empty files, all named by number."""
    large = site.workspace.with_name("large")
    for folder in range(100):
        (large / str(folder)).mkdir(parents=True)
        for file in range(1000):
            os.mknod(large / f"{folder}/{file}")
    return large


@contextmanager
def settings(site: Site) -> Iterator[Contenders]:
    """Start jails that each differ from the default in one way."""
    large = _large_workspace(site)
    variants = {
        "default": [],
        "`--profile py.ini`": ["--profile", "py.ini"],
        "`--allow-net`": ["--allow-net", "a.test,*.b.test:8443"],
        "100,000 files": ["--workspace", str(large)],
    }
    yield {
        name: partial(process.run, launchers.jail(site, ["true"], options))
        for name, options in variants.items()
    }


@contextmanager
def copy_mode(site: Site) -> Iterator[Contenders]:
    """Start jails on a copy. The time includes making the change set and removing it."""
    copy = ["--workspace-mode", "copy"]
    variants = {
        "write": [],
        "copy": copy,
        "copy, 100,000 files": [*copy, "--workspace", str(_large_workspace(site))],
    }
    yield {
        name: partial(process.run, launchers.jail(site, ["true"], options))
        for name, options in variants.items()
    }


@contextmanager
def diff(site: Site) -> Iterator[Contenders]:
    """Print the patch for changes of several sizes, in which each file gains one line."""
    large = _large_workspace(site)
    edit = 'for n in $(seq 0 $(($0 - 1))); do echo line >"$((n / 1000))/$((n % 1000))"; done'

    def differ(count: int) -> partial[bytes]:
        changes = str(site.home / f"changes-{count}")
        options = ["-q", "--workspace", str(large), "--workspace-mode=copy", "--changes", changes]
        process.run(launchers.jail(site, ["sh", "-c", edit, str(count)], options))
        return partial(process.run, [str(site.jail), "diff", changes])

    yield {f"{count:,} changed": differ(count) for count in (1, 100, 1000, 10000)}


@contextmanager
def download(size: int, site: Site) -> Iterator[Contenders]:
    """Connect to a server on the host's loopback, and read that many bytes from it."""
    with tcp.server() as port:

        def client(host: str) -> list[str]:
            return ["python3", "-Sc", TCP_CLIENT, host, str(port), str(size)]

        rules = ["--allow-net", f"server.test:{port}", "--add-host", "server.test:127.0.0.1"]
        with (
            tcp.client(launchers.bare(client("127.0.0.1"))) as direct,
            tcp.client(launchers.jail(site, client("server.test"), rules)) as jailed,
        ):
            yield {"no jail": direct, "jail": jailed}


SCENARIOS = {
    "start-up": Scenario("Start-up of `true`", start_up, baseline="bubblewrap", rounds=500),
    "python": Scenario("`true` from Python", python_call, baseline="bubblewrap", rounds=500),
    "settings": Scenario("Start-up with other settings", settings, baseline="default", rounds=200),
    "copy": Scenario("Start-up in copy mode", copy_mode, baseline="write", rounds=200),
    "diff": Scenario("`jail diff` on 100,000 files", diff, baseline="1 changed", rounds=10),
    "connection": Scenario(
        "A connection that fetches one byte", partial(download, 1), baseline="no jail", rounds=2000
    ),
    "transfer": Scenario(
        "A download of 128 MiB", partial(download, 128 << 20), baseline="no jail", rounds=20
    ),
    "command": Scenario(
        "`bash -c true` in a jail built ahead",
        warm.commands,
        baseline="no jail",
        rounds=200,
        pause=0.03,
    ),
    "code": Scenario(
        "`1+1`", partial(warm.code, warm.TRIVIAL), baseline=warm.COLD, rounds=200, pause=0.01
    ),
    "compute": Scenario(
        "Counting the primes below 50,000",
        partial(warm.code, warm.HEAVY),
        baseline=warm.COLD,
        rounds=20,
        pause=0.01,
    ),
}
