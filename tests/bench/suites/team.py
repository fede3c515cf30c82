"""Teams.

The same discussion in pbot, in five Python and Node frameworks, in Rig, and in a bare HTTP client.
"""

from collections.abc import Callable, Iterable
from functools import partial
from operator import attrgetter

from harness import Bench, Cost, Workspace, chart, check, report, tools
from harness.measure import Command
from harness.workload import Discussion

PEERS = tools.BENCH / "peers"
FRAMEWORKS = {
    "Vercel AI SDK": "ai_sdk_team.mjs",
    "OpenAI Agents SDK": "openai_agents_team.py",
    "AutoGen": "autogen_team.py",
    "Agno": "agno_team.py",
    "LangGraph": "langgraph_team.py",
}
RIG, BARE = "Rig", "Bare `node:http`"
PROGRAMS = FRAMEWORKS | {RIG: "rig", BARE: "floor.mjs"}
NO_TELEMETRY = {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "AGNO_TELEMETRY": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "true",
    "AUTOGEN_DISABLE_RUNTIME_TRACING": "true",
    "OTEL_SDK_DISABLED": "true",
}

ONE = Discussion(1, 1, "roundRobin")
FIFTY = Discussion(50, 10, "parallel")
SLOW = Discussion(50, 10, "parallel", delay_ms=200)
CASES = {
    "One member, one round": ONE,
    "5 members, 10 rounds in turn": Discussion(5, 10, "roundRobin"),
    "50 members, 10 parallel rounds": FIFTY,
    "50 members, 10 parallel rounds, a model that takes 200 ms": SLOW,
}
SHORT_TITLES = {ONE: "One member", FIFTY: "50 members", SLOW: "200 ms model"}
FIGURES = {"CPU": "cpu_ms", "memory": "memory_mib", "wall time": "wall_ms"}


def published(workspace: Workspace) -> list[str]:
    """Every message of the workspace's only team, read back from the store by new processes."""
    [team] = workspace.pbot("team", "list")[1]["teams"]
    texts: list[str] = []
    after = 0
    while after is not None:
        page = workspace.pbot("team", "read", team["teamId"], f"--after-seq={after}")[1]
        texts += [message["text"] for message in page["messages"]]
        after = page["nextAfterSeq"]
    return texts


def run_pbot(bench: Bench, case: Discussion, *options: str) -> Cost:
    with bench.workspace() as workspace:
        cost, _ = workspace.run([bench.pbot, *options, *case.arguments()])
        answers = sum(text.startswith("Answer c") for text in published(workspace))
    check(cost.requests == answers == case.turns, f"{case}: pbot made {cost.requests} requests, published {answers}")
    return cost


def peer_command(script: str) -> Command:
    if script == "rig":
        return [tools.rust_program("rig-team", PEERS / script)]
    if script.endswith(".py"):
        return [tools.python_with("bench-peers", PEERS / "requirements.txt"), PEERS / script]
    return [tools.node(), tools.node_project("bench-node-peers", PEERS) / script]


def run_peer(bench: Bench, case: Discussion, script: str) -> Cost:
    work = [bench.model.base_url, case.model, str(case.members), str(case.rounds), case.mode]
    with bench.workspace() as workspace:
        workspace.env |= NO_TELEMETRY
        cost, last_answer = workspace.run([*peer_command(script), *work])
    check(cost.requests == case.turns and "Answer c" in last_answer, f"{case}: {script} made {cost.requests} requests")
    return cost


def compare(bench: Bench, title: str, case: Discussion) -> dict[str, Cost]:
    report.progress(title)
    runs: dict[str, Callable[[], Cost]] = {"pbot": partial(run_pbot, bench, case, "--json")}
    if case == FIFTY:
        runs["pbot, output for people"] = partial(run_pbot, bench, case)
    runs |= {name: partial(run_peer, bench, case, script) for name, script in PROGRAMS.items()}
    costs = bench.medians(runs)

    def row(name: str, cost: Cost) -> list[str | float]:
        sizes = cost.memory_mib, cost.private_mib, cost.disk_mib, cost.request_bytes / 1024
        return [name, cost.cpu_ms, cost.cpu_ms / costs["pbot"].cpu_ms, cost.wall_ms, *sizes]

    header = [title, "CPU, ms", "× pbot", "Wall, ms", "Memory, MiB", "Private, MiB", "Disk, MiB", "Sent, KiB"]
    report.table(header, [row(name, cost) for name, cost in costs.items()])
    return costs


def run(bench: Bench) -> None:
    costs = {case: compare(bench, title, case) for title, case in CASES.items()}
    cpu = {name: costs[FIFTY][name].cpu_ms for name in ["pbot", *PROGRAMS]}
    chart.save("team", "CPU time in ms, for 50 members and 10 parallel rounds", cpu)

    def share(case: Discussion, figure: str, peers: Iterable[str], limit: float) -> tuple[str, float, float]:
        """pbot's figure as a percentage of the lowest among `peers`."""
        read = attrgetter(FIGURES[figure])
        best = min(peers, key=lambda name: read(costs[case][name]))
        percent = 100 * read(costs[case]["pbot"]) / read(costs[case][best])
        return f"{SHORT_TITLES[case]}: {figure}, % of {best}", percent, 100 * limit

    report.paragraph("Required:")
    report.targets(
        share(FIFTY, "CPU", FRAMEWORKS, 1 / 6),
        share(FIFTY, "CPU", ["LangGraph"], 1 / 20),
        share(FIFTY, "memory", FRAMEWORKS, 1 / 2),
        ("50 members: left on disk, MiB", costs[FIFTY]["pbot"].disk_mib, 3),
        share(SLOW, "wall time", [BARE], 1),
        share(ONE, "CPU", FRAMEWORKS, 1 / 15),
    )
    report.paragraph("Aims:")
    report.targets(
        share(FIFTY, "CPU", [RIG], 1),
        share(FIFTY, "CPU", [RIG], 1 / 2),
        ("50 members: memory, MiB", costs[FIFTY]["pbot"].memory_mib, 40),
        ("200 ms model: wall time, ms", costs[SLOW]["pbot"].wall_ms, 2100),
        ("One member: CPU, ms", costs[ONE]["pbot"].cpu_ms, 10),
    )
