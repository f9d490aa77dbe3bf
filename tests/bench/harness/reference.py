"""Usage: reference.py TEXT PASSES. Prints the keys, words and checksum that an engine must find.

It is a program of its own because Linux starts a child's peak resident memory at its parent's
size: millions of keys held by the harness would be charged to every engine.
"""

import sys
from collections import Counter
from pathlib import Path


def count(text: Path, passes: int) -> tuple[int, int, int]:
    seen: Counter[bytes] = Counter()
    with text.open("rb") as lines:
        for line in lines:
            seen.update(line.split())
    totals = [n * passes for n in seen.values()]
    # A key seen n times has the running counts 1 to n.
    return len(totals), sum(totals), sum(n * (n + 1) // 2 for n in totals)


if __name__ == "__main__":
    print(*count(Path(sys.argv[1]), int(sys.argv[2])))
