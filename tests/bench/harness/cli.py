"""The options, and the order in which everything happens."""

import argparse

from . import command, inputs, machine, report
from .cluster import GaleCluster
from .gale import Gale
from .inputs import WORKLOADS
from .model import Engine, Input, MismatchError, Result
from .peers import PEERS as OTHER_ENGINES
from .process import say, scratch

# Gale's ratio to itself with no commits is what they cost.
PEERS: dict[str, Engine] = {
    "gale": Gale(),
    "gale-volatile": Gale("gale-volatile", "Gale, no commit until the end", "24h"),
    **OTHER_ENGINES,
}
CLUSTER_PEERS = ["gale", "flink-two"]


def main() -> int:
    options = _parser().parse_args()
    show = report.as_json if options.json else report.as_text
    return command.run(lambda: show(_benchmark(options)))


def _benchmark(options: argparse.Namespace) -> report.Report:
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


def _parser() -> argparse.ArgumentParser:
    parser = command.parser(
        "Counts words with Gale and its peers on the same input and cores, checks that they "
        "agree, and prints the ratios."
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
    return parser
