"""LangGraph. The schedule, the public log and each member's subgraph are checkpointed to SQLite."""

import asyncio
import operator
from collections.abc import Awaitable, Callable
from typing import Annotated, TypedDict

from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph

import work

model = ChatOpenAI(base_url=work.BASE_URL, model=work.MODEL, api_key="none", streaming=True, stream_usage=True)


class Team(TypedDict):
    log: Annotated[list, operator.add]
    seen: Annotated[dict, operator.or_]


def member(name: str) -> Callable[[Team], Awaitable[Team]]:
    async def call(state: MessagesState) -> MessagesState:
        return {"messages": [await model.ainvoke([("system", work.role(name)), *state["messages"]])]}

    agent = StateGraph(MessagesState).add_node(call).add_edge(START, "call").compile(checkpointer=True)

    async def turn(state: Team) -> Team:
        unseen = state["log"][state["seen"].get(name, 0) :]
        result = await agent.ainvoke({"messages": [("user", work.prompt(name, unseen))]})
        return {"log": [[name, result["messages"][-1].text]], "seen": {name: len(state["log"])}}

    return turn


async def main() -> None:
    team = StateGraph(Team).add_node("round", lambda state: {}).add_edge(START, "round")
    for name in work.NAMES:
        team.add_node(name, member(name))
    if work.PARALLEL:
        first = work.NAMES
        team.add_edge(work.NAMES, "round")
    else:
        first = work.NAMES[0]
        for before, after in zip(work.NAMES, [*work.NAMES[1:], "round"], strict=True):
            team.add_edge(before, after)
    turns = work.MEMBERS * work.ROUNDS
    team.add_conditional_edges("round", lambda state: first if len(state["log"]) < turns else END)
    async with AsyncSqliteSaver.from_conn_string(work.DB) as saver:
        config = {"configurable": {"thread_id": "team"}, "recursion_limit": 2 * turns + 2}
        result = await team.compile(checkpointer=saver).ainvoke({"log": [], "seen": {}}, config)
    work.finish(result["log"])


asyncio.run(main())
