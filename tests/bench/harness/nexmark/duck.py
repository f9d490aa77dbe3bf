"""Usage: duck.py FOLDER QUERY [ROWS gale|flink]. Answers a query of queries.sql with DuckDB.

It prints JSON: the rows of each kind in FOLDER, and those of the answer. With ROWS, a file that
an engine wrote, it also prints how the two differ as multisets.

It is a program of its own for the reason that ../reference.py is, and to run where DuckDB is.
"""

import json
import sys
from pathlib import Path
from typing import Any

import duckdb

TIMES = ("at", "start", "end")
EXAMPLES = 3


def answer(folder: Path, query: str, printed: list[str]) -> dict[str, object]:
    db = duckdb.connect()
    db.execute("SET enable_progress_bar = false").complete()
    inputs = {}
    for kind in ("bids", "persons", "auctions"):
        if files := [str(file) for file in folder.glob(f"{kind}-*.csv")]:
            db.read_csv(files, header=True).create_view(kind)
            inputs[kind] = _count(db, kind)
    # A view of a kind that the folder lacks cannot be made.
    for statement in db.extract_statements(Path(__file__).with_name("queries.sql").read_text()):
        if "CREATE MACRO" in statement.query or f"CREATE VIEW {query} " in statement.query:
            db.execute(statement).complete()
    faults = _compare(db, query, Path(printed[0]), printed[1] == "gale") if printed else []
    return {"inputs": inputs, "rows": _count(db, query), "faults": faults}


def _compare(db: Any, query: str, rows: Path, gale: bool) -> list[str]:
    """Gale writes a header, and times in RFC 3339. Flink writes none, and milliseconds."""
    wanted = db.table(query)
    with rows.open(errors="replace") as lines:
        first = lines.readline().rstrip("\n")
    if gale and first and first != ",".join(wanted.columns):
        return [f"its header is {first}, not {','.join(wanted.columns)}"]

    # All but times and doubles are compared as text, so that no cast can round a fault away.
    ours, theirs = [], []
    for name, kind in zip(wanted.columns, wanted.types, strict=True):
        cell = f'"{name}"'
        if name in TIMES:
            ours.append(f"{cell} * 1000")
            time = f"epoch_us({cell}::TIMESTAMPTZ)" if gale else f"{cell}::BIGINT * 1000"
            theirs.append(f"try({time})")
        elif str(kind) == "DOUBLE":
            ours.append(cell)
            theirs.append(f"try({cell}::DOUBLE)")
        else:
            ours.append(f"{cell}::VARCHAR")
            theirs.append(cell)
    db.execute(f"CREATE TABLE ours AS SELECT {', '.join(ours)} FROM {query}").complete()
    try:
        db.execute(
            f"CREATE TABLE theirs AS SELECT {', '.join(theirs)} "
            "FROM read_csv(?, header = ?, columns = ?, auto_detect = false)",
            [str(rows), gale, dict.fromkeys(wanted.columns, "VARCHAR")],
        ).complete()
    except duckdb.InvalidInputException as error:
        return [f"its rows do not parse: {error}"]

    faults = []
    for fault, more, less in (("missing", "ours", "theirs"), ("too many", "theirs", "ours")):
        db.execute(f"CREATE OR REPLACE TABLE odd AS FROM {more} EXCEPT ALL FROM {less}").complete()
        if examples := db.execute(f"FROM odd ORDER BY ALL LIMIT {EXAMPLES}").fetchall():
            faults.append(f"rows {fault}: {_count(db, 'odd'):,}, such as {examples}")
    return faults


def _count(db: Any, table: str) -> int:
    return int(db.execute(f"SELECT count(*) FROM {table}").fetchall()[0][0])


if __name__ == "__main__":
    print(json.dumps(answer(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])))
