"""Who runs the benchmark, and the scratch folders that each of them gets."""

import ctypes
import multiprocessing
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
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
    """What a scenario works with: a caller, and a scratch folder of theirs."""

    caller: Caller
    top: Path
    jail: Path
    workspace: Path
    home: Path


def available() -> list[Caller]:
    """List the callers that this process can act as."""
    if os.geteuid() == 0:
        return [Caller("root", 0, 0), Caller("unprivileged", NOBODY, NOBODY)]
    return [Caller("unprivileged", os.geteuid(), os.getegid())]


@contextmanager
def fresh_site(caller: Caller, jail: Path) -> Iterator[Site]:
    """Make the caller's scratch folders, and remove them afterwards."""
    with tempfile.TemporaryDirectory(prefix="jail-bench-") as scratch:
        top = Path(scratch).resolve()
        site = Site(caller, top, jail=top / "jail", workspace=top / "workspace", home=top / "home")
        # A copy, since the checkout may lie in a home that the caller cannot enter.
        shutil.copy(jail, site.jail)
        site.workspace.mkdir()
        site.home.mkdir()
        for path in (site.jail, site.workspace, site.home, site.top):
            path.chmod(0o755)
            os.chown(path, caller.uid, caller.gid)
        yield site


def as_caller(site: Site, job: Callable[[], Result]) -> Result:
    """Run a job in the workspace, in a process that is the caller, so no sample pays for `su`."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), become, (site,)) as worker:
        return worker.submit(job).result()


def become(site: Site) -> None:
    """Turn this process into the site's caller, for good."""
    if site.caller.uid != os.geteuid():
        os.setgroups([])
        os.setgid(site.caller.gid)
        os.setuid(site.caller.uid)
        # As a process that this user had started would be.
        ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)
    os.chdir(site.workspace)
    os.environ.clear()
    os.environ.update(PATH=PATH, HOME=str(site.home), LANG="C.UTF-8")
