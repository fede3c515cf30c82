"""pi as the agent loop.

The same prompts in a pbot specialist and in `pi --mode rpc` alone. The first turn, which starts pi, is left out.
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
ROUNDS, BATCHES, READS = 10, 20, 200


@dataclass(frozen=True)
class Work:
    title: str
    model: str
    calls: int
    commands: list[list[str]]


BATCH = [["team", "run", "T", "Go on.", "--mode", "parallel", "--rounds", str(ROUNDS)], ["team", "wait", "T"]]
TASK = [["agent", "send", "P", "Go on."], ["agent", "wait", "P"]]
WORKS = [
    Work(f"{ROUNDS * BATCHES} team turns", "m", ROUNDS * BATCHES, BATCH * BATCHES),
    Work(f"One turn of {READS} tool calls", f"read-{READS}", READS + 1, TASK),
]


def prepare(workspace: Workspace, work: Work) -> None:
    models = [{"id": name, "contextWindow": 1_000_000, "maxTokens": 4096} for name in {"m", work.model}]
    mock = {"api": "openai-completions", "baseUrl": workspace.bench.model.base_url, "apiKey": "none", "models": models}
    folder = workspace.home / ".pi/agent"
    folder.mkdir(parents=True)
    (folder / "models.json").write_text(json.dumps({"providers": {"mock": mock}}))
    (folder / "settings.json").write_text(json.dumps({"defaultProvider": "mock", "defaultModel": "m"}))
    workspace.env |= {"PATH": f"{tools.node().parent}{os.pathsep}{os.environ['PATH']}", "PI_OFFLINE": "1"}
    (workspace.root / "files").mkdir()
    for step in range(READS):
        (workspace.root / f"files/{step}.txt").write_text(f"End of file {step}.\n")


def cpu_a_call(bench: Bench, work: Work, pids: list[int], do: Callable[[], object]) -> list[float]:
    """Of each of these processes."""
    bench.model.take_traffic()
    before = [cpu_ms_so_far(pid) for pid in pids]
    do()
    spent = [(cpu_ms_so_far(pid) - earlier) / work.calls for pid, earlier in zip(pids, before, strict=True)]
    requests = bench.model.take_traffic().requests
    check(requests == work.calls, f"{work.title}: pi made {requests} requests")
    return spent


def descendants(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for file in lists for child in file.read_text().split()]
    return children + [further for child in children for further in descendants(child)]


def in_pbot(bench: Bench, work: Work) -> tuple[list[float], list[str]]:
    """The CPU of pi and of the owner, and the prompts that pi was given."""
    with bench.workspace(SETTINGS) as workspace:
        prepare(workspace, work)

        def pbot(*commands: list[str]) -> None:
            for words in commands:
                done = subprocess.run([bench.pbot, *words], cwd=workspace.root, env=workspace.env, capture_output=True)
                check(done.returncode == 0, f"pbot {' '.join(words)} failed: {done.stdout!r} {done.stderr!r}")

        with workspace.owner():
            assert workspace.owner_pid
            team = {"action": "create", "name": "T", "brief": "Talk.", "members": [{"agentId": "P", "role": "Talks"}]}
            pbot(["agent", "start", "--name", "P", "--runner", "pi"], ["team", json.dumps(team)])
            # A child is started again when it first joins a team, so it begins as the work does.
            pbot(*[["1" if word == str(ROUNDS) else word for word in words] for words in work.commands[:2]])
            pbot(["agent", "switch", "P", "--model", f"mock/{work.model}"])
            [pi] = [pid for pid in descendants(workspace.owner_pid) if process_file(str(pid), "comm") == "pi\n"]
            spent = cpu_a_call(bench, work, [pi, workspace.owner_pid], lambda: pbot(*work.commands))
        [session] = workspace.root.glob(".pbot/pi/*/*.jsonl")
        messages = [json.loads(line).get("message", {}) for line in session.read_text().splitlines()]
        return spent, [message["content"][0]["text"] for message in messages if message.get("role") == "user"]


def alone(bench: Bench, work: Work, prompts: list[str]) -> list[float]:
    with bench.workspace() as workspace:
        prepare(workspace, work)
        command, pipe = [str(PI), "--mode", "rpc"], subprocess.PIPE
        with subprocess.Popen(command, cwd=workspace.root, env=workspace.env, stdin=pipe, stdout=pipe) as pi:

            def ask(request: dict[str, str], last: bytes) -> None:
                assert pi.stdin and pi.stdout
                pi.stdin.write(f"{json.dumps(request)}\n".encode())
                pi.stdin.flush()
                check(any(line.startswith(last) for line in pi.stdout), "pi ended")

            def prompt(messages: list[str]) -> None:
                for message in messages:
                    ask({"type": "prompt", "message": message}, b'{"type":"agent_settled"')

            prompt(prompts[:1])
            ask({"type": "set_model", "provider": "mock", "modelId": work.model}, b'{"type":"response"')
            return cpu_a_call(bench, work, [pi.pid], lambda: prompt(prompts[1:]))


def compare(bench: Bench, work: Work) -> list[float]:
    spent, prompts = in_pbot(bench, work)
    return alone(bench, work, prompts) + spent


def run(bench: Bench) -> None:
    check(PI.exists(), "pi is not installed; run `make node-package` first")
    rows, targets = [], []
    for work in WORKS:
        report.progress(work.title)
        own, as_child, owner = map(median, zip(*(compare(bench, work) for _ in range(bench.repeats)), strict=True))
        rows.append((work.title, own, as_child, owner))
        targets.append((f"{work.title}: pbot's CPU, % of pi's own", 100 * owner / own, 10))
        targets.append((f"{work.title}: with pi's extra work, %", 100 * (as_child + owner - own) / own, 10))
    report.table(["CPU a model call, ms", "pi alone", "pi as a child", "pbot's owner"], rows)
    report.targets(*targets)
