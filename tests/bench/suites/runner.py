"""pi as the agent loop.

The same turns in `pi --mode rpc` alone and as a pbot specialist. Each run's first turn, which starts pi, is left out.
"""

import json
import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from harness import Bench, Workspace, check, report, tools
from harness.measure import cpu_ms_so_far, process_file

PI = tools.ROOT / "host-harness/node/node_modules/.bin/pi"
SETTINGS = f'[runners.pi]\npath = "{PI}"\n'
TASK = "Go on."


@dataclass(frozen=True)
class Work:
    title: str
    model: str
    tasks: int
    calls: int


WORKS = [Work("200 turns of one answer", "m", 200, 200), Work("One turn of 200 tool calls", "read-200", 1, 201)]


def prepare(workspace: Workspace, work: Work) -> None:
    models = [{"id": name, "contextWindow": 1_000_000, "maxTokens": 4096} for name in {"m", work.model}]
    mock = {"api": "openai-completions", "baseUrl": workspace.bench.model.base_url, "apiKey": "none", "models": models}
    folder = workspace.home / ".pi/agent"
    folder.mkdir(parents=True)
    (folder / "models.json").write_text(json.dumps({"providers": {"mock": mock}}))
    (folder / "settings.json").write_text(json.dumps({"defaultProvider": "mock", "defaultModel": "m"}))
    workspace.env |= {"PATH": f"{tools.node().parent}{os.pathsep}{os.environ['PATH']}", "PI_OFFLINE": "1"}
    (workspace.root / "files").mkdir()
    for step in range(work.calls):
        (workspace.root / f"files/{step}.txt").write_text(f"End of file {step}.\n")


def cpu_a_call(bench: Bench, work: Work, pids: list[int], turn: Callable[[], None]) -> list[float]:
    """Of each of these processes."""
    bench.model.take_traffic()
    before = [cpu_ms_so_far(pid) for pid in pids]
    for _ in range(work.tasks):
        turn()
    spent = [(cpu_ms_so_far(pid) - earlier) / work.calls for pid, earlier in zip(pids, before, strict=True)]
    requests = bench.model.take_traffic().requests
    check(requests == work.calls, f"{work.title}: pi made {requests} requests")
    return spent


def alone(bench: Bench, work: Work) -> list[float]:
    with bench.workspace() as workspace:
        prepare(workspace, work)
        command, pipe = [str(PI), "--mode", "rpc"], subprocess.PIPE
        with subprocess.Popen(command, cwd=workspace.root, env=workspace.env, stdin=pipe, stdout=pipe) as pi:

            def ask(request: dict[str, str], last: bytes) -> None:
                assert pi.stdin and pi.stdout
                pi.stdin.write(f"{json.dumps(request)}\n".encode())
                pi.stdin.flush()
                check(any(line.startswith(last) for line in pi.stdout), "pi ended")

            def turn() -> None:
                ask({"type": "prompt", "message": TASK}, b'{"type":"agent_settled"')

            turn()
            ask({"type": "set_model", "provider": "mock", "modelId": work.model}, b'{"type":"response"')
            return cpu_a_call(bench, work, [pi.pid], turn)


def descendants(pid: int) -> list[int]:
    children = [
        int(child) for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()
    ]
    return children + [further for child in children for further in descendants(child)]


def in_pbot(bench: Bench, work: Work) -> list[float]:
    with bench.workspace(SETTINGS) as workspace:
        prepare(workspace, work)

        def agent(*words: str) -> None:
            done = subprocess.run(
                [bench.pbot, "agent", *words], cwd=workspace.root, env=workspace.env, capture_output=True
            )
            check(done.returncode == 0, f"pbot agent {words[0]} failed: {done.stdout!r} {done.stderr!r}")

        def turn() -> None:
            agent("send", "P", TASK)
            agent("wait", "P")

        with workspace.owner():
            assert workspace.owner_pid
            agent("start", "--name", "P", "--runner", "pi")
            turn()
            agent("switch", "P", "--model", f"mock/{work.model}")
            [pi] = [pid for pid in descendants(workspace.owner_pid) if process_file(str(pid), "comm") == "pi\n"]
            return cpu_a_call(bench, work, [pi, workspace.owner_pid], turn)


def run(bench: Bench) -> None:
    check(PI.exists(), "pi is not installed; run `make node-package` first")
    rows, targets = [], []
    for work in WORKS:
        report.progress(work.title)
        samples = [alone(bench, work) + in_pbot(bench, work) for _ in range(bench.repeats)]
        own, as_child, owner = map(median, zip(*samples, strict=True))
        rows.append((work.title, own, as_child, owner))
        targets.append((f"{work.title}: pbot's CPU, % of pi's own", 100 * owner / own, 10))
        targets.append((f"{work.title}: with the extension, %", 100 * (as_child + owner - own) / own, 10))
    report.table(["CPU a model call, ms", "pi alone", "pi as a child", "pbot's owner"], rows)
    report.targets(*targets)
