"""Gale's word count on two workers of a `gale cluster up`, timed from the sink's lines in the log."""

import json
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .gale import SPEC, Gale, result_of
from .machine import require_zookeeper
from .model import BenchError, Input, Result
from .process import spawn

POLL_S = 0.01


@contextmanager
def cluster_up(binary: Path, folder: Path, cores: list[int]) -> Iterator[list[str]]:
    """A cluster with two supervisors, all on `cores`. Yields the options that name it."""
    command = [str(binary), "cluster", "up", "--supervisors", "2", "--dir", "."]
    with (
        (folder / "up.log").open("wb") as log,
        spawn(command, folder, subprocess.PIPE, log, cores) as up,
    ):
        assert up.stdout
        if not up.stdout.readline():
            raise BenchError((folder / "up.log").read_text())
        try:
            yield ["--cluster", str(folder / "cluster.yaml")]
        finally:
            up.send_signal(signal.SIGINT)
            up.wait()


class GaleCluster(Gale):
    def __init__(self) -> None:
        super().__init__("gale-cluster", "Gale, two workers, a commit a second")

    def prepare(self) -> None:
        require_zookeeper()
        super().prepare()

    def measure(self, data: Input, cores: list[int], folder: Path) -> Result:
        with cluster_up(self.binary, folder, cores) as cluster:
            submit = [str(self.binary), "submit", str(SPEC), "--set", f"input={data.repeated}"]
            started = time.monotonic()
            with spawn([*submit, *cluster], folder, subprocess.DEVNULL, None, cores):
                lines, resident = _follow_logs(folder, started, data.time_limit_s)
            return result_of(lines, resident)


def _follow_logs(
    folder: Path, started: float, limit_s: float
) -> tuple[list[tuple[float, str]], int]:
    """The sink's lines until the topology finishes, and the workers' peak memory together."""
    lines: list[tuple[float, str]] = []
    offsets: dict[Path, int] = {}
    peaks: dict[int, int] = {}
    is_last_pass = False
    while (now := time.monotonic() - started) < limit_s:
        # The lead's log may be read first, so both are read once more after its last line.
        has_finished = is_last_pass
        for log in (folder / name / "logs" / "bench.log" for name in "ab"):
            for line in _new_lines(log, offsets):
                if line.startswith("{"):
                    lines.append((now, line))
                elif "as process " in line:
                    peaks[int(line.partition("as process ")[2].split()[0])] = 0
                elif line.endswith("has finished"):
                    is_last_pass = True
                elif "failed" in line or "refused" in line or "going back" in line:
                    raise BenchError(f"gale-cluster: {json.dumps(line)}")
        if has_finished:
            return lines, sum(peaks.values())
        if int(now / POLL_S) % 20 == 0:
            peaks = {pid: max(peak, _peak_bytes(pid)) for pid, peak in peaks.items()}
        time.sleep(POLL_S)
    raise BenchError(f"gale-cluster did not end within {limit_s:.0f} s")


def _new_lines(log: Path, offsets: dict[Path, int]) -> list[str]:
    if not log.exists():
        return []
    with log.open("rb") as file:
        file.seek(offsets.get(log, 0))
        whole, line_end, _ = file.read().rpartition(b"\n")
    offsets[log] = offsets.get(log, 0) + len(whole + line_end)
    return whole.decode().splitlines()


def _peak_bytes(pid: int) -> int:
    try:
        status = Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return 0
    return 1024 * int(status.partition("VmHWM:")[2].partition("kB")[0] or 0)
