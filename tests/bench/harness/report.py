"""Reduces the runs to medians and ratios, and prints them as tables or JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import median

from .model import Engine, Input, Result


@dataclass(frozen=True)
class Row:
    """One engine's medians. `gale_ratio` is Gale's rate over this engine's."""

    engine: str
    description: str
    words_per_s: float | None
    gale_ratio: float | None
    first_result_s: float
    resident_bytes: int
    runs: list[Result]


@dataclass(frozen=True)
class Section:
    """One workload."""

    workload: str
    keys: int
    passes: int
    words: int
    checksum: int
    engines: list[Row]


@dataclass(frozen=True)
class Report:
    cpu: str
    cores: list[int]
    runs: int
    scale: float
    workloads: list[Section]


def summarise(data: Input, results: dict[Engine, list[Result]], gale: Engine) -> Section:
    gale_rate = _median_rate(results[gale])
    rows = []
    for engine, runs in results.items():
        rate = _median_rate(runs)
        row = Row(
            engine=engine.name,
            description=engine.description,
            words_per_s=rate,
            gale_ratio=gale_rate / rate if gale_rate and rate and engine is not gale else None,
            first_result_s=median(run.first_result_s for run in runs),
            resident_bytes=round(median(run.resident_bytes for run in runs)),
            runs=runs,
        )
        rows.append(row)
    answer = data.answer
    return Section(data.workload, data.keys, data.passes, answer.words, answer.checksum, rows)


def as_json(report: Report) -> str:
    return json.dumps(asdict(report), indent=2)


def as_text(report: Report) -> str:
    lines = [heading(report.cpu, report.cores, report.runs)]
    for section in report.workloads:
        size = f"{section.words:,} words, {section.keys:,} keys"
        title = f"{section.workload}: {size}; every engine has checksum {section.checksum}"
        lines += ["", title, "", *_table(section.engines)]
    return "\n".join(lines)


def heading(cpu: str, cores: list[int], runs: int) -> str:
    basis = "one run" if runs == 1 else f"median of {runs} runs"
    return f"CPU: {cpu}, pinned to {','.join(map(str, cores))}; {basis}"


def millions(rate: float | None) -> str:
    return "too short" if rate is None else f"{rate / 1e6:.2f}"


def _median_rate(runs: list[Result]) -> float | None:
    rates = [run.words_per_s for run in runs if run.words_per_s is not None]
    # Leaving out only the runs too short to time would bias the median towards the slow ones.
    return median(rates) if len(rates) == len(runs) else None


def _table(rows: list[Row]) -> list[str]:
    cells = [("Engine", "M words/s", "Range", "Gale's ratio", "First result", "Resident")]
    for row in rows:
        rates = [run.words_per_s for run in row.runs if run.words_per_s is not None]
        cells.append(
            (
                row.description,
                millions(row.words_per_s),
                f"{millions(min(rates))} to {millions(max(rates))}" if len(rates) > 1 else "",
                "" if row.gale_ratio is None else f"{row.gale_ratio:.2f}x",
                f"{row.first_result_s:.2f} s",
                f"{row.resident_bytes / 1e6:,.0f} MB",
            )
        )
    return aligned(cells)


def aligned(cells: Sequence[Sequence[str]]) -> list[str]:
    """The lines of a table whose first row is its header. An empty column is left out."""
    columns = [column for column in zip(*cells, strict=True) if any(column[1:])]
    padded = [
        [(cell.rjust if index else cell.ljust)(max(map(len, column))) for cell in column]
        for index, column in enumerate(columns)
    ]
    return ["  ".join(line) for line in zip(*padded, strict=True)]
