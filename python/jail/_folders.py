"""Removes a temporary folder that a jail has written to."""

import contextlib
import os
import shutil
import subprocess

#: `shutil.rmtree` holds a descriptor for each level, so a deep tree would use up the process's.
_LEVELS = 16


def remove_folder(folder: str) -> None:
    """Remove a folder with all that it holds, whatever its modes and its depth."""
    with contextlib.suppress(OSError):
        if _is_within(folder, _LEVELS):
            shutil.rmtree(folder)
            return
    # The jail left folders that are closed or deep. Neither program follows a link.
    for command in (["/bin/chmod", "-R", "u+rwX"], ["/bin/rm", "-rf"]):
        subprocess.run([*command, "--", folder], stderr=subprocess.DEVNULL, check=False)


def _is_within(folder: str, levels: int) -> bool:
    with os.scandir(folder) as entries:
        below = (entry.path for entry in entries if entry.is_dir(follow_symlinks=False))
        return all(levels > 0 and _is_within(path, levels - 1) for path in below)
