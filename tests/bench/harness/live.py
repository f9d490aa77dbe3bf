"""Changes a running count of keys at half of its full load, and times the gaps at its sink."""

import argparse
import json
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from . import machine
from .cluster import GaleCluster, cluster_up
from .model import BENCH, ROOT, BenchError
from .peers import PEERS
from .process import call, say, scratch, spawn

SPEC = BENCH / "live.yaml"
VERSIONS = (ROOT / "tests/guests/recount", ROOT / "examples/rust/count")
WARMING_S = 2.0


@dataclass(frozen=True)
class Running:
    """A topology, the options that address it, and the files that its sink's reports go to."""

    gale: Path
    target: Sequence[str]
    logs: Sequence[Path]

    def command(self, *words: str) -> str:
        done = subprocess.run(
            [self.gale, *words, *self.target], capture_output=True, text=True, check=False
        )
        if done.returncode:
            raise BenchError(f"`gale {' '.join(words)}` failed: {done.stderr}")
        return done.stdout

    def counted(self) -> int:
        status = json.loads(self.command("status", "live", "--json"))
        return int(status["components"]["gaps"]["received"])

    def longest_gap_ms(self, *words: str) -> float:
        """The longest that ends during a command or just after, or in as long a time with none."""
        start = time.time()
        if words:
            self.command(*words)
        time.sleep(0.3 if words else 2.3)
        end = time.time()
        time.sleep(0.3)
        lines = [line for log in self.logs if log.exists() for line in log.read_text().splitlines()]
        gaps = [json.loads(line) for line in lines if line.startswith("{")]
        within = (gap["micros"] for gap in gaps if start <= gap["end"] / 1e6 <= end)
        return float(max(within, default=2000)) / 1000


@contextmanager
def _start(gale: Path, cluster: bool, cores: list[int], **params: float) -> Iterator[Running]:
    settings = [word for name, value in params.items() for word in ("--set", f"{name}={value}")]
    with scratch() as folder:
        if cluster:
            with cluster_up(gale, folder, cores) as target:
                running = Running(gale, target, [folder / host / "logs/live.log" for host in "ab"])
                running.command("submit", str(SPEC), *settings)
                time.sleep(WARMING_S)
                yield running
            return
        target = ["--state", str(folder / "state")]
        with (
            (folder / "gaps").open("wb") as gaps,
            (folder / "log").open("wb") as log,
            spawn([gale, "run", SPEC, *settings, *target], folder, gaps, log, cores),
        ):
            time.sleep(WARMING_S)
            yield Running(gale, target, [folder / "gaps"])


def _measure_gale(gale: Path, cluster: bool, cores: list[int], options: argparse.Namespace) -> None:
    keys = options.keys
    with _start(gale, cluster, cores, keys=keys) as running:
        first, then = running.counted(), time.monotonic()
        time.sleep(3)
        rate = (running.counted() - first) / (time.monotonic() - then) * options.load
    gaps: dict[str, list[float]] = {}
    with _start(gale, cluster, cores, keys=keys, rate=rate) as running:
        while running.counted() < keys:
            time.sleep(0.1)
        for run in range(options.runs):
            swap = ["swap", "live", "count", str(VERSIONS[run % 2]), "--drop-state", "count.own"]
            changes = {
                "No change: commits alone": [],
                "Swap": swap,
                "Rebalance, same tasks": ["rebalance", "live", "-e", "count=1"],
                "Rebalance, keys to new tasks": ["rebalance", "live", "-e", f"count={run + 3}"],
            }
            if cluster:
                changes["Rebalance, other workers"] = ["rebalance", "live", f"-n{3 - run % 2}"]
            for name, words in changes.items():
                gaps.setdefault(name, []).append(running.longest_gap_ms(*words))
    _report(f"Gale, {'two workers' if cluster else 'one process'}", rate, gaps)


def _measure_flink(cores: list[int], keys: int, runs: int) -> None:
    PEERS["flink"].prepare()
    with scratch() as folder:
        arguments = [str(keys), str(runs)]
        reports, _ = PEERS["flink"].launch("Restart", arguments, cores, folder, 120 + 30 * runs)
    result = json.loads(reports[-1])
    _report("Flink 2.3.0", result["rate"], {"Stop with a savepoint, and restart": result["gaps"]})


def _report(engine: str, rate: float, gaps: dict[str, list[float]]) -> None:
    print(f"\n{engine}, at {rate / 1e6:.1f} million tuples a second. Longest gap: median (range)")
    for name, all_ms in gaps.items():
        print(f"  {name:36}{median(all_ms):8.1f} ms ({min(all_ms):.1f} to {max(all_ms):.1f})")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=1_000_000, help="default: a million")
    parser.add_argument("--runs", type=int, default=6, help="changes of each kind (default: 6)")
    parser.add_argument(
        "--load", type=float, default=0.5, help="of Gale's full rate (default: 0.5)"
    )
    parser.add_argument("--only", choices=["run", "cluster", "flink"], help="default: all three")
    options = parser.parse_args()
    try:
        cores, gale = machine.choose_cores(2), GaleCluster()
        gale.prepare()
        for path in (SPEC, *VERSIONS):
            call([gale.binary, "build", path])
        for name in [options.only] if options.only else ["run", "cluster", "flink"]:
            if name == "flink":
                _measure_flink(cores, options.keys, options.runs)
            else:
                _measure_gale(gale.binary, name == "cluster", cores, options)
    except (BenchError, OSError) as error:
        say(f"error: {error}")
        return 2
    return 0
