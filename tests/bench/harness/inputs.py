"""The workloads, and the files and expected answers made from them."""

import os
import shutil
import sys
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from .machine import require
from .model import WORK, Answer, Input
from .process import Command, call, say, scratch

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Workload:
    """A text, as the command that prints it, and how many times a full run reads it."""

    name: str
    command: Command
    passes: int
    programs: tuple[str, ...] = ()


WORKLOADS = {
    workload.name: workload
    for workload in (
        # About 29,000 keys: the state stays in cache, so the engine's own overhead shows.
        Workload("few", ("bible", "-l200", "gen1:1-rev22:21"), 150, programs=("bible",)),
        # About 3 million keys: the cost is in reaching the state and checkpointing it.
        Workload("many", (sys.executable, "-I", HERE / "wide.py"), 4),
    )
}


def generate(workload: Workload) -> Path:
    """Returns the workload's text, which is made on first use."""
    text = WORK / "texts" / f"{workload.name}.txt"
    if not text.exists():
        require(*workload.programs)
        say(f"Generating the text of {workload.name}")
        text.parent.mkdir(parents=True, exist_ok=True)
        # Renamed into place, so that an interrupted text is never taken for a whole one.
        with scratch() as folder:
            call(workload.command, output=folder / text.name)
            (folder / text.name).rename(text)
    return text


def prepare(workload: Workload, scale: float, folder: Path) -> Input:
    """Writes the input into `folder`. A scale that leaves less than one pass shortens the text."""
    text = generate(workload)
    wanted = workload.passes * scale
    if wanted < 1:
        text = _shorten(text, wanted, folder / "short.txt")
    passes = max(1, round(wanted))

    repeated = folder / "input.txt"
    with text.open("rb") as source, repeated.open("wb") as out:
        for _ in range(passes):
            source.seek(0)
            shutil.copyfileobj(source, out)
        # Otherwise the kernel writes it back while an engine is being timed.
        out.flush()
        os.fsync(out.fileno())

    counted = folder / "reference.txt"
    call([sys.executable, "-I", HERE / "reference.py", text, str(passes)], output=counted)
    keys, words, checksum = map(int, counted.read_text().split())
    return Input(workload.name, text, passes, repeated, keys, Answer(words, checksum))


def _shorten(text: Path, share: float, short: Path) -> Path:
    with text.open("rb") as source, short.open("wb") as out:
        # At least a hundred lines, because a text may open with blank ones.
        keep = max(100, round(sum(1 for _ in source) * share))
        source.seek(0)
        out.writelines(islice(source, keep))
    return short
