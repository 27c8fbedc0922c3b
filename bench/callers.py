"""Who runs the benchmark, and the scratch folders that each of them gets."""

import ctypes
import multiprocessing
import os
import shutil
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

PATH = "/usr/local/bin:/usr/bin:/bin"
NOBODY = 65534
PR_SET_DUMPABLE = 4

Result = TypeVar("Result")


@dataclass(frozen=True)
class Caller:
    """A user who starts jails. Root and the others take different paths through jail."""

    name: str
    uid: int
    gid: int


@dataclass(frozen=True)
class Site:
    """What a scenario works with. The workspace is empty, and is the current folder."""

    jail: Path
    workspace: Path
    home: Path


def available() -> list[Caller]:
    """List the callers that this process can act as."""
    if os.geteuid() == 0:
        return [Caller("root", 0, 0), Caller("unprivileged", NOBODY, NOBODY)]
    return [Caller("unprivileged", os.geteuid(), os.getegid())]


def run_as(caller: Caller, jail: Path, job: Callable[[Site], Result]) -> Result:
    """Run a job at a fresh site, in a process that is the caller, so no sample pays for `su`."""
    with tempfile.TemporaryDirectory(prefix="jail-bench-") as scratch:
        top = Path(scratch).resolve()
        site = Site(jail=top / "jail", workspace=top / "workspace", home=top / "home")
        # A copy, since the checkout may lie in a home that the caller cannot enter.
        shutil.copy(jail, site.jail)
        site.workspace.mkdir()
        site.home.mkdir()
        for path in (site.jail, site.workspace, site.home, top):
            path.chmod(0o755)
            os.chown(path, caller.uid, caller.gid)
        fork = multiprocessing.get_context("fork")
        with ProcessPoolExecutor(1, fork, _become, (caller, site)) as worker:
            return worker.submit(job, site).result()


def _become(caller: Caller, site: Site) -> None:
    if caller.uid != os.geteuid():
        os.setgroups([])
        os.setgid(caller.gid)
        os.setuid(caller.uid)
        # As a process that this user had started would be.
        ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)
    os.chdir(site.workspace)
    os.environ.clear()
    os.environ.update(PATH=PATH, HOME=str(site.home), LANG="C.UTF-8")
