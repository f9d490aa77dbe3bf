"""Runs child processes so that none of them, and none of their files, outlives the harness."""

import ctypes
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from .model import ROOT, WORK, BenchError

Command = Sequence[str | Path]

PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Trace:
    """Each line of standard output with the seconds from launch to its arrival, and peak memory."""

    lines: list[tuple[float, str]]
    resident_bytes: int
    seconds: float
    log: Path


def say(message: str) -> None:
    """Reports progress on standard error, which leaves standard output to the results."""
    print(message, file=sys.stderr, flush=True)


@contextmanager
def scratch() -> Iterator[Path]:
    """An empty folder, removed afterwards."""
    WORK.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=WORK) as folder:
        yield Path(folder)


def call(
    command: Command,
    *,
    cwd: Path = ROOT,
    output: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> None:
    """Runs an untimed step. What it prints is progress, unless `output` is to receive it."""
    with (
        output.open("wb") if output else os.fdopen(os.dup(2), "wb") as stdout,
        spawn(command, cwd, stdout, None, env=env) as child,
    ):
        if status := child.wait():
            raise BenchError(f"`{' '.join(map(str, command))}` {_ending(status)}")


def trace(
    name: str,
    command: Command,
    cwd: Path,
    cores: list[int],
    limit_s: float,
    output: IO[bytes] | None = None,
) -> Trace:
    """Runs an engine on `cores`, with its standard error kept in a log.

    With `output`, what it prints goes there and not into the trace.
    """
    log = WORK / "logs" / f"{name}.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    launched = time.monotonic()
    with log.open("wb") as stderr, spawn(command, cwd, subprocess.PIPE, stderr, cores) as child:
        try:
            lines = _watch(child, limit_s, output)
        except TimeoutError:
            raise BenchError(f"{name} did not end within {limit_s:.0f} s{_tail(log)}") from None
        seconds = time.monotonic() - launched
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            raise BenchError(f"{name} {_ending(child.returncode)}{_tail(log)}")
    return Trace(lines, usage.ru_maxrss * 1024, seconds, log)


@contextmanager
def spawn(
    command: Command,
    cwd: Path,
    stdout: IO[bytes] | int,
    stderr: IO[bytes] | None,
    cores: list[int] | None = None,
    env: Mapping[str, str] | None = None,
) -> Iterator[subprocess.Popen[bytes]]:
    """Starts a child in a process group of its own, and ends the whole group afterwards."""
    prctl = ctypes.CDLL(None).prctl

    def before_exec() -> None:
        # Covers the one exit that runs no clean-up: the harness being killed outright.
        prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        # Before exec, so that every thread inherits it and runtimes size their pools to it.
        if cores:
            os.sched_setaffinity(0, cores)

    with (
        scratch() as temporary,
        subprocess.Popen(
            command,
            cwd=cwd,
            env={**os.environ, "TMPDIR": str(temporary), **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
            preexec_fn=before_exec,  # noqa: PLW1509 (the harness has no threads)
        ) as child,
    ):
        try:
            yield child
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()


def _watch(
    child: subprocess.Popen[bytes], limit_s: float, output: IO[bytes] | None
) -> list[tuple[float, str]]:
    """Stamps the child's lines as they arrive, until it has exited and all of them are read."""
    assert child.stdout
    started = time.monotonic()
    pipe, exited = child.stdout.fileno(), os.pidfd_open(child.pid)
    watched = [pipe, exited]
    lines: list[tuple[float, str]] = []
    rest = b""
    try:
        while True:
            left = started + limit_s - time.monotonic()
            if left <= 0:
                raise TimeoutError
            ready, _, _ = select.select(watched, [], [], left)
            now = time.monotonic() - started
            if pipe in ready:
                chunk = os.read(pipe, 1 << 16)
                if not chunk:
                    watched.remove(pipe)
                if output:
                    output.write(chunk)
                    continue
                *whole, rest = (rest + (chunk or b"\n")).split(b"\n")
                lines += [(now, line.decode(errors="replace")) for line in whole if line]
            elif exited in ready:
                return lines
    finally:
        os.close(exited)


def _ending(status: int) -> str:
    return f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"


def _tail(log: Path) -> str:
    lines = log.read_text(errors="replace").splitlines()[-15:]
    return "\n  ".join([f"; {log.relative_to(ROOT)} ends:", *lines]) if lines else ""
