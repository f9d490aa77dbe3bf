"""The options, and the order in which everything happens."""

import argparse
import math
import signal
import sys
from types import FrameType

from . import inputs, machine, report
from .cluster import GaleCluster
from .gale import Gale
from .inputs import WORKLOADS
from .model import BenchError, Engine, Input, Result
from .peers import PEERS as OTHER_ENGINES
from .process import say, scratch

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# Gale's ratio to itself with no commits is what they cost.
PEERS: dict[str, Engine] = {
    "gale": Gale(),
    "gale-volatile": Gale("gale-volatile", "Gale, no commit until the end", "24h"),
    **OTHER_ENGINES,
}
CLUSTER_PEERS = ["gale", "flink-two"]


class MismatchError(BenchError):
    """An engine's answer differs from the reference count."""


def main() -> int:
    options = _parser().parse_args()
    for number in STOP_SIGNALS:
        # A signal that is already ignored, as under nohup, stays so.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    try:
        results = _benchmark(options)
    except (BenchError, OSError) as error:
        say(f"error: {error}")
        return 1 if isinstance(error, MismatchError) else 2
    print(report.as_json(results) if options.json else report.as_text(results))
    return 0


def _benchmark(options: argparse.Namespace) -> report.Report:
    if sys.platform != "linux":
        raise BenchError("the benchmark needs Linux, to pin the engines to cores")
    cores = machine.choose_cores(options.cores)
    workloads = [WORKLOADS[name] for name in WORKLOADS if name in (options.workload or WORKLOADS)]
    gale = GaleCluster() if options.cluster else Gale()
    usual = [name for name in PEERS if (name in CLUSTER_PEERS) == options.cluster]
    engines: list[Engine] = [gale, *(PEERS[n] for n in PEERS if n in (options.peer or usual))]

    # Whatever can fail to install does so before the long part.
    for engine in engines:
        engine.prepare()
    for workload in workloads:
        inputs.generate(workload)

    sections = []
    for workload in workloads:
        with scratch() as folder:
            data = inputs.prepare(workload, options.scale, folder)
            results: dict[Engine, list[Result]] = {engine: [] for engine in engines}
            # Engines take turns, so that a slow spell of the machine falls on all of them.
            for run in range(1, options.runs + 1):
                for engine in engines:
                    say(f"{workload.name}, run {run} of {options.runs}: {engine.name}")
                    results[engine].append(_measure(engine, data, cores))
            sections.append(report.summarise(data, results, gale))
    return report.Report(machine.cpu_name(), cores, options.runs, options.scale, sections)


def _measure(engine: Engine, data: Input, cores: list[int]) -> Result:
    # A new folder each time, or an engine would resume from the last run's checkpoint.
    with scratch() as folder:
        result = engine.measure(data, cores, folder)
    if result.answer != data.answer:
        raise MismatchError(
            f"{engine.name} disagrees on {data.workload}: it has {result.answer.words} words and "
            f"checksum {result.answer.checksum}, but the reference count has "
            f"{data.answer.words} and {data.answer.checksum}"
        )
    say(f"  million words a second: {report.millions(result.words_per_s)}")
    return result


def _stop(number: int, _frame: FrameType | None) -> None:
    """Unwinds, which ends the children and removes their files. A second signal cannot cut in."""
    for each in STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    sys.exit(128 + number)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description="Counts words with Gale and its peers on the same input and cores, checks "
        "that they agree, and prints the ratios. Everything it makes is under target/bench.",
        epilog="Set GALE to a gale binary to skip `cargo build --release`. The exit status is 1 "
        "if an engine's answer is wrong, and 2 for any other failure.",
    )
    add = parser.add_argument
    add("--workload", action="append", choices=list(WORKLOADS), help="repeatable (default: all)")
    add(
        "--peer",
        action="append",
        choices=[*PEERS, "none"],
        help="repeatable (default: all of the same size); none runs Gale alone",
    )
    add("--cluster", action="store_true", help="measure Gale on two workers, not in one process")
    add("--runs", type=_count, default=3, help="runs to take the median of (default: 3)")
    add(
        "--scale",
        type=_factor,
        default=1.0,
        help="multiplies the length of the input; the JVMs need about 1 to warm up (default: 1)",
    )
    add("--cores", type=_count, default=2, help="cores to pin every engine to (default: 2)")
    add("--json", action="store_true", help="print JSON, with every run, instead of tables")
    return parser


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number above 0")
    return int(text)


def _factor(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a number above 0")
    return value
