"""The options, and the order in which everything happens."""

import argparse
from pathlib import Path

from .. import command, machine
from ..model import MismatchError
from ..process import say, scratch
from ..report import millions
from . import reference, report
from .engines import Engine, FlinkQueries, GaleQueries, Run
from .events import QUERIES


def main() -> int:
    options = _parser().parse_args()
    show = report.as_json if options.json else report.as_text
    return command.run(lambda: show(_benchmark(options)))


def _benchmark(options: argparse.Namespace) -> report.Report:
    cores = machine.choose_cores(options.cores)
    queries = [query for query in QUERIES if query in (options.query or QUERIES)]
    engines: list[Engine] = [GaleQueries()]
    if options.peer == "flink":
        engines.append(FlinkQueries())

    # Whatever can fail to install, or give a wrong answer, does so before the long part.
    reference.install()
    for engine in engines:
        engine.prepare(queries)
    for query in queries:
        for engine in engines:
            _check(engine, query, QUERIES[query].checked(options.scale), cores)

    rows = [
        _time(engines, query, QUERIES[query].timed(options.scale), cores, options.runs)
        for query in queries
    ]
    return report.Report(machine.cpu_name(), cores, options.runs, options.scale, rows)


def _check(engine: Engine, query: str, data: Path, cores: list[int]) -> None:
    with scratch() as folder:
        written = engine.write_rows(query, data, cores, folder)
        rows = reference.compare(query, data, engine.name, written)
    say(f"{query}, check: {engine.name} has the same {rows:,} rows as DuckDB")


def _time(engines: list[Engine], query: str, data: Path, cores: list[int], runs: int) -> report.Row:
    # This also brings the files into the page cache, so that the first engine does not have to.
    counts = reference.count(query, data)
    results: dict[str, list[Run]] = {engine.name: [] for engine in engines}
    # Engines take turns, so that a slow spell of the machine falls on all of them.
    for number in range(1, runs + 1):
        for engine in engines:
            # A new folder each time, or an engine would resume from the last run's checkpoint.
            with scratch() as folder:
                run = engine.measure(query, data, cores, folder)
            if run.rows != counts.result_rows:
                raise MismatchError(
                    f"{engine.name} disagrees with DuckDB on {query}: it has {run.rows:,} rows, "
                    f"not {counts.result_rows:,}"
                )
            rate = millions(counts.input_rows / run.seconds)
            say(f"{query}, run {number} of {runs}: {engine.name}, {rate} million rows a second")
            results[engine.name].append(run)
    return report.summarise(query, counts, results)


def _parser() -> argparse.ArgumentParser:
    parser = command.parser(
        "Runs Nexmark queries on Gale and Flink with the same files and cores, checks both "
        "against DuckDB, and prints the ratios."
    )
    add = parser.add_argument
    add("--query", action="append", choices=list(QUERIES), help="repeatable (default: all)")
    add(
        "--peer",
        choices=["flink", "none"],
        default="flink",
        help="none runs Gale alone (default: flink)",
    )
    return parser
