"""What the benchmarks that compare engines share as commands: options, signals, exit status."""

import argparse
import math
import signal
import sys
from collections.abc import Callable
from types import FrameType

from .model import BenchError, MismatchError
from .process import say

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=f"{description} Everything it makes is under target/bench.",
        epilog="Set GALE to a gale binary to skip `cargo build --release`. The exit status is 1 "
        "if an engine's answer is wrong, and 2 for any other failure.",
    )
    add = parser.add_argument
    add("--runs", type=_count, default=3, help="runs to take the median of (default: 3)")
    add(
        "--scale",
        type=_factor,
        default=1.0,
        help="multiplies the length of the input; the JVMs need about 1 to warm up (default: 1)",
    )
    add("--cores", type=_count, default=2, help="cores to pin every engine to (default: 2)")
    add("--json", action="store_true", help="print JSON, with every run, instead of tables")
    return parser


def run(benchmark: Callable[[], str]) -> int:
    """Prints the benchmark's report or its error, and returns the exit status."""
    for number in STOP_SIGNALS:
        # A signal that is already ignored, as under nohup, stays so.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    try:
        if sys.platform != "linux":
            raise BenchError("the benchmark needs Linux, to pin the engines to cores")
        report = benchmark()
    except (BenchError, OSError) as error:
        say(f"error: {error}")
        return 1 if isinstance(error, MismatchError) else 2
    print(report)
    return 0


def _stop(number: int, _frame: FrameType | None) -> None:
    """Unwinds, which ends the children and removes their files. A second signal cannot cut in."""
    for each in STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    sys.exit(128 + number)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number above 0")
    return int(text)


def _factor(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a number above 0")
    return value
