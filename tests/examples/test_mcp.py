"""`pbot mcp`, driven by the official MCP SDK's client."""

import asyncio
import json
from contextlib import asynccontextmanager

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


@asynccontextmanager
async def connect(world):
    server = StdioServerParameters(command=world.program, args=["-C", str(world.workspace), "mcp"], env=world.env)
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()

        async def call(tool, **arguments):
            result = (await asyncio.wait_for(session.call_tool(tool, arguments), 60)).model_dump(by_alias=True)
            value = json.loads(result["content"][0]["text"])
            assert bool(result["isError"]) == ("error" in value)
            return value

        yield session, call


def test_a_run_outlives_its_client_and_a_repeated_key_starts_nothing_twice(world):
    run = {"action": "run", "teamId": "T", "instruction": "go", "mode": "parallel", "rounds": 1, "requestKey": "run-1"}

    async def drive():
        world.model.may_answer.clear()
        async with connect(world) as (_, call):
            for name in "AABB":
                await call("pbot_agent", action="start", name=name, requestKey=f"start-{name}")
            members = [{"agentId": name, "role": "reviewer"} for name in "AB"]
            await call("pbot_team", action="create", name="T", brief="brief", members=members)
            first = await call("pbot_team", **run)
        async with connect(world) as (_, call):
            assert await call("pbot_team", **dict(reversed(run.items()))) == first
            assert (await call("pbot_team", **{**run, "rounds": 2}))["error"]["code"] == "CONFLICT"
            waited = await call("pbot_team", action="wait", teamId="T", timeoutSeconds=3600)
            assert waited["run"]["state"] == "running"
            world.model.may_answer.set()
            finished = (await call("pbot_team", action="wait", teamId="T"))["run"]
            assert (finished["runId"], finished["state"]) == (first["run"]["runId"], "finished")
            world.pbot("stop")
            assert await call("pbot_team", **run) == first
            assert (await call("pbot_team_message", action="read", teamId="T"))["lastSeq"] == 2
            assert len((await call("pbot_agent", action="list"))["agents"]) == 2

    asyncio.run(drive())
    assert len(world.model.requests) == 2


def test_a_client_is_a_coordinator_and_never_the_person(world):
    async def drive():
        async with connect(world) as (session, call):
            tools = [tool.model_dump(by_alias=True) for tool in (await session.list_tools()).tools]
            names = {tool["name"] for tool in tools}
            assert {"pbot_agent", "pbot_team", "pbot_team_message", "pbot_tree"} <= names
            assert {"create_child_bot", "list_children", "message_bot", "message_friend_bot"} <= names
            assert not any(word in name for name in names for word in ["approv", "chat", "records", "session"])
            assert all(tool["inputSchema"]["type"] == "object" for tool in tools)
            assert (await call("pbot_agent", action="start", model="dear"))["error"]["code"] == "FORBIDDEN"
            assert 'got "5"' in (await call("pbot_agent", action="read", agentId="A", limit="5"))["error"]["message"]
            await call("pbot_agent", action="start", name="A")
            await call("pbot_team", action="create", name="T", brief="b", members=[{"agentId": "A", "role": "r"}])
            await call("pbot_team_message", action="post", teamId="T", text="hello")
            assert (await call("pbot_team", action="read", teamId="T"))["messages"][0]["author"][
                "kind"
            ] == "coordinator"

    asyncio.run(drive())
