"""Reduces the runs to medians and ratios, and prints them as a table or JSON."""

import json
from dataclasses import asdict, dataclass
from statistics import geometric_mean, median

from ..report import aligned, heading, millions
from .engines import Run
from .reference import Counts


@dataclass(frozen=True)
class Medians:
    """One engine on one query. The rate is of input rows."""

    rows_per_s: float
    resident_bytes: int
    runs: list[Run]


@dataclass(frozen=True)
class Row:
    """One query. `gale_ratio` is Gale's rate over Flink's."""

    query: str
    input_rows: int
    result_rows: int
    engines: dict[str, Medians]
    gale_ratio: float | None


@dataclass(frozen=True)
class Report:
    cpu: str
    cores: list[int]
    runs: int
    scale: float
    queries: list[Row]

    @property
    def mean_ratio(self) -> float | None:
        ratios = [row.gale_ratio for row in self.queries if row.gale_ratio]
        return geometric_mean(ratios) if ratios else None


def summarise(query: str, counts: Counts, results: dict[str, list[Run]]) -> Row:
    engines = {
        name: Medians(
            rows_per_s=median(counts.input_rows / run.seconds for run in runs),
            resident_bytes=round(median(run.resident_bytes for run in runs)),
            runs=runs,
        )
        for name, runs in results.items()
    }
    gale, flink = engines.get("gale"), engines.get("flink")
    ratio = gale.rows_per_s / flink.rows_per_s if gale and flink else None
    return Row(query, counts.input_rows, counts.result_rows, engines, ratio)


def as_json(report: Report) -> str:
    return json.dumps({**asdict(report), "geometric_mean_ratio": report.mean_ratio}, indent=2)


def as_text(report: Report) -> str:
    names = [name.title() for name in report.queries[0].engines]
    rates, sizes = [f"{n}, M rows/s" for n in names], [f"{n}, resident" for n in names]
    cells = [["Query", "Input rows", "Results", *rates, "Gale's ratio", *sizes]]
    cells += [
        [
            row.query,
            f"{row.input_rows:,}",
            f"{row.result_rows:,}",
            *(millions(each.rows_per_s) for each in row.engines.values()),
            f"{row.gale_ratio:.2f}x" if row.gale_ratio else "",
            *(f"{each.resident_bytes / 1e6:,.0f} MB" for each in row.engines.values()),
        ]
        for row in report.queries
    ]
    lines = [heading(report.cpu, report.cores, report.runs), "", *aligned(cells)]
    if report.mean_ratio:
        lines += ["", f"Geometric mean of the ratios: {report.mean_ratio:.2f}x"]
    return "\n".join(lines)
