"""A TCP server and client for the network scenarios. Run as a script, this file is the client."""

import multiprocessing
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

CHUNK = 1 << 20
SIZE_BYTES = 8
TIMEOUT_SECONDS = 60


@contextmanager
def server() -> Iterator[int]:
    """Yield a port of 127.0.0.1 that sends each client as many bytes as it asks for."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        worker = multiprocessing.get_context("fork").Process(target=_serve, args=(listener,))
        worker.start()
        try:
            yield listener.getsockname()[1]
        finally:
            worker.kill()
            worker.join()


@contextmanager
def client(argv: Sequence[str]) -> Iterator[Callable[[], None]]:
    """Start the client, and yield a function that has it fetch once. No sample pays for a start."""
    with subprocess.Popen(argv, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:

        def fetch() -> None:
            assert child.stdin
            assert child.stdout
            child.stdin.write(b".")
            if not child.stdout.read(1):
                raise ConnectionError("the TCP client has failed")

        yield fetch


def _serve(listener: socket.socket) -> None:
    zeros = memoryview(bytes(CHUNK))
    while True:
        with listener.accept()[0] as peer:
            size = int.from_bytes(peer.recv(SIZE_BYTES, socket.MSG_WAITALL), "big")
            for sent in range(0, size, CHUNK):
                peer.sendall(zeros[: size - sent])


def _fetch_on_request(host: str, port: int, size: int) -> None:
    address = (socket.gethostbyname(host), port)
    buffer = bytearray(CHUNK)
    while sys.stdin.buffer.read(1):
        received = 0
        with socket.socket() as peer:
            peer.settimeout(TIMEOUT_SECONDS)
            peer.connect(address)
            peer.sendall(size.to_bytes(SIZE_BYTES, "big"))
            while count := peer.recv_into(buffer):
                received += count
        if received != size:
            sys.exit(f"received {received} of {size} bytes")
        print(end=".", flush=True)


if __name__ == "__main__":
    _fetch_on_request(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
