"""Runs a query on Gale or on Flink: once for its rows, or against the clock."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol

from ..gale import Gale
from ..model import ROOT, BenchError
from ..peers import PEERS
from ..process import Trace, call, trace

SPECS = ROOT / "specs" / "nexmark"
SINK = re.compile(r"^    use: stdout\n    with: \{format: csv.*\s*\Z", re.MULTILINE)
RELATIVE_USE = re.compile(r"(?<=\buse: )\.\.?/[^\s,}]+")


@dataclass(frozen=True)
class Run:
    rows: int
    seconds: float
    resident_bytes: int


class Engine(Protocol):
    """Each method that runs a query works in an empty `folder`."""

    name: str

    def prepare(self, queries: list[str]) -> None: ...

    def write_rows(self, query: str, data: Path, cores: list[int], folder: Path) -> Path: ...

    def measure(self, query: str, data: Path, cores: list[int], folder: Path) -> Run: ...


class GaleQueries:
    """Timed from the launch of the process to its exit."""

    name = "gale"

    def __init__(self) -> None:
        self.gale = Gale()

    def prepare(self, queries: list[str]) -> None:
        self.gale.find_or_build()
        for query in queries:
            _discarding(_spec(query))
            call([self.gale.binary, "build", _spec(query)])

    def write_rows(self, query: str, data: Path, cores: list[int], folder: Path) -> Path:
        rows = folder / "rows.csv"
        with rows.open("wb") as output:
            self._run(_spec(query), data, cores, folder, output)
        return rows

    def measure(self, query: str, data: Path, cores: list[int], folder: Path) -> Run:
        spec = folder / f"{query}.yaml"
        spec.write_text(_discarding(_spec(query)))
        run = self._run(spec, data, cores, folder)
        try:
            summary = json.loads(run.log.read_text().splitlines()[-1])
            rows = summary["components"]["results"]["received"]
        except (ValueError, LookupError):
            raise BenchError(f"{run.log} does not end with a summary of `results`") from None
        return Run(rows, run.seconds, run.resident_bytes)

    def _run(
        self,
        spec: Path,
        data: Path,
        cores: list[int],
        folder: Path,
        output: IO[bytes] | None = None,
    ) -> Trace:
        command = [str(self.gale.binary), "run", str(spec), "--json", "--set", f"data={data}"]
        return trace(self.name, command, folder, cores, _time_limit_s(data), output)


class FlinkQueries:
    """Times itself in Nexmark.java, with a warm JVM and without its start-up."""

    name = "flink"

    def prepare(self, queries: list[str]) -> None:
        PEERS["flink"].prepare()

    def write_rows(self, query: str, data: Path, cores: list[int], folder: Path) -> Path:
        rows = folder / "rows.csv"
        arguments = [query, str(data), str(rows)]
        PEERS["flink"].launch("Nexmark", arguments, cores, folder, _time_limit_s(data))
        return rows

    def measure(self, query: str, data: Path, cores: list[int], folder: Path) -> Run:
        reports, resident = PEERS["flink"].launch(
            "Nexmark", [query, str(data)], cores, folder, _time_limit_s(data)
        )
        report = json.loads(reports[-1])
        return Run(report["rows"], report["seconds"], resident)


def _spec(query: str) -> Path:
    return SPECS / f"{query}.yaml"


def _discarding(spec: Path) -> str:
    """The spec with a sink that only counts, and with paths that hold from any folder."""
    text, sinks = SINK.subn("    use: discard\n", spec.read_text())
    if not sinks:
        raise BenchError(f"{spec} must end with `use: stdout` and a line `with: {{format: csv...`")
    return RELATIVE_USE.sub(lambda use: json.dumps(str((spec.parent / use[0]).resolve())), text)


def _time_limit_s(data: Path) -> float:
    """Far longer than the slowest query needs, so that only a hang reaches it."""
    return 120 + sum(file.stat().st_size for file in data.iterdir()) / 3e6
