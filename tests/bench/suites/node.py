"""The Node host, dsh and pi.

A team on the Node host and inside dsh, and what loading the package adds to each host's start.
"""

import json
import os
import tarfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness import Bench, Cost, Workspace, check, report, tools
from harness.workload import INSTRUCTION, ROLE, Discussion

DRIVERS = tools.BENCH / "hosts"
DSH = tools.ROOT / "tests/hosts/node_modules/.bin/dsh"
PI = tools.ROOT / "host-harness/node/node_modules/.bin/pi"
# These would leave the machine, or call the model for a title.
DSH_DISABLED = ["web-search-deepseek", "tool-web", "session-telemetry-otel", "session-title-llm"]

FIFTY = Discussion(50, 10, "parallel")
DISCUSSION = json.dumps(
    {
        "action": "start",
        "instruction": INSTRUCTION,
        "members": [{"name": f"member{index}", "role": ROLE} for index in range(FIFTY.members)],
        "mode": FIFTY.mode,
        "rounds": FIFTY.rounds,
        "maxConcurrent": FIFTY.members,
    }
)


def prepare(bench: Bench, workspace: Workspace) -> Path:
    """Point both hosts at the model server. Gives the unpacked package."""
    url, home = bench.model.base_url, workspace.home
    workspace.env |= {
        "PATH": f"{tools.node().parent}{os.pathsep}{os.environ['PATH']}",
        "DSH_HOME": str(home),
        "DSH_TELEMETRY_DISABLED": "1",
        "DEEPSEEK_BASE_URL": url,
        "MOCK_KEY": "none",
        "PI_CODING_AGENT_DIR": str(home),
        "PI_OFFLINE": "1",
    }
    shared = {"api": "openai-completions", "models": [{"id": "m", "contextWindow": 1_000_000, "maxTokens": 4096}]}
    files = {
        "settings.yaml": {
            "agent-default-model": {"provider": "mock", "model": "m"},
            "llm-pi-ai": {"providers": {"mock": {**shared, "baseURL": url, "apiKeyEnv": "MOCK_KEY"}}},
        },
        "settings.json": {"defaultProvider": "mock", "defaultModel": "m", "cacheWarming": "off"},
        "models.json": {"providers": {"mock": {**shared, "baseUrl": url, "apiKey": "none"}}},
    }
    for name, content in files.items():
        (home / name).write_text(json.dumps(content))
    version = json.loads((tools.ROOT / "host-harness/node/package.json").read_text())["version"]
    with tarfile.open(tools.ROOT / f"dist/pbot-{version}.tgz") as tarball:
        tarball.extractall(home, filter="data")
    return home / "package"


def run_dsh(workspace: Workspace, plugins: list[Path], disabled: list[str], *task: str) -> tuple[Cost, str]:
    rows: list[object] = [{"id": name, "disabled": True} for name in DSH_DISABLED + disabled]
    rows += [
        {"insert": [{"id": f"bench-{index}", "name": str(path), "config": {"python": False}}]}
        for index, path in enumerate(plugins)
    ]
    (workspace.home / "cordis.patch.yml").write_text(json.dumps(rows))
    return workspace.run([DSH, "--profile", "headless", *task])


def node_team(bench: Bench) -> Cost:
    with bench.workspace() as workspace:
        cost, team = workspace.run([tools.node(), DRIVERS / "node_team.mjs", bench.model.base_url, "m", DISCUSSION])
    published = json.loads(team)["run"]["published"]
    check(cost.requests == published == FIFTY.turns, f"the Node host published {published} answers")
    return cost


def dsh_team(bench: Bench, agents: str) -> Cost:
    with bench.workspace() as workspace:
        plugins = [prepare(bench, workspace) / "lib/dsh/index.js", DRIVERS / "dsh_driver.mjs"]
        workspace.env |= {"DISCUSSION": DISCUSSION, "AGENTS": agents}
        cost, cpu_ms = run_dsh(workspace, plugins[agents == "dsh" :], ["headless-runner", "headless-startup"])
    check(cost.requests == FIFTY.turns, f"{agents}'s agents made {cost.requests} requests in dsh")
    return replace(cost, cpu_ms=float(cpu_ms))


def first_answer(bench: Bench, host: str, with_pbot: bool) -> Cost:
    with bench.workspace() as workspace:
        package = prepare(bench, workspace)
        # The first run fills the host's own caches.
        for _ in range(2):
            if host == "dsh":
                cost, answer = run_dsh(workspace, [package / "lib/dsh/index.js"] if with_pbot else [], [], "Hello")
            else:
                cost, answer = workspace.run([PI, *(["-e", str(package)] if with_pbot else []), "-p", "Hello"])
    check(cost.requests == 1 and "Answer c" in answer, f"{host} did not answer once")
    return cost


def run(bench: Bench) -> None:
    report.progress("building the package")
    tools.output_of(["make", "-C", tools.ROOT, "node-package", "tests/hosts/node_modules/.package-lock.json"])
    alone = "Node host, with its start"
    teams = bench.medians(
        {
            alone: partial(node_team, bench),
            "pbot in dsh, after dsh's start": partial(dsh_team, bench, "pbot"),
            "dsh's own agents, after dsh's start": partial(dsh_team, bench, "dsh"),
        }
    )
    report.table(
        ["50 members, 10 parallel rounds", "CPU, ms", "CPU a turn, ms", "Memory, MiB"],
        [[name, cost.cpu_ms, cost.cpu_ms / FIFTY.turns, cost.memory_mib] for name, cost in teams.items()],
    )

    hosts = ["dsh", "pi"]
    runs = {(host, loaded): partial(first_answer, bench, host, loaded) for host in hosts for loaded in (False, True)}
    starts = bench.medians(runs, scale=2)
    for host in hosts:
        check(starts[host, True].request_bytes > starts[host, False].request_bytes, f"{host} did not load pbot's tools")
    report.table(
        ["From start to a first answer", "CPU, ms", "CPU with pbot, ms"],
        [[host, starts[host, False].cpu_ms, starts[host, True].cpu_ms] for host in hosts],
    )
    added = {host: starts[host, True].cpu_ms - starts[host, False].cpu_ms for host in hosts}
    report.targets(
        ("Node host: CPU a turn, ms", teams[alone].cpu_ms / FIFTY.turns, 3),
        *[(f"CPU added to {host}'s start, ms", cpu_ms, 150) for host, cpu_ms in added.items()],
    )
