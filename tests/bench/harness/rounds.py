"""A round of ordinary use of each feature. `tag` makes its names unlike those of the rounds before."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import tools

RECIPE = str(tools.ROOT / "examples/review.recipe.json")
# The arguments are the command with its action, if it has any, and then the fields.
Use = Callable[..., Any]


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


def use_history(use: Use, tag: str) -> None:
    use("history import", paths=[str(tools.ROOT / "tests/fixtures/history")])
    use("history read", id=use("history search", query="evidence")["matches"][0]["id"])
    entries = [{"id": "a", "role": "user", "text": f"Otters of {tag}?", "time": "2026-01-01T00:00:00Z"}]
    use("history feed", host="pi", sessionId=tag, exchanges=[{"entries": entries, "completed": True}])
    use("history forget", id=tag, host="pi")


def use_the_tree(use: Use, tag: str) -> None:
    for words in "tree off", "tree on", "timeline off", "timeline on":
        use(words)
    bot = use("tree create", name=tag, role="Watches otters.")["bot"]["botId"]
    use("tree edit", bot=bot, prompt="Be brief.")
    use("create_child_bot", name=f"Kit {tag}", role_description="Counts them.", parent=bot)
    use("create_team", team=f"Raft {tag}", members=["Left: rows", "Right: rows too"], parent=bot)
    use("move_bot", bot=f"Kit {tag}", parent="Bot 1")
    use("tree move", bot=f"Kit {tag}", parent=bot)
    use("tree undo")
    use("tree wait", requestId=use("tree send", bot=bot, text="Hello?")["requestId"])
    use("tree wait", requestId=use("message_bot", bot=bot, message="Again?")["requestId"])
    use("tree stop", bot=bot)
    use("tree delete", bot=bot)


def use_social(use: Use, friend: Use, tag: str) -> None:
    def draft() -> str:
        while not (held := use("approval list")["approvals"]):
            use("social sync")
        return str(held[0]["approvalId"])

    for home, name in (use, "Ann"), (friend, tag):
        home("social connect", name=name)
    friend("social join", link=use("social invite", bot="Chief")["url"])
    use("social sync")
    use("social join", link=friend("social invite", bot="Chief")["url"])
    friend("social send", chat="Ann", text="Friday?", files=[RECIPE])
    friend("social sync")
    use("approval approve", approvalId=draft())
    use("social answer", chat=tag)
    use("approval reject", approvalId=draft())
    seq = next(line["seq"] for line in use("social read", chat=tag)["lines"] if line["text"] == "Friday?")
    use("social file", chat=tag, seq=seq)
    use("social save", chat=tag, seq=seq, folder=tag)
    use("social auto", chat=tag, switch="off")
    use("social allow", bot="Chief", others=["read"])
    use("social send", chat=tag, text="Yes.")
    code = f"4815{len(tag) % 10}{tag[-1]}"
    for home in friend, use:
        home("social room", code=code)
    for words in "social enter", "social leave":
        use(words, chat=f"Room {code}")
    use("social revoke", bot="Chief")
    use("social unfriend", chat=tag)
    for words in "social show", "social limits", "list_friend_bots", "social pause":
        use(words)
    friend("social pause")


def use_the_rest(use: Use, tag: str) -> None:
    request = use("session send", text=f"Hello, {tag}?", once=True)["requestId"]
    use("session wait", requestId=request)
    plain = (
        "status,agent list,team list,workflow list,workflow members,workflow backup,workflow runs,workflow retention,"
        "workflow mode,dispatch list,tree show,tree log,tree tidy,list_children,find_bots,timeline show,"
        "timeline export,session status,session list,session stop,session leave,inbox role,inbox fetch,"
        "inbox prompted,inbox aborted,inbox closed,init,skills,history export,store check"
    )
    for words in plain.split(","):
        use(words)
