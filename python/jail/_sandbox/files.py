"""`sandbox.files`. Programs inside the jail do the work, so no link can lead out of it."""

from __future__ import annotations

import builtins
import dataclasses
import datetime
import enum
import functools
import os
import posixpath
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import IO, Any, Literal, overload

from .commands import check_timeout, check_user
from .errors import (
    FileNotFoundException,
    InvalidArgumentException,
    NotEnoughSpaceException,
    SandboxException,
    TimeoutException,
)
from .output import Budget, Text
from .process import Process, explanation
from .runner import Runner

Path = str | os.PathLike[str]
Data = str | bytes | bytearray | memoryview | IO[str] | IO[bytes]

_SECONDS = 60
_CHUNK = 1 << 20

# Makes $1 and $2 absolute, so that neither can pass for an option.
_PRELUDE = """
for p; do
    case $p in /*) ;; '~' | '~/'*) p=$HOME${p#?} ;; *) p=$PWD/$p ;; esac
    shift; set -- "$@" "$p"
done
"""
_REGULAR = '[ -f "$1" ] || [ ! -e "$1" ] || { echo "$1: not a regular file" >&2; exit 1; }\n'
_DESCRIBE = r"-printf '%y\0%s\0%m\0%M\0%u\0%g\0%T@\0%l\0%p\0'"
_FIELDS = _DESCRIBE.count(r"\0")
# What an EntryInfo weighs, against max_output.
_ENTRY_BYTES = 512


class FileType(enum.Enum):
    """What a path leads to."""

    FILE = "file"
    DIR = "dir"
    SYMLINK = "symlink"


@dataclasses.dataclass(frozen=True)
class WriteInfo:
    """A file that was written. `path` is absolute, inside the jail."""

    name: str
    type: FileType | None
    path: str


@dataclasses.dataclass(frozen=True)
class EntryInfo(WriteInfo):
    """A file, a folder or a link."""

    size: int
    mode: int
    permissions: str
    owner: str
    group: str
    modified_time: datetime.datetime
    symlink_target: str | None = None


class Files:
    """The files that the jail sees. A relative path starts at its workdir."""

    def __init__(self, runner: Runner, lease: object) -> None:
        self._runner = runner
        self._lease = lease

    @overload
    def read(
        self,
        path: Path,
        format: Literal["text"] = "text",
        user: str | None = None,
        request_timeout: float | None = None,
    ) -> str: ...

    @overload
    def read(
        self,
        path: Path,
        format: Literal["bytes"],
        user: str | None = None,
        request_timeout: float | None = None,
    ) -> bytearray: ...

    @overload
    def read(
        self,
        path: Path,
        format: Literal["stream"],
        user: str | None = None,
        request_timeout: float | None = None,
    ) -> Generator[bytes, None, None]: ...

    def read(
        self,
        path: Path,
        format: str = "text",
        user: str | None = None,
        request_timeout: float | None = None,
    ) -> str | bytearray | Iterator[bytes]:
        """Read a file as "text", "bytes" or a "stream" of chunks, which may have any length."""
        script = _REGULAR + 'exec cat "$1"'
        if format == "stream":
            return self._stream(script, [path], user, request_timeout)
        if format not in ("text", "bytes"):
            raise InvalidArgumentException(f'format is "text", "bytes" or "stream", not {format!r}')
        data = self._run(script, [path], user, request_timeout)
        return data.decode(errors="replace") if format == "text" else data

    def write(
        self, path: Path, data: Data, user: str | None = None, request_timeout: float | None = None
    ) -> WriteInfo:
        """Create or replace a file, and any folders on the way to it."""
        script = _REGULAR + '[ -d "${1%/*}/" ] || mkdir -p "${1%/*}" && cat >"$1" && printf %s "$1"'
        written = self._run(script, [path], user, request_timeout, _chunks(data))
        place = _tidy(written)
        return WriteInfo(posixpath.basename(place), FileType.FILE, place)

    def write_files(
        self,
        files: Iterable[Mapping[str, Any]],
        user: str | None = None,
        request_timeout: float | None = None,
    ) -> builtins.list[WriteInfo]:
        """Write several files, each given as {"path": ..., "data": ...}."""
        return [self.write(file["path"], file["data"], user, request_timeout) for file in files]

    def list(
        self,
        path: Path = ".",
        depth: int | None = 1,
        user: str | None = None,
        request_timeout: float | None = None,
    ) -> builtins.list[EntryInfo]:
        """Describe what a folder holds, down to `depth`, in order of path."""
        if depth is not None and depth < 1:
            raise InvalidArgumentException("depth must be at least 1")
        script = f'exec find "${{1%/}}/" -mindepth 1 -maxdepth {depth or 1:d} {_DESCRIBE}'
        entries = self._entries(self._run(script, [path], user, request_timeout))
        return sorted(entries, key=lambda entry: entry.path)

    def get_info(
        self, path: Path, user: str | None = None, request_timeout: float | None = None
    ) -> EntryInfo:
        """Describe one path. A link is not followed."""
        script = f'exec find "$1" -maxdepth 0 {_DESCRIBE}'
        for entry in self._entries(self._run(script, [path], user, request_timeout)):
            return entry
        raise SandboxException(f"the jail gave no description of {path}")

    def exists(
        self, path: Path, user: str | None = None, request_timeout: float | None = None
    ) -> bool:
        """Tell whether there is a file, a folder or a link."""
        script = 'if [ -e "$1" ] || [ -L "$1" ]; then echo yes; fi'
        return bool(self._run(script, [path], user, request_timeout))

    def remove(
        self, path: Path, user: str | None = None, request_timeout: float | None = None
    ) -> None:
        """Remove a file or a whole folder, if it is there."""
        self._run('exec rm -rf "$1"', [path], user, request_timeout)

    def rename(
        self,
        old_path: Path,
        new_path: Path,
        user: str | None = None,
        request_timeout: float | None = None,
    ) -> EntryInfo:
        """Move a file or a folder."""
        script = 'mkdir -p "${2%/*}/" && exec mv -fT "$1" "$2"'
        self._run(script, [old_path, new_path], user, request_timeout)
        return self.get_info(new_path, user, request_timeout)

    def make_dir(
        self, path: Path, user: str | None = None, request_timeout: float | None = None
    ) -> bool:
        """Create a folder, and any on the way to it. Tell whether it is new."""
        script = '[ -d "$1" ] || { mkdir -p "$1" && echo new; }'
        return bool(self._run(script, [path], user, request_timeout))

    def _run(
        self,
        script: str,
        paths: Iterable[Path],
        user: str | None,
        timeout: float | None,
        data: Iterator[bytes] | None = None,
    ) -> bytearray:
        budget = Budget(self._runner.max_output)
        output = bytearray()
        for chunk in self._stream(script, paths, user, timeout, data):
            budget.spend(len(chunk))
            output += chunk
        return output

    def _stream(
        self,
        script: str,
        paths: Iterable[Path],
        user: str | None,
        timeout: float | None,
        data: Iterator[bytes] | None = None,
    ) -> Generator[bytes, None, None]:
        check_user(user)
        words = [os.fspath(path) for path in paths]
        if not all(words):
            raise InvalidArgumentException("the path is empty")
        chunks: builtins.list[bytes] = []
        errors = Text(None, None)
        process = Process(
            self._runner,
            ["/bin/sh", "-c", _PRELUDE + script, "files", *words],
            {1: chunks.append, 2: errors.add},
            [] if data is None else [0],
            # Errors are told apart by their text, and no program in the workspace stands in.
            envs={"LC_ALL": "C", "PATH": "/usr/bin:/bin"},
            timeout=_SECONDS if timeout is None else check_timeout(timeout),
        )
        try:
            if data is not None:
                _feed(process, data)
            while process.report is None:
                process.step()
                yield from filter(None, chunks)
                chunks.clear()
            report = process.wait()
            yield from filter(None, chunks)
            if report.exit_code:
                report = process.explain(errors.tail) or report
                kind = TimeoutException if report.outcome == "timeout" else _kind_of(errors.tail)
                errors.add_lines(explanation(report.message, report.denials))
                raise kind(errors.tail.strip() or f"exit status {report.exit_code}")
        finally:
            process.close()

    def _entries(self, listing: bytearray) -> builtins.list[EntryInfo]:
        Budget(self._runner.max_output).spend(listing.count(0) // _FIELDS * _ENTRY_BYTES)
        fields = bytes(listing).split(b"\0")[:-1]
        try:
            return [_entry(*fields[at : at + _FIELDS]) for at in range(0, len(fields), _FIELDS)]
        except (ValueError, OverflowError, OSError):
            raise SandboxException("the jail gave a listing that cannot be read") from None


def _feed(process: Process, data: Iterator[bytes]) -> None:
    for chunk in data:
        process.write(0, chunk)
        while process.is_writing() and process.report is None:
            process.step()
        if process.report is not None:
            return
    os.close(process.take_input(0))


def _chunks(data: Data) -> Iterator[bytes]:
    if isinstance(data, str | bytes | bytearray | memoryview):
        return iter([_encoded(data)])
    if not hasattr(data, "read"):
        raise InvalidArgumentException(f"data is text, bytes or a file, not {type(data).__name__}")
    read = functools.partial(data.read, _CHUNK)
    return iter(lambda: _encoded(read()), b"")


def _encoded(data: str | bytes | bytearray | memoryview) -> bytes:
    return data.encode() if isinstance(data, str) else bytes(data)


def _kind_of(errors: str) -> type[SandboxException]:
    if errors.endswith("No such file or directory\n"):
        return FileNotFoundException
    if errors.endswith(("No space left on device\n", "Disk quota exceeded\n")):
        return NotEnoughSpaceException
    return SandboxException


def _tidy(path: bytes | bytearray) -> str:
    return os.fsdecode(bytes(path)).replace("/./", "/")


def _entry(*fields: bytes) -> EntryInfo:
    kind, size, mode, permissions, owner, group, modified, target = map(os.fsdecode, fields[:-1])
    path = _tidy(fields[-1])
    return EntryInfo(
        name=posixpath.basename(path.rstrip("/")),
        type={"f": FileType.FILE, "d": FileType.DIR, "l": FileType.SYMLINK}.get(kind),
        path=path,
        size=int(size),
        mode=int(mode, 8),
        permissions=permissions,
        owner=owner,
        group=group,
        modified_time=datetime.datetime.fromtimestamp(float(modified), datetime.timezone.utc),
        symlink_target=target or None,
    )
