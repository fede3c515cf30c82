"""Fresh workspaces, in which pbot or a peer is run and measured."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from . import report, tools
from .measure import Command, Cost, check, cpu_ms_so_far, folder_mib, measure, median_cost
from .model import ModelServer

Key = TypeVar("Key", bound=Hashable)

SETTINGS = """\
model = "local/m"

[providers.local]
api = "openai-chat"
base_url = "{base_url}"
context_window = 1000000
"""


@dataclass(frozen=True)
class Bench:
    pbot: Path
    model: ModelServer
    repeats: int

    @contextmanager
    def workspace(self, settings: str = "") -> Iterator["Workspace"]:
        """An empty workspace and home folder. `settings` is added to pbot's."""
        # Not in the system's temporary folder, which may be in memory, where a sync costs nothing.
        (tools.TARGET / "tmp").mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="bench-", dir=tools.TARGET / "tmp") as folder:
            workspace = Workspace(self, Path(folder))
            workspace.root.mkdir()
            workspace.home.mkdir()
            workspace.settings_file.write_text(SETTINGS.format(base_url=self.model.base_url) + settings)
            yield workspace

    @contextmanager
    def social_server(self, **limits: int) -> Iterator[tuple[str, int]]:
        """The address and process id of `pbot social serve`."""
        command: Command = [self.pbot, "social", "serve", "--port=0", "--data=data"]
        command = [*command, *(f"--limit={name}={value}" for name, value in limits.items())]
        with (
            self.workspace() as place,
            subprocess.Popen(command, cwd=place.root, env=place.env, stdout=subprocess.PIPE, text=True) as server,
        ):
            try:
                assert server.stdout
                url = server.stdout.readline().strip()
                check(url, "pbot social serve did not start")
                yield url, server.pid
            finally:
                server.terminate()

    def medians(self, runs: Mapping[Key, Callable[[], Cost]], scale: int = 1) -> dict[Key, Cost]:
        """Repeat the runs in turn, so that noise falls on all alike. `scale` gives quick ones more repeats."""
        costs: dict[Key, list[Cost]] = {key: [] for key in runs}
        for repeat in range(self.repeats * scale):
            if repeat % scale == 0:
                report.progress(f"pass {repeat // scale + 1} of {self.repeats}")
            for key, run in runs.items():
                costs[key].append(run())
        return {key: median_cost(samples) for key, samples in costs.items()}


class Workspace:
    def __init__(self, bench: Bench, folder: Path) -> None:
        self.bench, self.folder = bench, folder
        self.root, self.home, self.settings_file = folder / "work", folder / "home", folder / "config.toml"
        # Nothing else is inherited, so no product sees a key, a proxy or the user's own settings.
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "PBOT_CONFIG": str(self.settings_file)}
        self.owner_pid: int | None = None

    def run(self, command: Command) -> tuple[Cost, str]:
        """A command's cost, with the owner's share of CPU if there is one, and its standard output."""
        self.bench.model.take_traffic()
        disk, owner_cpu = folder_mib(self.folder), self.owner_cpu_ms()
        cost, output = measure(command, self.root, self.env)
        cost = replace(cost, cpu_ms=cost.cpu_ms + self.owner_cpu_ms() - owner_cpu)
        traffic, disk = self.bench.model.take_traffic(), folder_mib(self.folder) - disk
        return replace(cost, disk_mib=disk, requests=traffic.requests, request_bytes=traffic.bytes), output

    def pbot(self, *arguments: str) -> tuple[Cost, Any]:
        """The cost and result of `pbot --json`."""
        cost, output = self.run([self.bench.pbot, "--json", *arguments])
        return cost, json.loads(output)

    def owner_cpu_ms(self) -> float:
        return cpu_ms_so_far(self.owner_pid) if self.owner_pid else 0

    @contextmanager
    def owner(self) -> Iterator[None]:
        """Keep `pbot serve` running."""
        command: Command = [self.bench.pbot, "serve"]
        with subprocess.Popen(command, cwd=self.root, env=self.env, stderr=subprocess.PIPE, text=True) as owner:
            try:
                assert owner.stderr
                greeting = owner.stderr.readline()
                check("Serving" in greeting, f"pbot serve did not start: {greeting}")
                self.owner_pid = owner.pid
                yield
            finally:
                self.owner_pid = None
                owner.terminate()
