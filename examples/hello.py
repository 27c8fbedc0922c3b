"""Show what a program can see and do. Run it in the jail, then outside, and compare.

    jail run --profile py.ini python3 examples/hello.py

It makes no connection and leaves no file.
"""

import os
import socket
import tempfile
from pathlib import Path


def access(folder: Path) -> str:
    """Say what can be done in a folder, by trying it."""
    if not os.path.exists(folder):
        return "not there"
    try:
        with tempfile.TemporaryFile(dir=folder):
            return "writable"
    except OSError:
        return "read-only" if os.access(folder, os.R_OK) else "closed"


def main() -> None:
    """Print one line for each thing that the jail changes."""
    facts = {
        "user": f"uid {os.getuid()} on {socket.gethostname()}",
        "processes": sum(name.isdigit() for name in os.listdir("/proc")),
        "cpus": len(os.sched_getaffinity(0)),
        "interfaces": " ".join(name for _, name in socket.if_nameindex()),
        "variables": " ".join(sorted(os.environ)),
        "top folders": " ".join(sorted(os.listdir("/"))),
        "workspace": f"{Path.cwd()} ({access(Path.cwd())})",
        "home": f"{Path.home()} ({access(Path.home())})",
    }
    for folder in ("/tmp", "/usr", "/etc", "/sys"):
        facts[folder] = access(Path(folder))

    print("Hello! This is the machine as I see it.\n")
    for name, value in facts.items():
        print(f"  {name:<12} {value}")


if __name__ == "__main__":
    main()
