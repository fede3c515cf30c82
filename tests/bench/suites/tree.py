"""The bot tree.

One request passes down a tree 8 wide and 4 deep, and its answers come back up, with the timeline off and on.
"""

from functools import partial

from harness import Bench, Cost, Workspace, check, report

WIDTH, DEPTH = 8, 4
BOTS = sum(WIDTH**level for level in range(DEPTH))
# A leaf answers at once. Any other bot sends, ends its turn, and then combines.
CALLS = BOTS + 2 * (BOTS - WIDTH ** (DEPTH - 1))
EXTRA_REPEATS = 3


def grow(workspace: Workspace, parent: str, levels: int) -> None:
    for index in range(WIDTH if levels else 0):
        bot = workspace.pbot("tree", "create", f"Part {index}", "Does one part.", f"--parent={parent}")[1]["bot"]
        grow(workspace, bot["botId"], levels - 1)


def ask(workspace: Workspace, timeline: str) -> Cost:
    workspace.pbot("timeline", timeline)
    cost, result = workspace.pbot("--model=local/relay", "ask", "Plan my trip.")
    check(cost.requests == CALLS and result["answer"].startswith("Answer c"), f"{cost.requests} calls gave {result}")
    return cost


def run(bench: Bench) -> None:
    # Two alike, since each request lengthens every conversation.
    with bench.workspace() as plain, bench.workspace() as recorded:
        for workspace in plain, recorded:
            report.progress(f"making {BOTS} bots")
            with workspace.owner():
                workspace.pbot("tree", "on")
                grow(workspace, "Chief", DEPTH - 1)
        costs = bench.medians({"off": partial(ask, plain, "off"), "on": partial(ask, recorded, "on")}, EXTRA_REPEATS)
    report.table(
        [f"{BOTS} bots, {CALLS} model calls", "CPU, ms", "A call, ms", "Wall, ms", "Memory, MiB"],
        [[f"Timeline {n}", c.cpu_ms, c.cpu_ms / CALLS, c.wall_ms, c.memory_mib] for n, c in costs.items()],
    )
    report.targets(
        ("CPU a model call, ms", costs["off"].cpu_ms / CALLS, 1.5),
        ("Memory, MiB", costs["off"].memory_mib, 128),
        ("CPU with the timeline, % of that without", 100 * costs["on"].cpu_ms / costs["off"].cpu_ms, 105),
    )
