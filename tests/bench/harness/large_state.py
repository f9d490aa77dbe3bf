"""Loads many keys, changes a hundredth of them each epoch, and resumes."""

import argparse
import json
import os
import random
import signal
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .gale import Gale
from .model import BENCH, BenchError
from .process import say, scratch, spawn

SPEC = BENCH / "state.yaml"
EPOCH_S = 0.25
KEY_BYTES, VALUE_BYTES = 8, 8


class Run:
    """A running topology, which prints its tally every few milliseconds."""

    def __init__(self, child: subprocess.Popen[bytes], folder: Path) -> None:
        self.child, self.folder, self.started = child, folder, time.monotonic()

    def wait_for(self, words: int) -> int:
        """Returns the checksum, once as many words are tallied."""
        assert self.child.stdout
        for line in self.child.stdout:
            if (tally := json.loads(line))["words"] >= words:
                return int(tally["checksum"])
        raise BenchError(f"gale ended early: {(self.folder / 'log').read_text()}")

    def peak_bytes(self) -> int:
        status = Path(f"/proc/{self.child.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024

    def stop(self) -> dict[str, float]:
        """Returns what its last report says of its commits."""
        self.child.send_signal(signal.SIGTERM)
        self.child.communicate()
        report = json.loads((self.folder / "log").read_text().splitlines()[-1])
        return dict(report["commits"])


@contextmanager
def running(gale: Gale, folder: Path) -> Iterator[Run]:
    command = [str(gale.binary), "run", str(SPEC), "--json", "--set", "input=words.csv"]
    with (
        (folder / "log").open("wb") as log,
        spawn(command, folder, subprocess.PIPE, log) as child,
    ):
        yield Run(child, folder)


def object_sizes(folder: Path) -> dict[str, int]:
    """Those of the checkpoint's objects that are still there when they are looked at."""
    sizes = {}
    for entry in os.scandir(folder / ".gale" / "state"):
        try:
            if entry.name.endswith(".gale"):
                sizes[entry.name] = entry.stat().st_size
        except FileNotFoundError:
            continue
    return sizes


def measure(gale: Gale, keys: int, epochs: int, folder: Path) -> None:
    draw, changed = random.Random(1), keys // 100
    rounds = [draw.sample(range(keys), changed) for _ in range(epochs)]
    repeats = Counter(key for batch in rounds for key in batch)
    expected = keys + sum((n + 1) * (n + 2) // 2 - 1 for n in repeats.values())
    texts = ["".join(f"{key:08}\n" for key in batch) for batch in rounds]
    words, source = keys + epochs * changed, folder / "words.csv"
    with source.open("w") as out:
        out.write("word\n")
        out.writelines(f"{key:08}\n" for key in range(keys))
        os.fsync(out.fileno())

    say("Loading")
    with running(gale, folder) as run:
        run.wait_for(keys)
        time.sleep(4 * EPOCH_S)
        loading_peak = run.peak_bytes()
        run.stop()
    loaded = object_sizes(folder)
    raw, whole = keys * (KEY_BYTES + VALUE_BYTES), sum(loaded.values())

    say("Changing")
    written: dict[str, int] = {}
    with running(gale, folder) as run, source.open("a") as out:
        run.wait_for(keys)
        resume_s, largest = time.monotonic() - run.started, 0
        for number, text in enumerate(texts, 1):
            due = time.monotonic() + EPOCH_S
            out.write(text)
            out.flush()
            run.wait_for(keys + number * changed)
            written |= (sizes := object_sizes(folder))
            largest = max(largest, sum(sizes.values()))
            time.sleep(max(0, due - time.monotonic()))
        changing_peak = run.peak_bytes()
        commits = run.stop()
    by_epoch: Counter[str] = Counter()
    for name in written.keys() - loaded.keys():
        by_epoch[name.split("-")[0]] += written[name]

    with running(gale, folder) as run:
        checksum = run.wait_for(words)
        later_resume_s, resuming_peak = time.monotonic() - run.started, run.peak_bytes()
    if checksum != expected:
        raise BenchError(f"the checksum is {checksum}, and the reference count has {expected}")

    over = [(peak - raw) / keys for peak in (loading_peak, changing_peak, resuming_peak)]
    print(f"{keys:,} keys, {whole / 1e6:.0f} MB stored; 1% change in each of {epochs} epochs")
    print(f"The median commit writes {statistics.median(by_epoch.values()) / whole:.1%} of that")
    print(f"With compaction, the mean is {commits['bytes'] / epochs / whole:.1%}")
    print(f"The store is at most {largest / whole:.1f} times the state")
    print(f"The longest pause is {commits['longest_pause_seconds'] * 1e3:.1f} ms")
    print(
        "Peak bytes a key beyond its own: loading {:.0f}, changing {:.0f}, resuming {:.0f}".format(
            *over
        )
    )
    print(f"Resuming takes {resume_s:.2f} s, and {later_resume_s:.2f} s after the changes")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=10_000_000)
    parser.add_argument("--epochs", type=int, default=150)
    options, gale = parser.parse_args(), Gale()
    try:
        gale.prepare()
        with scratch() as folder:
            measure(gale, options.keys, options.epochs, folder)
    except (BenchError, OSError) as error:
        say(f"error: {error}")
        return 2
    return 0
