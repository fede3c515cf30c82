"""Agno. Conversations are in SQLite, the log is not. Its Team class adds a leader's model calls, so it is not used."""

import asyncio

from agno.agent import Agent
from agno.db.sqlite import SqliteDb
from agno.models.openai.like import OpenAILike
from agno.run.agent import RunContentEvent

import work

db = SqliteDb(db_file=work.DB)
model = OpenAILike(id=work.MODEL, base_url=work.BASE_URL, api_key="none")
agents = {
    name: Agent(
        id=name,
        session_id=name,
        model=model,
        db=db,
        system_message=work.role(name),
        add_history_to_context=True,
        num_history_runs=work.ROUNDS,  # the default keeps only three
        cache_session=True,
        telemetry=False,
    )
    for name in work.NAMES
}


async def ask(name: str, prompt: str) -> str:
    events = agents[name].arun(prompt, stream=True)
    return "".join([event.content or "" async for event in events if isinstance(event, RunContentEvent)])


asyncio.run(work.run_team(ask))
