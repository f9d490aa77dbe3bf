"""The machine: its CPU, the cores to use, and the programs that have to be on it."""

import os
import platform
import shutil
import subprocess
from pathlib import Path

from .model import BenchError
from .process import say

ZOOKEEPER = "/usr/share/zookeeper/bin/zkServer.sh"
PACKAGES = {
    "bible": "bible-kjv",
    "java": "default-jdk-headless",
    "javac": "default-jdk-headless",
    "mvn": "maven",
    ZOOKEEPER: "zookeeper",
}


def cpu_name() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def choose_cores(count: int) -> list[int]:
    """Picks `count` CPUs, taking second hardware threads only when whole cores run out."""
    allowed = os.sched_getaffinity(0)
    if count > len(allowed):
        raise BenchError(f"--cores is {count}, but only {len(allowed)} are available")
    return sorted(sorted(allowed, key=lambda cpu: (_is_second_thread(cpu), cpu))[:count])


def require(*programs: str) -> None:
    """Installs the programs that are missing, or says how to."""
    missing = [program for program in programs if not shutil.which(program)]
    if not missing:
        return
    packages = sorted({PACKAGES[program] for program in missing})
    if apt := _apt():
        say(f"Installing {', '.join(packages)}")
        # Not through `process.call`: sudo needs this terminal's session, and apt has to see
        # Ctrl-C itself to leave its database whole.
        for step in (["update"], ["install", "-y", "--no-install-recommends", *packages]):
            subprocess.run([*apt, "-qq", *step], stdin=subprocess.DEVNULL, stdout=2, check=False)
    if not all(shutil.which(program) for program in missing):
        raise BenchError(
            f"{', '.join(missing)} not found. On Debian or Ubuntu, run: "
            f"sudo apt-get install {' '.join(packages)}"
        )


def require_zookeeper() -> None:
    if "ZOOKEEPER_HOME" not in os.environ:
        require(ZOOKEEPER)


def _apt() -> list[str] | None:
    """The command that runs apt-get as root without asking anything, if there is one."""
    apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get"]
    if not shutil.which("apt-get"):
        return None
    if os.geteuid() == 0:
        return apt
    if shutil.which("sudo"):
        probe = subprocess.run(["sudo", "-n", "true"], capture_output=True, check=False)
        if probe.returncode == 0:
            return ["sudo", "-n", *apt]
    return None


def _is_second_thread(cpu: int) -> bool:
    siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
    if not siblings.exists():
        return False
    return int(siblings.read_text().replace("-", ",").split(",")[0]) != cpu
