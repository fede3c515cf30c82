"""AutoGen. Its own group chat runs round robin; parallel rounds use gather. It has no SQLite store."""

import asyncio

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient

import work

client = OpenAIChatCompletionClient(
    base_url=work.BASE_URL,
    model=work.MODEL,
    api_key="none",
    stream_options={"include_usage": True},
    model_info=dict(family="unknown", vision=False, function_calling=True, json_output=False, structured_output=False),
)
agents = {n: AssistantAgent(n, client, system_message=work.role(n), model_client_stream=True) for n in work.NAMES}


async def ask(name: str, prompt: str) -> str:
    return (await agents[name].run(task=prompt)).messages[-1].content


async def main() -> None:
    if work.PARALLEL:
        await work.run_team(ask)
    else:
        team = RoundRobinGroupChat(list(agents.values()), max_turns=work.MEMBERS * work.ROUNDS)
        result = await team.run(task=work.INSTRUCTION)
        work.finish([(m.source, m.content) for m in result.messages[1:]])
    await client.close()


asyncio.run(main())
