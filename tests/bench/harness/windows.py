"""Runs one bolt at a time over the same readings, from a CSV file to no sink."""

import argparse
import json
import random
import statistics
from pathlib import Path

from . import command, machine
from .gale import Gale
from .model import ROOT, MismatchError
from .process import call, say, scratch, trace
from .report import aligned, heading, millions

ROWS = 6_000_000
FEW_KEYS, MANY_KEYS = 100, 1_000_000
TIME_LIMIT_S = 600
FOLDS = "n: count, total: sum(size), least: min(size), most: max(size)"
BY_KEY = "inputs: {a: {fields: [device]}}"
BOTH = "inputs: {a: {fields: [device]}, b: {fields: [device]}}"


def _window(shape: str, aggregates: str = FOLDS) -> str:
    return f"use: window, with: {{{shape}, aggregate: {{{aggregates}}}, late: drop}}, {BY_KEY}"


# With many keys nearly every tuple has a result in each of its windows, so overlap is no fair test.
OVERLAPS = {
    f"size {size} s, slide 1 s": _window(f"size: {size}s, slide: 1s") for size in (1, 10, 100, 1000)
}
BOLTS = {
    "no bolt": f"use: discard, {BY_KEY}",
    "size 1 m": _window("size: 1m"),
    "size 1 m, distinct": _window("size: 1m", "sizes: distinct(size)"),
    "size 1 m, collect": _window("size: 1m", "sizes: collect(size)"),
    "gap 1 m": _window("gap: 1m"),
    "count 100": _window("count: 100"),
    "inner join, 100 ms": f"use: join, with: {{kind: inner, within: 100ms}}, {BOTH}",
    "left join, 100 ms": f"use: join, with: {{kind: left, within: 100ms}}, {BOTH}",
    "lookup": f"use: join, with: {{kind: lookup, table: b}}, {BOTH}",
    "lookup, ttl 1 s": f"use: join, ttl: 1s, with: {{kind: lookup, table: b}}, {BOTH}",
    "timers, 1 m": f"use: '{ROOT}/examples/rust/silence', with: {{seconds: 60}}, {BY_KEY}",
}


def main() -> int:
    parser = command.parser("Times each sort of window, join and timer in Gale alone.")
    options = parser.parse_args()
    return command.run(lambda: _benchmark(options))


def _benchmark(options: argparse.Namespace) -> str:
    gale, cores = Gale(), machine.choose_cores(options.cores)
    gale.find_or_build()
    rows = int(ROWS * options.scale)
    rates: dict[str, dict[int, float]] = {name: {} for name in BOLTS | OVERLAPS}
    for keys, bolts in ((FEW_KEYS, BOLTS | OVERLAPS), (MANY_KEYS, BOLTS)):
        with scratch() as data:
            _write_readings(data, rows, keys)
            for name, bolt in bolts.items():
                runs = [_rate(gale, bolt, data, rows, cores) for _ in range(options.runs)]
                rates[name][keys] = statistics.median(runs)
                say(f"{name}, {keys:,} keys: {millions(rates[name][keys])} million rows a second")
    if options.json:
        return json.dumps(rates)
    table = [["Million rows a second", f"{FEW_KEYS:,} keys", f"{MANY_KEYS:,} keys"]]
    for name, by_keys in rates.items():
        many = by_keys.get(MANY_KEYS)
        table.append([name, millions(by_keys[FEW_KEYS]), millions(many) if many else ""])
    return "\n".join([heading(machine.cpu_name(), cores, options.runs), "", *aligned(table)])


def _write_readings(folder: Path, rows: int, keys: int) -> None:
    """One a millisecond, up to a second out of order, dealt to two files."""
    generator = random.Random(1)
    for first, name in enumerate("ab"):
        with (folder / f"{name}.csv").open("w") as file:
            file.write("at,device,size\n")
            for at in range(first, rows, 2):
                draw = generator.getrandbits(60)
                file.write(f"{at + draw % 1000},d{(draw >> 10) % keys},{draw >> 50}\n")


def _rate(gale: Gale, bolt: str, data: Path, rows: int, cores: list[int]) -> float:
    fields = "format: csv, fields: {at: time-ms, device: string, size: int}"
    patterns = {"a": "a", "b": "b"} if BOTH in bolt else {"a": "?"}
    spouts = "".join(
        f"  {name}: {{use: file, parallelism: 2, time: {{field: at, lag: 1s}}, "
        f"with: {{path: '{data}/{pattern}.csv', {fields}}}}}\n"
        for name, pattern in patterns.items()
    )
    with scratch() as folder:
        spec = folder / "spec.yaml"
        spec.write_text(f"name: timed\nspouts:\n{spouts}bolts:\n  it: {{parallelism: 2, {bolt}}}\n")
        call([gale.binary, "build", spec], output=folder / "built")
        run = trace("gale", [gale.binary, "run", spec, "--json"], folder, cores, TIME_LIMIT_S)
    counts = json.loads(run.log.read_text().splitlines()[-1])["components"]["it"]
    if (counts["received"], counts["late"]) != (rows, 0):
        raise MismatchError(f"of {rows:,} rows, none of them late, `{bolt}` has {counts}")
    return rows / run.seconds
