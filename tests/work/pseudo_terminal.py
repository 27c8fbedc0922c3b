"""Play the person at a terminal."""

import fcntl
import os
import select
import struct
import termios
import time

from support import PATIENCE

CTRL_C, CTRL_D, CTRL_Z, ESCAPE = "\x03", "\x04", "\x1a", "\x1b"
OUTER_PROMPT = "outer> "


class Terminal:
    """A pty of 24 rows and 80 columns that belongs to the caller."""

    def __init__(self, jail):
        self._jail = jail
        self._unread = b""
        self._master, self.device = os.openpty()
        os.fchown(self.device, jail.caller.uid, -1)
        self.resize(24, 80)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self._master)
        os.close(self.device)

    def start(self, *argv, runner=None, environ=None, **options):
        """Start a command, by default in a jail, with this as its controlling terminal."""
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], self.device)
        return (runner or self._jail).popen(
            *argv,
            environ={"TERM": "xterm"} | (environ or {}),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(self.device, termios.TIOCSCTTY, 0),
            **streams | options,
        )

    def start_shell(self):
        """Start the caller's own interactive bash, with `jail` on its PATH."""
        path = f"{self._jail.programs.jail.parent}:/usr/bin:/bin"
        environ = {"PS1": OUTER_PROMPT, "PATH": path}
        shell = self.start("bash", "--norc", "-i", runner=self._jail.outside, environ=environ)
        self.expect(OUTER_PROMPT)
        return shell

    def type(self, keys):
        """Press keys."""
        os.write(self._master, keys.encode())

    def enter(self, line):
        """Type a line and press Return."""
        self.type(line + "\r")

    def expect(self, text):
        """Wait for text to be shown, and return what came before it."""
        wanted, deadline = text.encode(), time.monotonic() + PATIENCE
        while wanted not in self._unread:
            left = max(0, deadline - time.monotonic())
            ready = left and select.select([self._master], [], [], left)[0]
            assert ready, f"no {text!r} in {self._unread[-2000:]!r}"
            self._unread += os.read(self._master, 65536)
        before, _, self._unread = self._unread.partition(wanted)
        return before.decode(errors="replace")

    def resize(self, rows, columns):
        """Change the window's size."""
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def modes(self):
        """Return what stty would show."""
        return termios.tcgetattr(self.device)
