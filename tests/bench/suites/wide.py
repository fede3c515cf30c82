"""Every command, through every interface.

One round of ordinary use, on a workspace of the usual size and on one ten times that. Times are wall, in ms.
"""

import json
import random
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from harness import Bench, Workspace, check, interfaces, report, tools
from harness.interfaces import Interface
from harness.workload import Discussion

INTERFACES = {
    "CLI": interfaces.cli,
    "HTTP": interfaces.http,
    "MCP": interfaces.mcp,
    "Node": interfaces.node,
    "Typed": lambda workspace: interfaces.node(workspace, "typed"),
}
SCALES = [1, 10]
LISTED = 12
RECIPE = str(tools.ROOT / "examples/review.recipe.json")
# The arguments are the command, its action if it has any, and the fields.
Use = Callable[..., Any]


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


def use_agents_and_teams(use: Use, tag: str) -> None:
    one, two = (use("agent start", name=f"{name}{tag}")["agentId"] for name in "AB")
    for words, fields in [("agent send", {"message": "Look."}), ("chat", {"text": "More?"})]:
        use(words, agentId=one, **fields)
        use("agent wait", agentId=one)
    for words in "agent status", "agent read", "records", "agent stop":
        use(words, agentId=one)
    use("agent resume", agentId=one, message="Again.")
    use("agent wait", agentId=one)
    use("agent rename", agentId=one, name=f"C{tag}")
    use("agent switch", agentId=two, thinking="low")
    team = use("team create", name=tag, brief="Why?", members=[{"agentId": a, "role": "r"} for a in (one, two)])
    use("team run", teamId=team["teamId"], instruction="Say.", mode="parallel", rounds=1)
    for words in "team wait", "team status", "team read", "team latest", "team-message read", "team pause":
        use(words, teamId=team["teamId"])
    for words in "post", "team-message post":
        use(words, teamId=team["teamId"], text=f"A note through {words}.")
    use("team close", teamId=team["teamId"])
    for agent in one, two:
        use("agent stop", agentId=agent)
    if started := use("discuss start", instruction="Why?", members=[{"name": "D", "role": "r"}], rounds=1):
        use("discuss wait", teamId=started["teamId"])
        use("discuss stop", teamId=started["teamId"])


def use_workflows(use: Use, tag: str) -> None:
    workflow = json.loads(Path(RECIPE).read_text())["squad"]["id"]
    member = {"id": tag, "name": tag, "systemPrompt": "", "provider": "local", "model": "m"}
    use("workflow save-member", definition=member)
    use("workflow save", definition={"id": tag, "name": tag, "members": [tag], "executionOrder": [tag]})
    for words in "workflow versions", "workflow export":
        use(words, workflowId=workflow)
    use("workflow restore", workflowId=tag, version=1)
    use("workflow import", file=RECIPE)
    for command in "workflow", "dispatch":
        run = use(f"{command} run", workflowId=tag, task=f"Do {tag} by {command}.")["id"]
        for action in "wait", "show", "stop":
            use(f"{command} {action}", runId=run)
    use("workflow export-run", runId=run)
    use("workflow wait", runId=use("workflow retry", runId=run)["id"])
    use("workflow clear", runId=run)
    use("workflow delete", workflowId=tag)
    use("workflow delete-member", memberId=tag)


def use_the_rest(use: Use, tag: str) -> None:
    request = use("session send", text="Hello?", once=True)["requestId"]
    use("session wait", requestId=request)
    use("history read", id=use("history search", query="evidence")["matches"][0]["id"])
    bot = use("tree create", name=tag, role="Watches otters.")["bot"]["botId"]
    use("tree edit", bot=bot, prompt="Be brief.")
    use("tree wait", requestId=use("tree send", bot=bot, text="Hello?")["requestId"])
    use("tree wait", requestId=use("message_bot", bot=bot, message="Again?")["requestId"])
    use("tree stop", bot=bot)
    use("tree delete", bot=bot)
    plain = (
        "status,agent list,team list,workflow list,workflow members,workflow backup,workflow runs,workflow retention,"
        "workflow mode,dispatch list,tree show,tree log,tree tidy,list_children,find_bots,timeline show,"
        "timeline export,social show,session status,session list,session stop,session leave,inbox role,inbox fetch,"
        "approval list,skills,history export,store check"
    )
    for words in plain.split(","):
        use(words)


@contextmanager
def copy_of(bench: Bench, original: Workspace) -> Iterator[Workspace]:
    with bench.workspace() as workspace:
        for source, target in (original.root, workspace.root), (original.home, workspace.home):
            shutil.copytree(source, target, dirs_exist_ok=True)
        yield workspace


def measure(bench: Bench, original: Workspace, name: str) -> dict[str, float]:
    report.progress(name)
    times: dict[str, list[float]] = defaultdict(list)
    with copy_of(bench, original) as workspace, INTERFACES[name](workspace) as interface:
        for number in range(bench.repeats):
            for part in use_agents_and_teams, use_workflows, use_the_rest:
                part(user(interface, times), f"t{number}")
    return {words: median(samples) for words, samples in times.items()}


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
