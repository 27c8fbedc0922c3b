"""The command line with which each launcher runs a given command."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from . import process
from .callers import PATH, Site

BESIDE_USR = ("/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")


def bare(command: Sequence[str]) -> list[str]:
    """Run the command with no jail."""
    program = shutil.which(command[0], path=PATH)
    if program is None:
        raise process.CommandError(f"{command[0]} is not installed in {PATH}")
    return [program, *command[1:]]


def jail(site: Site, command: Sequence[str], options: Sequence[str] = ()) -> list[str]:
    """Run the command in jail, with every default protection on."""
    return [str(site.jail), "run", *options, "--", *command]


def bubblewrap(site: Site, command: Sequence[str]) -> list[str]:
    """Run the command in bubblewrap, with mounts like those of a default jail."""
    workspace = str(site.workspace)
    argv = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session"]
    argv += ["--clearenv", "--setenv", "PATH", PATH, "--ro-bind", "/usr", "/usr"]
    for path in BESIDE_USR:
        if os.path.islink(path):
            argv += ["--symlink", os.readlink(path), path]
        elif os.path.isdir(path):
            argv += ["--ro-bind", path, path]
    for path in _etc_mounts(site):
        argv += ["--ro-bind", path, path]
    argv += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    argv += ["--bind", workspace, workspace, "--chdir", workspace]
    return bare([*argv, "--", *command])


def _etc_mounts(site: Site) -> list[str]:
    """Ask a jail which parts of the host's /etc it mounts, so that the two cannot drift apart."""
    table = process.run(jail(site, ["cat", "/proc/self/mounts"])).decode()
    points = {line.split()[1] for line in table.splitlines()}
    return sorted(point for point in points if point.startswith("/etc/") and Path(point).exists())
