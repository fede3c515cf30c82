"""Every command, through every interface.

One round of ordinary use, on a workspace of the usual size and on one ten times that. Times are wall, in ms.
"""

import random
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from statistics import median
from typing import Any

from harness import Bench, Workspace, check, interfaces, report, rounds, tools
from harness.interfaces import Interface
from harness.rounds import RECIPE, Use
from harness.workload import Discussion

INTERFACES: dict[str, Callable[[Workspace], AbstractContextManager[Interface]]] = {
    "CLI": interfaces.cli,
    "HTTP": interfaces.http,
    "MCP": interfaces.mcp,
    "Node": interfaces.node,
    "Typed": lambda workspace: interfaces.node(workspace, "typed"),
}
SCALES = [1, 10]
LISTED = 12


def user(interface: Interface, times: dict[str, list[float]]) -> Use:
    def use(words: str, /, **fields: object) -> Any:
        name, _, action = words.partition(" ")
        milliseconds, result = interface(name, {"action": action, **fields} if action else fields)
        check(not isinstance(result.get("error"), dict), f"{words} {fields} gave {result}")
        # These last as long as the model's work does.
        if milliseconds is not None and action != "wait":
            times[words].append(milliseconds)
        return result

    return use


def fill(workspace: Workspace, scale: int) -> None:
    """For each unit of scale: 5 teams of 8 with 200 cycles, 20 bots, 10 workflow runs and 20 requests."""
    for _ in range(5 * scale):
        workspace.pbot(*Discussion(8, 5, "parallel").arguments())
    with interfaces.http(workspace) as interface:
        use, rng, bots = user(interface, defaultdict(list)), random.Random(scale), ["Chief"] * 8
        use("tree on")
        use("timeline on")
        use("workflow import", file=RECIPE, expectedRevision=0)
        for index in range(20 * scale):
            parent = bots.pop(0)
            role = " ".join(rng.sample(["cook", "code", "tax", "birds", "maps", "essays", "logos", "exams"], 3))
            bots += [use("tree create", name=f"Bot {index}", role=role, parent=parent)["bot"]["botId"]] * 6
            use("session wait", requestId=use("session send", text=f"Question {index}?", once=True)["requestId"])
        for _ in range(10 * scale):
            use("workflow wait", runId=use("workflow run", file=RECIPE, task="Review it.")["id"])
        use("history search", query="evidence")


@contextmanager
def copy_of(bench: Bench, original: Workspace, settings: str) -> Iterator[Workspace]:
    with bench.workspace(settings) as workspace:
        for source, target in (original.root, workspace.root), (original.home, workspace.home):
            shutil.copytree(source, target, dirs_exist_ok=True)
        yield workspace


def measure(bench: Bench, original: Workspace, name: str) -> dict[str, float]:
    report.progress(name)
    times: dict[str, list[float]] = defaultdict(list)
    with bench.social_server(rooms_per_ip=999, rooms_per_account=999, onboards_per_ip=999) as (url, _):
        settings = f'[social]\nserver = "{url}"\n'
        with copy_of(bench, original, settings) as workspace, INTERFACES[name](workspace) as interface:
            use = user(interface, times)
            for tag in (f"t{number}" for number in range(bench.repeats)):
                rounds.use_agents_and_teams(use, tag)
                rounds.use_workflows(use, tag)
                rounds.use_history(use, tag)
                rounds.use_the_tree(use, tag)
                with bench.workspace(settings) as other, interfaces.cli(other) as friend:
                    rounds.use_social(use, user(friend, defaultdict(list)), tag)
                rounds.use_the_rest(use, tag)
    return {words: median(samples) for words, samples in times.items()}


def untimed(timed: Iterable[str]) -> list[str]:
    """The command reference's innermost headings that are not among `timed`."""
    headings = re.findall(r"^###? (.+)", (tools.ROOT / "docs/commands.md").read_text(), re.MULTILINE)
    return sorted({*headings} - {*timed} - {heading.split()[0] for heading in headings if " " in heading})


def run(bench: Bench) -> None:
    figures = {}
    with ExitStack() as stack:
        for scale in SCALES:
            report.progress(f"filling a workspace at scale {scale}")
            fill(original := stack.enter_context(bench.workspace()), scale)
            figures[scale] = dict(zip(INTERFACES, map(partial(measure, bench, original), INTERFACES), strict=True))
    usual, large = (figures[scale] for scale in SCALES)

    def cell(name: str, pick: Callable[[dict[str, float]], float | None]) -> str:
        small, big = pick(usual[name]), pick(large[name])
        return "" if small is None or big is None else f"{report.figure(small)} / {report.figure(big)}"

    def row(words: str) -> list[str]:
        return [f"`{words}`", *(cell(name, lambda times: times.get(words)) for name in INTERFACES)]

    slowest = sorted(large["HTTP"], key=lambda words: -large["HTTP"][words])[:LISTED]
    report.table(
        ["Usual / ten times", *INTERFACES],
        [
            ["Actions timed", *(str(len(large[name])) for name in INTERFACES)],
            ["The median action", *(cell(name, lambda times: median(times.values())) for name in INTERFACES)],
            *map(row, slowest),
        ],
    )
    report.paragraph(f"Not timed: {', '.join(f'`{words}`' for words in untimed(large['HTTP']))}.")
