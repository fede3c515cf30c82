"""What a command costs, counting every process that it starts."""

import os
import re
import select
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import median

MIB = 2**20
POLL_SECONDS = 0.002
DEADLINE_SECONDS = 900
PF_FORKNOEXEC = 0x40  # among the flags in /proc/PID/stat

Command = Sequence[str | Path]


class BenchError(Exception):
    """A run did not do its work, so it has no figures."""


def check(holds: object, message: str) -> None:
    if not holds:
        raise BenchError(message)


@dataclass(frozen=True)
class Cost:
    cpu_ms: float
    wall_ms: float
    # The sum of each process's peak. It is sampled, so it reads low for a run of a few milliseconds.
    memory_mib: float
    # The same for memory that no file backs, which leaves out the program's own code.
    private_mib: float = 0
    disk_mib: float = 0
    requests: float = 0
    request_bytes: float = 0


def median_cost(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(median, zip(*map(astuple, costs), strict=True)))


class PeakMemory:
    """The kernel reports only the largest peak in a tree of processes, so this reads each one's as it runs."""

    def __init__(self, root: int, earlier_pids: set[str]) -> None:
        self.kib = {str(root): 0}
        self.private_kib: Counter[str] = Counter()
        self.seen = earlier_pids

    def sample(self) -> None:
        born = set(os.listdir("/proc")) - self.seen
        self.seen |= born
        for pid in sorted(born, key=int):
            if status_field(pid, "PPid") in self.kib:
                self.kib[pid] = 0
        for pid in filter(has_own_memory, self.kib):
            self.kib[pid] = max(self.kib[pid], int(status_field(pid, "VmHWM") or 0))
            self.private_kib[pid] = max(self.private_kib[pid], int(status_field(pid, "RssAnon") or 0))


def process_file(pid: str, name: str) -> str:
    """Empty once the process has gone."""
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path("/proc", pid, name).read_text()
    return ""


def status_field(pid: str, name: str) -> str | None:
    found = re.search(rf"^{name}:\s*(\d+)", process_file(pid, "status"), re.MULTILINE)
    return found[1] if found else None


def has_own_memory(pid: str) -> bool:
    """Until its exec, a child shows its parent's memory, which must not count twice."""
    fields = process_file(pid, "stat").rpartition(")")[2].split()
    return bool(fields) and not int(fields[6]) & PF_FORKNOEXEC


def measure(command: Command, folder: Path, env: Mapping[str, str]) -> tuple[Cost, str]:
    """Run a command that must succeed and leave no process behind. Gives its cost and its standard output."""
    title = " ".join(map(str, command))[:200]
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        earlier_pids, start = set(os.listdir("/proc")), time.monotonic()
        process = subprocess.Popen(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=err)
        memory = PeakMemory(process.pid, earlier_pids)
        with open(os.pidfd_open(process.pid)) as ended:
            while not select.select([ended], [], [], POLL_SECONDS)[0]:
                memory.sample()
                if time.monotonic() - start > DEADLINE_SECONDS:
                    process.kill()
        wall = time.monotonic() - start
        # This usage includes that of each child which the command waited for.
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        output = out.read()
        check(process.returncode == 0, f"{title} exited {process.returncode}:\n{output[-2000:]}{err.read()[-2000:]}")
    strays = [pid for pid in memory.kib if status_field(pid, "PPid")]
    check(not strays, f"{title} did not wait for process {', '.join(strays)}, whose CPU time would go uncounted")
    resident, private = sum(memory.kib.values()) / 1024, memory.private_kib.total() / 1024
    return Cost((usage.ru_utime + usage.ru_stime) * 1000, wall * 1000, resident, private), output


def cpu_ms_so_far(pid: int) -> float:
    """The CPU time of a process that is still running, over all its threads."""
    process_clock = ~pid << 3 | 2  # clock_getcpuclockid(3), which Python lacks
    return time.clock_gettime(process_clock) * 1000


def folder_mib(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / MIB
