"""A progress bar of one line."""

import contextlib
import datetime
import os
import sys
import time
from collections.abc import Callable

REDRAW_SECONDS = 0.2

_BAR = 20
_USUAL_COLUMNS = 80


class Progress:
    """Draws on stderr if that is a terminal. A `total` of 0 is one that is not known."""

    def __init__(self, total: int, wanted: bool) -> None:
        self._stream = sys.stderr
        self._total = total
        self._start = time.monotonic()
        self._line = ""
        self._stale_at = self._start
        self._drawn = False
        self._visible = False
        # Stderr may be None, closed, or an object that only writes.
        with contextlib.suppress(AttributeError, ValueError):
            self._visible = wanted and self._stream.isatty()

    def draw(self, count: Callable[[], int]) -> None:
        """Show how many jobs have ended, counting them again if it is time to."""
        if not self._visible:
            return
        covered, now = len(self._line) if self._drawn else 0, time.monotonic()
        if now >= self._stale_at:
            self._stale_at = now + REDRAW_SECONDS
            # A line that wrapped could not be written over.
            self._line = describe(count(), self._total, now - self._start)[: self._columns() - 1]
        self._drawn = True
        self._write(f"\r{self._line.ljust(covered)}")

    def erase(self) -> None:
        """Leave the line empty, for whatever the caller prints."""
        if self._drawn:
            self._write(f"\r{' ' * len(self._line)}\r")
            self._drawn = False

    def _columns(self) -> int:
        try:
            return os.get_terminal_size(self._stream.fileno()).columns or _USUAL_COLUMNS
        except (OSError, ValueError):
            return _USUAL_COLUMNS

    def _write(self, text: str) -> None:
        try:
            self._stream.write(text)
            self._stream.flush()
        except (OSError, ValueError):
            # The terminal has gone, which is no reason to lose the jobs.
            self._visible = False


def describe(done: int, total: int, seconds: float) -> str:
    """Give the bar's text."""
    rate = done / seconds if seconds else 0
    if not total or done > total:
        return f"jail: {done:,} jobs, {rate:.1f}/s"
    bar = "#" * (_BAR * done // total)
    left = f", {datetime.timedelta(seconds=round((total - done) / rate))} left" if rate else ""
    return f"jail: [{bar:{_BAR}}] {done:,}/{total:,} jobs, {rate:.1f}/s{left}"
