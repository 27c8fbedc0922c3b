"""The descriptors that a program hands to `jail`, in each state that it may leave them in."""

import os
import select
import socket

import pytest

from long_lived.boxes import Connection
from support import only_as, processes

pytestmark = only_as("root" if os.getuid() == 0 else "user")


def start(jail, listener):
    fd = listener.fileno()
    return jail.outside.popen(jail.programs.jail, "start", "--listen-fd", fd, pass_fds=[fd])


def test_words_may_come_late_on_a_pipe_that_does_not_block(jail):
    reading, writing = os.pipe2(os.O_NONBLOCK)
    with open(reading) as theirs, open(writing, "wb", buffering=0) as ours:
        ours.write(b"echo\0")
        process = jail.outside.popen(jail.programs.jail, "run", "--args-fd=0", stdin=theirs)
        assert processes.eventually(lambda: not select.select([theirs], [], [], 0)[0])
        ours.write(b"late\0")
    assert process.finish().output == "late"


def test_descriptors_arrive_on_a_listener_that_asks_for_credentials(jail):
    path = jail.elsewhere / "socket"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        listener.bind(str(path))
        listener.listen()
        start(jail, listener)
    with Connection(path) as client, jail.write("output").open("w") as output:
        report = client.run("echo", "arrived", attached=[output.fileno()], fds=[1])
    assert report["outcome"] == "exited", report["message"]
    assert (jail.workspace / "output").read_text() == "arrived\n"


@pytest.mark.parametrize("kind", ["tcp", "packets"])
def test_a_listener_of_another_kind_is_refused(jail, kind):
    family, type, address = {
        "tcp": (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        "packets": (socket.AF_UNIX, socket.SOCK_SEQPACKET, str(jail.elsewhere / "socket")),
    }[kind]
    with socket.socket(family, type) as listener:
        listener.bind(address)
        listener.listen()
        assert "Unix stream socket" in start(jail, listener).finish().refusal
