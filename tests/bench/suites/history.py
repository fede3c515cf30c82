"""History.

Importing and searching 100 MB and 1 GB of exchanges, beside ripgrep on the same text.
"""

import shutil
import subprocess
from functools import partial
from statistics import geometric_mean

from harness import Bench, Cost, Workspace, check, corpus, report
from harness.measure import folder_mib, measure, status_field
from harness.workload import Discussion

QUERIES = ["ECONNRESET", "Deadlock", "context window", "session", "io", "死锁", "模型"]
# Many exchanges have both words, and each of those must be read.
COMMON_PHRASE = "of the"
EXTRA_REPEATS = 5
COPIES_IN_A_GIGABYTE = 10
DISCUSSION = Discussion(5, 10, "roundRobin", delay_ms=20)


def search(workspace: Workspace, query: str, expected: int) -> Cost:
    cost, found = workspace.pbot("history", "search", query)
    check(found["total"] == expected, f"pbot found {query!r} {found['total']} times, and ripgrep {expected}")
    return cost


def ripgrep(workspace: Workspace, query: str) -> tuple[Cost, int]:
    cost, count = measure(["rg", "-i", "-F", "-c", query, "all.txt"], workspace.folder, workspace.env)
    return cost, int(count)


def import_copy(workspace: Workspace, pairs: list[tuple[str, str]], copy: int) -> Cost:
    folder = workspace.folder / "sessions"
    corpus.write_sessions(pairs, folder, copy)
    cost, result = workspace.pbot("history", "import", str(folder))
    check(result["added"] == len(pairs) and not result["warnings"], f"the import was incomplete: {result}")
    shutil.rmtree(folder)
    return cost


def searches(bench: Bench, workspace: Workspace, totals: dict[str, int], copies: int) -> dict[str, Cost]:
    runs = {query: partial(search, workspace, query, total * copies) for query, total in totals.items()}
    return bench.medians(runs, EXTRA_REPEATS if copies == 1 else 1)


def beside_ripgrep(bench: Bench, workspace: Workspace, totals: dict[str, int]) -> dict[tuple[str, str], Cost]:
    def theirs(query: str) -> Cost:
        return ripgrep(workspace, query)[0]

    runs = {}
    for query, total in totals.items():
        runs["pbot", query], runs["rg", query] = partial(search, workspace, query, total), partial(theirs, query)
    return bench.medians(runs, EXTRA_REPEATS)


def discuss(workspace: Workspace, is_searching: bool) -> Cost:
    """A discussion, perhaps while one long search follows another."""
    command = [str(workspace.bench.pbot), *DISCUSSION.arguments()]
    if not is_searching:
        return workspace.run(command)[0]
    script = 'while [ ! -e ../over ]; do "$0" history search "$1" || exit; done'
    loop = ["sh", "-c", script, str(workspace.bench.pbot), COMMON_PHRASE]
    with subprocess.Popen(loop, cwd=workspace.root, env=workspace.env, stdout=subprocess.DEVNULL) as searching:
        try:
            cost = workspace.run(command)[0]
        finally:
            (workspace.folder / "over").touch()
    (workspace.folder / "over").unlink()
    check(searching.returncode == 0, "a search failed while agents were running")
    return cost


def run(bench: Bench) -> None:
    check(shutil.which("rg"), "this suite compares with ripgrep; install it")
    report.progress("writing the corpus")
    pairs = corpus.exchanges()
    with bench.workspace() as workspace:
        corpus.write_text(pairs, workspace.folder / "all.txt")
        totals = {query: ripgrep(workspace, query)[1] for query in [*QUERIES, COMMON_PHRASE]}
        imported, store_mib = import_copy(workspace, pairs, 0), folder_mib(workspace.root)
        alone = searches(bench, workspace, totals, 1)
        with workspace.owner():
            served = beside_ripgrep(bench, workspace, totals)
        for copy in range(1, COPIES_IN_A_GIGABYTE):
            report.progress(f"importing copy {copy + 1} of {COPIES_IN_A_GIGABYTE}")
            last_import = import_copy(workspace, pairs, copy)
        large = searches(bench, workspace, totals, COPIES_IN_A_GIGABYTE)
        with workspace.owner():
            searches(bench, workspace, totals, COPIES_IN_A_GIGABYTE)
            owner_mib = int(status_field(str(workspace.owner_pid), "VmHWM") or 0) / 1024
            agents = bench.medians({flag: partial(discuss, workspace, flag) for flag in (False, True)})

    report.paragraph(
        f"Importing {len(pairs):,} exchanges took {report.figure(imported.wall_ms / 1000)} s "
        f"({report.figure(imported.cpu_ms / 1000)} s of CPU), and left a store of {report.figure(store_mib)} MiB."
    )
    columns = ["ripgrep, ms", "CPU", "With an owner, ms", "CPU of both", "With none, ms", "CPU", "1 GB with none, ms"]
    rows: list[list[str | float]] = []
    for query, total in totals.items():
        costs = [served["rg", query], served["pbot", query], alone[query]]
        times = [time for cost in costs for time in (cost.wall_ms, cost.cpu_ms)]
        rows.append([f"`{query}`", total, *times, large[query].wall_ms])
    report.table(["Query, on 100 MB", "Matches", *columns], rows)
    share = geometric_mean(served["pbot", query].wall_ms / served["rg", query].wall_ms for query in totals)
    memory = max(owner_mib, last_import.memory_mib, *(cost.memory_mib for cost in large.values()))
    delay = agents[True].wall_ms / agents[False].wall_ms
    report.targets(
        ("With an owner, as a share of ripgrep's time (geometric mean)", share, 0.5),
        ("With none, the slowest search, ms", max(cost.wall_ms for cost in alone.values()), 100),
        ("Import, s", imported.wall_ms / 1000, 10),
        ("1 GB as a multiple of 100 MB, at worst", max(large[q].wall_ms / alone[q].wall_ms for q in totals), 10),
        ("Memory at 1 GB, importing or searching, MiB", memory, 300),
        ("A discussion during constant searches of 1 GB, as a multiple of its time alone", delay, 1.1),
    )
