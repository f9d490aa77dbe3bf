"""What the parts of the harness share: places, inputs, results and the shape of an engine."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

BENCH = Path(__file__).resolve().parents[1]
ROOT = BENCH.parents[1]
WORK = ROOT / "target" / "bench"


class BenchError(Exception):
    """A failure that is shown as a message, with no traceback."""


class MismatchError(BenchError):
    """An engine's answer differs from the reference."""


@dataclass(frozen=True)
class Answer:
    """What every engine must agree on. `checksum` is the sum of every running count."""

    words: int
    checksum: int


@dataclass(frozen=True)
class Input:
    """A workload made ready. Peers loop over `text`; Gale reads the same lines from `repeated`."""

    workload: str
    text: Path
    passes: int
    repeated: Path
    keys: int
    answer: Answer

    @property
    def time_limit_s(self) -> float:
        """Far longer than the slowest engine needs, so that only a hang reaches it."""
        return 120 + self.answer.words / 50_000


@dataclass(frozen=True)
class Result:
    """One run of one engine. The rate is None when the run was too short to have one."""

    answer: Answer
    words_per_s: float | None
    first_result_s: float
    resident_bytes: int


class Engine(Protocol):
    """Gale or a peer."""

    @property
    def name(self) -> str: ...

    @property
    def description(self) -> str: ...

    def prepare(self) -> None:
        """Installs and builds whatever `measure` needs."""

    def measure(self, data: Input, cores: list[int], folder: Path) -> Result:
        """Counts the words once on `cores`, working in the empty `folder`."""
