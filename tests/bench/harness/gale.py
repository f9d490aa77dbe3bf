"""Builds Gale, runs its word count, and times it from the sink's output."""

import json
import os
import shutil
from pathlib import Path

from .model import BENCH, ROOT, Answer, BenchError, Input, Result
from .process import call, trace

SPEC = BENCH / "wordcount.yaml"


class Gale:
    def __init__(
        self, name: str = "gale", description: str = "Gale, a commit a second", epoch: str = "1s"
    ) -> None:
        self.name, self.description, self.epoch = name, description, epoch
        self.binary = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / "gale"

    def prepare(self) -> None:
        self.find_or_build()
        call([self.binary, "build", SPEC])

    def find_or_build(self) -> None:
        if given := os.environ.get("GALE"):
            if not (found := shutil.which(given)):
                raise BenchError(f"GALE is {given}, which is not an executable file")
            self.binary = Path(found).absolute()
        elif shutil.which("cargo"):
            call(["cargo", "build", "--release"])
        else:
            raise BenchError("cargo not found. Install Rust, or set GALE to a gale binary")

    def measure(self, data: Input, cores: list[int], folder: Path) -> Result:
        command = [str(self.binary), "run", str(SPEC), "--set", f"input={data.repeated}"]
        command += ["--set", f"epoch={self.epoch}"]
        run = trace(self.name, command, folder, cores, data.time_limit_s)
        return result_of(run.lines, run.resident_bytes)


def result_of(lines: list[tuple[float, str]], resident_bytes: int) -> Result:
    """From the tallies that the sink printed, each with the seconds since the launch."""
    tasks: dict[int, Answer] = {}
    progress: list[tuple[float, int]] = []
    for at, line in lines:
        task, so_far = _parse(line)
        tasks[task] = so_far
        if words := sum(each.words for each in tasks.values()):
            progress.append((at, words))
    if not progress:
        raise BenchError("gale reported no words")
    first_at, _ = progress[0]
    _, words = progress[-1]
    answer = Answer(words, sum(each.checksum for each in tasks.values()))
    return Result(answer, steady_rate(progress), first_at, resident_bytes)


def steady_rate(progress: list[tuple[float, int]]) -> float | None:
    """Words a second from a third of the words to 99% of them, the rule of peers/Tally.java."""
    _, total = progress[-1]
    warm_at, warm = next(point for point in progress if point[1] >= total // 3)
    last_at, last = next(point for point in progress if point[1] >= total - total // 100)
    # Tasks report together, so a shorter window would only time the gap between their lines.
    return (last - warm) / (last_at - warm_at) if last_at - warm_at >= 0.1 else None


def _parse(line: str) -> tuple[int, Answer]:
    try:
        record = json.loads(line)
        return int(record["task"]), Answer(int(record["words"]), int(record["checksum"]))
    except (ValueError, KeyError, TypeError):
        raise BenchError(f"gale printed a line that is not a tally: {line[:200]}") from None
