"""Single commands.

Reads from a small store and from a large one, each in its own process and through a running owner.
"""

import time
from functools import partial

from harness import Bench, Cost, Workspace, check, report
from harness.measure import folder_mib
from harness.workload import Discussion

IDLE_SPECIALISTS, IDLE_SECONDS = 50, 10
# Each store is what that many discussions leave behind.
STORES = [(1, Discussion(5, 2, "roundRobin")), (4, Discussion(50, 5, "parallel")), (20, Discussion(50, 10, "parallel"))]
EXTRA_REPEATS = 5


def read(workspace: Workspace, arguments: list[str], field: str) -> Cost:
    cost, result = workspace.pbot(*arguments)
    check(result[field] and not cost.requests, f"pbot {' '.join(arguments)} gave no {field}, or called the model")
    return cost


def run_store(bench: Bench, workspace: Workspace, teams: int, discussion: Discussion) -> dict[str, Cost]:
    cycles = teams * discussion.turns
    report.progress(f"running {cycles:,} cycles")
    for _ in range(teams):
        team = workspace.pbot(*discussion.arguments())[1]
        check(team["run"]["published"] == discussion.turns, f"a discussion ended early: {team['run']}")
    store_mib = folder_mib(workspace.root)
    reads = {
        "status": partial(read, workspace, ["status"], "workspaceRoot"),
        "agent list": partial(read, workspace, ["agent", "list"], "agents"),
        "team read": partial(read, workspace, ["team", "read", team["teamId"]], "messages"),
        "agent read": partial(read, workspace, ["agent", "read", team["members"][0]["agentId"]], "report"),
    }
    alone = bench.medians(reads, EXTRA_REPEATS)
    with workspace.owner():
        served = bench.medians(reads, EXTRA_REPEATS)
    title = f"{cycles:,} cycles, {teams * discussion.members:,} specialists, {report.figure(store_mib)} MiB"
    report.table(
        [title, "CPU, ms", "Wall, ms", "With an owner: CPU of both, ms", "Wall, ms"],
        [[f"`{n}`", alone[n].cpu_ms, alone[n].wall_ms, served[n].cpu_ms, served[n].wall_ms] for n in reads],
    )
    return alone


def idle_share(workspace: Workspace) -> float:
    """The percentage of a core that an owner with idle specialists takes."""
    with workspace.owner():
        for index in range(IDLE_SPECIALISTS):
            workspace.pbot("agent", "start", "Report.", f"--name=idle{index}")
            workspace.pbot("agent", "wait", f"idle{index}")
        before = workspace.owner_cpu_ms()
        time.sleep(IDLE_SECONDS)
        return (workspace.owner_cpu_ms() - before) / IDLE_SECONDS / 10


def run(bench: Bench) -> None:
    for teams, discussion in STORES:
        with bench.workspace() as workspace:
            costs = run_store(bench, workspace, teams, discussion)
    with bench.workspace() as workspace:
        idle = idle_share(workspace)
    report.targets(
        *((f"`{name}` on the largest store, alone: CPU, ms", costs[name].cpu_ms, 15) for name in list(costs)[:3]),
        (f"An idle owner with {IDLE_SPECIALISTS} specialists: % of a core", idle, 0.1),
    )
