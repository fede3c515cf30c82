"""Workflows.

A planned graph should take no longer than its slowest chain, and a long run history should cost nothing to list.
"""

import json
import random
from contextlib import ExitStack
from functools import partial
from typing import Any

from harness import Bench, Cost, Workspace, check, interfaces, report

STEPS = 32
HISTORIES = [10, 10_000]
RUNS_AT_ONCE = 50


def recipe(models: list[str], **settings: object) -> dict[str, Any]:
    members = [
        {"id": f"s{step}", "name": f"s{step}", "systemPrompt": "", "provider": "local", "model": model}
        for step, model in enumerate(models)
    ]
    squad = {"id": "W", "name": "W", "members": [member["id"] for member in members], **settings}
    return {"format": "agent-team-gui/recipe", "version": 1, "exportedAt": 0, "squad": squad, "agents": members}


def run_graph(bench: Bench, delays: list[int], after: list[list[int]]) -> Cost:
    steps = [{"agentId": f"s{n}", "task": "Report.", "dependsOn": [f"s{d}" for d in after[n]]} for n in range(STEPS)]
    order = [step["agentId"] for step in steps]
    plan = {"decision": "run", "reason": "", "summary": "", "memberOrder": order, "assignments": steps}
    with bench.workspace() as workspace:
        file = workspace.root / "graph.json"
        file.write_text(json.dumps(recipe([f"m-{delay}" for delay in delays], executionMode="parallel")))
        # The planner's model repeats the goal, which is the plan.
        cost, result = workspace.pbot("--model=local/echo", "run", str(file), json.dumps(plan))
    check(result["plan"]["planner"] == "main-agent" and cost.requests == STEPS + 1, f"the graph ran as {result}")
    return cost


def store_runs(workspace: Workspace, count: int) -> None:
    """Through one `pbot mcp` process, which is much quicker than a command for each."""
    document = recipe(["m"], executionOrder=["s0"])
    workspace.pbot("workflow", json.dumps({"action": "import", "document": document, "expectedRevision": 0}))
    with interfaces.mcp(workspace) as call:
        for first in range(0, count, RUNS_AT_ONCE):
            tasks = [f"Task {number}." for number in range(first, min(first + RUNS_AT_ONCE, count))]
            for _, started in [call("dispatch", {"action": "run", "workflowId": "W", "task": task}) for task in tasks]:
                ended = call("dispatch", {"action": "wait", "runId": started["id"]})[1]
                check(ended["status"] == "completed", "a stored run failed")


def list_runs(workspace: Workspace) -> Cost:
    cost, result = workspace.pbot("workflow", "runs", "--limit=10")
    check(len(result["runs"]) == 10, f"workflow runs gave {result}")
    return cost


def run(bench: Bench) -> None:
    chance = random.Random(1)
    delays = [chance.choice([50, 100, 200, 400, 900]) for _ in range(STEPS)]
    after = [chance.sample(range(step), min(step, chance.randint(0, 3))) for step in range(STEPS)]
    ends: list[int] = []
    for delay, earlier in zip(delays, after, strict=True):
        ends.append(delay + max((ends[step] for step in earlier), default=0))
    graph = bench.medians({"graph": partial(run_graph, bench, delays, after)})["graph"]

    with ExitStack() as stack:
        workspaces = {count: stack.enter_context(bench.workspace()) for count in HISTORIES}
        for count, workspace in workspaces.items():
            report.progress(f"storing {count:,} runs")
            store_runs(workspace, count)
        lists = bench.medians({count: partial(list_runs, workspace) for count, workspace in workspaces.items()}, 10)

    costs = {f"`pbot run`, {STEPS} steps, a critical path of {max(ends):,} ms": graph}
    costs |= {f"`workflow runs`, {count:,} stored": cost for count, cost in lists.items()}
    report.table(["Work", "CPU, ms", "Wall, ms"], [[work, cost.cpu_ms, cost.wall_ms] for work, cost in costs.items()])
    few, many = lists.values()
    report.targets(
        ("The graph's wall time over its critical path", graph.wall_ms / max(ends), 1.05),
        ("Listing with 10,000 stored over with 10: CPU", many.cpu_ms / few.cpu_ms, 1.1),
    )
