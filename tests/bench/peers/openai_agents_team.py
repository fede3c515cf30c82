"""OpenAI Agents SDK. Conversations are in SQLite, the log is not. It has no team scheduler."""

import asyncio

from agents import Agent, ModelSettings, OpenAIChatCompletionsModel, Runner, SQLiteSession, set_tracing_disabled
from openai import AsyncOpenAI

import work

set_tracing_disabled(True)
model = OpenAIChatCompletionsModel(work.MODEL, AsyncOpenAI(base_url=work.BASE_URL, api_key="none"))
settings = ModelSettings(include_usage=True)
agents = {n: Agent(name=n, instructions=work.role(n), model=model, model_settings=settings) for n in work.NAMES}
sessions = {n: SQLiteSession(n, work.DB) for n in work.NAMES}


async def ask(name: str, prompt: str) -> str:
    result = Runner.run_streamed(agents[name], prompt, session=sessions[name])
    async for _ in result.stream_events():
        pass
    return result.final_output


asyncio.run(work.run_team(ask))
