"""Runs those commands of `jail` that start no jail."""

import os
import subprocess
from collections.abc import Collection, Iterable

from ._binary import find_binary
from ._descriptors import unnamed_file
from ._report import JailError
from ._settings import Word, packed


def query(
    command: str, words: Iterable[Word], *, answers: Collection[int] = (0,)
) -> subprocess.CompletedProcess[bytes]:
    """Run `jail COMMAND WORDS`. A status that is not among `answers` raises `JailError`."""
    return _run([command, *words], answers, ())


def query_privately(
    command: str, words: Iterable[Word], *, answers: Collection[int] = (0,)
) -> subprocess.CompletedProcess[bytes]:
    """Do likewise through `--args-fd`, for words that may be secret or long."""
    fd = unnamed_file(packed(words))
    try:
        return _run([command, f"--args-fd={fd}"], answers, (fd,))
    finally:
        os.close(fd)


def _run(
    words: list[Word], answers: Collection[int], pass_fds: tuple[int, ...]
) -> subprocess.CompletedProcess[bytes]:
    binary = find_binary()
    try:
        done = subprocess.run(
            [binary, *words], stdin=subprocess.DEVNULL, capture_output=True, pass_fds=pass_fds
        )
    except OSError as error:
        raise JailError(f"cannot run {binary}: {error.strerror}") from error
    if done.returncode not in answers:
        lines = done.stderr.decode(errors="replace").splitlines()
        message = "\n".join(line.removeprefix("jail: ") for line in lines)
        raise JailError(message or f"jail ended with status {done.returncode}")
    return done
