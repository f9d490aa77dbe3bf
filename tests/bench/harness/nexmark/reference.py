"""Installs DuckDB, and asks it through duck.py what an engine must find."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

from ..model import WORK, MismatchError
from ..process import call, say, scratch

VERSION = "2.0.1"
HOME = WORK / f"duckdb-{VERSION}"
PYTHON = HOME / "bin" / "python"


@dataclass(frozen=True)
class Counts:
    input_rows: int
    result_rows: int


def install() -> None:
    # Written last, so that an interrupted install is not taken for a whole one.
    done = HOME / "installed"
    if not done.exists():
        say(f"Installing DuckDB {VERSION}")
        call([sys.executable, "-m", "venv", "--clear", HOME])
        call([PYTHON, "-m", "pip", "install", "--quiet", f"duckdb=={VERSION}"])
        done.touch()


def count(query: str, data: Path) -> Counts:
    return _ask(query, data)[0]


def compare(query: str, data: Path, engine: str, rows: Path) -> int:
    """Returns how many rows the engine wrote, if they are the right ones."""
    counts, faults = _ask(query, data, rows, engine)
    if faults:
        raise MismatchError("\n  ".join([f"{engine} disagrees with DuckDB on {query}:", *faults]))
    return counts.result_rows


def _ask(query: str, data: Path, *printed: Path | str) -> tuple[Counts, list[str]]:
    with scratch() as folder:
        program, reply = Path(__file__).with_name("duck.py"), folder / "reply.json"
        call([PYTHON, "-I", program, data, query, *printed], cwd=folder, output=reply)
        answer = json.loads(reply.read_text())
    return Counts(sum(answer["inputs"].values()), answer["rows"]), answer["faults"]
