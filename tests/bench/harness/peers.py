"""Installs and runs the engines that Gale is compared with. They time themselves in Tally.java."""

import functools
import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from .machine import require
from .model import BENCH, WORK, Answer, BenchError, Input, Result
from .process import call, say, scratch, trace

SOURCES = BENCH / "peers"

# The throughput collector with a large young generation suits short-lived tuples.
TUNING = ("-XX:+UseParallelGC", "-Xmx4g", "-Xmn1g")
# Without this every JVM writes to /tmp, whatever java.io.tmpdir says.
NO_PERF_DATA = "-XX:-UsePerfData"


@dataclass(frozen=True)
class Peer:
    """One variant of the word count in peers/`project`."""

    name: str
    description: str
    project: str
    arguments: tuple[str, ...]

    def prepare(self) -> None:
        _install(self.project)

    def launch(
        self, main: str, arguments: list[str], cores: list[int], folder: Path, limit_s: float
    ) -> tuple[list[str], int]:
        """Runs one of the project's classes. Returns its lines of JSON, and its peak memory."""
        home = WORK / "peers" / self.project
        command = [
            "java",
            *TUNING,
            NO_PERF_DATA,
            f"-Djava.io.tmpdir={folder}",
            *("-cp", f"{home}/classes:{home}/lib/*"),
            *(main, *arguments),
        ]
        run = trace(self.name, command, folder, cores, limit_s)
        reports = [line for _, line in run.lines if line.startswith('{"')]
        if not reports:
            raise BenchError(f"{self.name} ended without a tally")
        return reports, run.resident_bytes

    def measure(self, data: Input, cores: list[int], folder: Path) -> Result:
        arguments = [str(data.text), str(data.passes), *self.arguments]
        reports, resident = self.launch("WordCount", arguments, cores, folder, data.time_limit_s)
        tally = json.loads(reports[-1])
        answer = Answer(tally["words"], tally["checksum"])
        return Result(answer, tally["words_per_s"], tally["first_result_s"], resident)


PEERS = {
    peer.name: peer
    for peer in (
        Peer("flink", "Flink 2.3.0, heap, a checkpoint a second", "flink", ("heap",)),
        Peer("flink-rocksdb", "Flink 2.3.0, RocksDB, a checkpoint a second", "flink", ("rocksdb",)),
        Peer("flink-volatile", "Flink 2.3.0, heap, no checkpoints", "flink", ("volatile",)),
        Peer("flink-two", "Flink 2.3.0, heap, two task managers", "flink", ("two",)),
        Peer("storm", "Storm 2.8.3, acked, counts not saved", "storm", ()),
    )
}


@functools.cache
def _install(project: str) -> None:
    require("java", "javac")
    home = WORK / "peers" / project
    # The copy of the POM is written last, and so vouches for the libraries beside it.
    pom, installed = SOURCES / project / "pom.xml", home / "pom.xml"
    if not installed.exists() or installed.read_bytes() != pom.read_bytes():
        shutil.rmtree(home, ignore_errors=True)
        _download(pom, home / "lib")
        shutil.copyfile(pom, installed)
    sources = [SOURCES / "Tally.java", *(SOURCES / project).glob("*.java")]
    compiled = home / "classes" / "WordCount.class"
    if not compiled.exists() or any(s.stat().st_mtime > compiled.stat().st_mtime for s in sources):
        say(f"Compiling the {project} jobs (needs Java 17 or later)")
        javac = ["javac", f"-J{NO_PERF_DATA}", "-proc:none", "-cp", f"{home}/lib/*"]
        call([*javac, "-d", compiled.parent, *sources])


def _download(pom: Path, lib: Path) -> None:
    require("mvn")
    say(f"Installing {pom.parent.name}")
    with scratch() as folder:
        # Maven splits its options at spaces, so the temporary folder is given relatively.
        options = f"{os.environ.get('MAVEN_OPTS', '')} {NO_PERF_DATA} -Djava.io.tmpdir=."
        command = [
            *("mvn", "--quiet", "--batch-mode", "--file", str(pom)),
            f"-Dmaven.repo.local={WORK / 'maven'}",
            f"-DoutputDirectory={lib}",
            "dependency:copy-dependencies",
        ]
        call(command, cwd=folder, env={"MAVEN_OPTS": options})
