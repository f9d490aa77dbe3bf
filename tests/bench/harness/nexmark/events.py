"""The queries, and the files of events that each reads."""

import functools
from dataclasses import dataclass
from pathlib import Path

from ..model import WORK
from ..process import call, say, scratch

CHECKED_EVENTS = 1_000_000


@dataclass(frozen=True)
class Source:
    """An option of nexmark-events, and how many events a full run takes its rows from."""

    option: str
    events: int

    def timed(self, scale: float) -> Path:
        return _generate(self.option, self._scaled(scale))

    def checked(self, scale: float) -> Path:
        return _generate(self.option, min(CHECKED_EVENTS, self._scaled(scale)))

    def _scaled(self, scale: float) -> int:
        # With fewer, a file could be left with no rows.
        return max(100, round(self.events * scale))


BIDS = Source("bids", 10_000_000)
# Only 4 events in 50 are persons or auctions, so it takes more to last as long.
PEOPLE = Source("people", 60_000_000)

QUERIES = {
    "q0": BIDS,
    "q1": BIDS,
    "q2": BIDS,
    "q3": PEOPLE,
    "q5": BIDS,
    "q7": BIDS,
    "q8": PEOPLE,
    "q11": BIDS,
}


def _generate(option: str, events: int) -> Path:
    data = WORK / "nexmark" / f"{option}-{events}"
    if not data.exists():
        generator = _generator()
        say(f"Generating the {option} of {events:,} events")
        data.parent.mkdir(parents=True, exist_ok=True)
        # Renamed into place, so that interrupted files are never taken for whole ones.
        with scratch() as folder:
            call([generator, folder / "data", f"--{option}", str(events)])
            (folder / "data").rename(data)
    return data


@functools.cache
def _generator() -> Path:
    target = WORK / "cargo"
    build = ["cargo", "build", "--release", "-p", "nexmark-events"]
    call(build, env={"CARGO_TARGET_DIR": str(target)})
    return target / "release" / "nexmark-events"
