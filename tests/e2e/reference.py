"""What windows, joins and timers must give, worked out from whole files. Times are milliseconds.

Usage: reference.py FUNCTION [NUMBER...], in a folder with left-*.jsonl and right-*.jsonl.
"""

import json
import sys
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path


def read(side):
    files = sorted(Path().glob(f"{side}-*.jsonl"))
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def shown(millis):
    time = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=millis)
    return f"{time:%Y-%m-%dT%H:%M:%S.%f}".rstrip("0").rstrip(".") + "Z"


def grouped(events, field):
    groups = defaultdict(list)
    for event in events:
        groups[event[field]].append(event)
    return groups.items()


def result(key, start, end, events):
    events = sorted(events, key=lambda event: event["at"])
    n, x, tag = ([e[name] for e in events if e[name] is not None] for name in ("n", "x", "tag"))
    return {
        "key": key,
        "start": shown(start),
        "end": shown(end),
        "tuples": len(events),
        "tagged": len(tag),
        "sum": sum(n) if n else None,
        "float_sum": sum(x) if x else None,
        "mean": sum(n) / len(n) if n else None,
        "least": min(x, default=None),
        "most": max(n, default=None),
        "last_in_order": max(tag, default=None),
        "first": tag[0] if tag else None,
        "last": x[-1] if x else None,
        "tags": len(set(tag)),
        "all": n,
    }


def sliding(size, slide):
    for key, events in grouped(read("left"), "key"):
        windows = defaultdict(list)
        for event in events:
            for start in range(event["at"] // slide * slide, event["at"] - size, -slide):
                windows[start].append(event)
        yield from (result(key, start, start + size, some) for start, some in windows.items())


def runs(events, gap):
    found = []
    for event in sorted(events, key=lambda event: event["at"]):
        if not found or event["at"] - found[-1][-1]["at"] >= gap:
            found.append([])
        found[-1].append(event)
    return found


def sessions(gap):
    for key, events in grouped(read("left"), "key"):
        yield from (
            result(key, run[0]["at"], run[-1]["at"] + gap, run) for run in runs(events, gap)
        )


def counts(count):
    for key, events in grouped(read("left"), "key"):
        for first in range(0, len(events), count):
            times = [event["at"] for event in events[first : first + count]]
            yield result(key, min(times), max(times) + 0.001, events[first : first + count])


def totals(size):
    events = [{"start": event["at"] // size * size} for event in read("left")]
    for start, some in grouped(events, "start"):
        yield {"start": shown(start), "end": shown(start + size), "tuples": len(some)}


def silences(gap):
    for device, events in grouped(read("left"), "device"):
        for last in (run[-1]["at"] for run in runs(events, gap)):
            yield {"device": device, "last_heard": shown(last), "at": shown(last + gap)}


def join(within, is_left):
    rights = dict(grouped(read("right"), "key"))
    for left in read("left"):
        others = rights.get(left["key"], []) if left["key"] is not None else []
        matches = [right for right in others if abs(right["at"] - left["at"]) <= within]
        for right in matches or [None] * is_left:
            yield {
                "key": left["key"],
                "left_at": shown(left["at"]),
                "device": left["device"],
                "right_at": right and shown(right["at"]),
                "right_tag": right and right["tag"],
            }


for row in globals()[sys.argv[1]](*map(int, sys.argv[2:])):
    print(json.dumps(row))
