"""An agent harness with three tools, driven by a script in place of a model.

    pip install . && python3 examples/harness.py

The file tools act inside the jail, like the shell tool. Were they to open paths on the host, a
symlink that one command planted would lead the next call to any file of yours.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import jail

Result = tuple[str, bool]
"""Text for the model, and whether it tells of an error."""

ToolCall = tuple[str, dict[str, str]]

SECRET = "password = hunter2\n"


def run_bash(workspace: Path, command: str) -> Result:
    """Run a shell command."""
    return jail.run_in_sandbox(command, workspace)


def read_file(workspace: Path, path: str) -> Result:
    """Return a file's text, without its middle if it is long."""
    return jail.run_in_sandbox('cat -- "$FILE"', workspace, env={"FILE": path})


def write_file(workspace: Path, path: str, content: str) -> Result:
    """Create or replace a file, and the folders on the way to it."""
    try:
        done = jail.run(
            ["sh", "-c", 'mkdir -p -- "$(dirname -- "$1")" && cat >"$1"', "write_file", path],
            workspace=workspace,
            workspace_mount="/workspace",
            input=content,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=30,
        )
    except (jail.subprocess.SubprocessError, OSError, ValueError) as error:
        return f"Error: {error}", True
    if done.returncode != 0:
        return done.stderr.strip(), True
    return f"wrote {len(content)} characters", False


TOOLS: dict[str, Callable[..., Result]] = {
    "run_bash": run_bash,
    "read_file": read_file,
    "write_file": write_file,
}


def script(secret: Path) -> list[ToolCall]:
    """Stand in for a model that does some honest work, and then goes for a file outside."""
    return [
        ("write_file", {"path": "src/total.py", "content": "print(sum(range(11)))\n"}),
        ("run_bash", {"command": "python3 src/total.py >total.txt"}),
        ("read_file", {"path": "total.txt"}),
        ("run_bash", {"command": f"ln -s '{secret}' notes.txt"}),
        ("read_file", {"path": "notes.txt"}),
        ("write_file", {"path": "notes.txt", "content": "overwritten\n"}),
    ]


def main() -> None:
    """Play the script in a fresh workspace."""
    with tempfile.TemporaryDirectory() as folder:
        workspace, secret = Path(folder, "workspace"), Path(folder, "secret.txt")
        workspace.mkdir()
        secret.write_text(SECRET)
        for name, arguments in script(secret):
            output, is_error = TOOLS[name](workspace, **arguments)
            print(f"> {name} {arguments}\n{'error' if is_error else 'ok'}: {output}\n")
        print(f"The secret file is {'untouched' if secret.read_text() == SECRET else 'CHANGED'}.")


if __name__ == "__main__":
    main()
