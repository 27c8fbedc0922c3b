"""Removes a temporary folder that a jail has written to."""

import shutil
import subprocess


def remove_folder(folder: str) -> None:
    """Remove a folder with all that it holds, whatever its modes and its depth."""
    try:
        shutil.rmtree(folder)
    except (OSError, RecursionError):
        # The jail left folders that are closed or very deep. Neither program follows a link.
        for command in (["/bin/chmod", "-R", "u+rwX"], ["/bin/rm", "-rf"]):
            subprocess.run([*command, "--", folder], stderr=subprocess.DEVNULL, check=False)
