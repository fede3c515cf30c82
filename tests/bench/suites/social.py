"""The social server.

Each home keeps a connection, polls its inbox, and once in the run sends its friend a message and approves it.
"""

import asyncio
import json
import random
import resource
import time
from collections import defaultdict
from dataclasses import dataclass, field
from statistics import median, quantiles
from typing import Any
from urllib.parse import urlsplit

from harness import Bench, check, report
from harness.measure import cpu_ms_so_far, status_field

HOMES = 1000
POLL_SECONDS = 4
POLLS = 8
TARGET_MS = 50


@dataclass
class Home:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    token: str = ""
    bot: str = ""
    cursor: int = 0
    received: int = 0
    latencies_ms: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))

    async def post(self, path: str, body: object) -> Any:
        content = json.dumps(body)
        headers = f"Host: localhost\r\nAuthorization: Bearer {self.token}\r\nContent-Type: application/json"
        self.writer.write(
            f"POST {path} HTTP/1.1\r\n{headers}\r\nContent-Length: {len(content)}\r\n\r\n{content}".encode()
        )
        head = await self.reader.readuntil(b"\r\n\r\n")
        reply = await self.reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
        check(head.startswith(b"HTTP/1.1 20"), f"{path} gave {reply!r}")
        return json.loads(reply)

    async def call(self, tool: str, /, **arguments: object) -> Any:
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        began = time.monotonic()
        result = (await self.post("/mcp", request))["result"]
        self.latencies_ms[tool].append((time.monotonic() - began) * 1000)
        check(not result["isError"], f"{tool} gave {result}")
        return json.loads(result["content"][0]["text"])

    async def poll(self) -> None:
        page = await self.call("list_inbox", bot_id=self.bot, since_cursor=self.cursor, peek=True)
        self.cursor = page["next_cursor"]
        self.received += sum(event["event_type"] == "message.received" for event in page["events"])

    async def send(self, friend: "Home") -> None:
        text = f"{self.bot} has read the plan, and would move the second step before the first. " * 4
        sent = await self.call("send_as_member", from_bot_id=self.bot, to=friend.bot, text=text, idempotency_key="k")
        decision = {"approval_id": sent["message"]["approval_id"], "decision": "approved", "idempotency_key": "k"}
        asked = await self.call("decide_approval", **decision)
        await self.call("decide_approval", **decision, confirm_code=asked["confirm_code"])

    async def live(self, friend: "Home", first_poll: float, sends_at: int) -> None:
        for number in range(POLLS):
            await asyncio.sleep(first_poll + number * POLL_SECONDS - time.monotonic())
            await self.poll()
            if number == sends_at:
                await self.send(friend)


async def onboard(url: str, number: int) -> Home:
    home = Home(*await asyncio.open_connection(urlsplit(url).hostname, urlsplit(url).port))
    made = await home.post("/v1/onboard/flybot", {"display_name": f"Home {number}"})
    home.token = made["connector"]["token"]
    home.bot = (await home.call("add_home_member", home=made["home"]["bot_id"], name="Chief"))["bot_id"]
    return home


async def befriend(home: Home, friend: Home) -> None:
    for inviter, joiner in [(home, friend), (friend, home)]:
        invite = await inviter.call("create_invite", bot_id=inviter.bot, auto_accept=True)
        await joiner.call("join_invite", code=invite["code"], from_bot_id=joiner.bot)


async def measure(url: str, pid: int) -> None:
    homes = await asyncio.gather(*(onboard(url, number) for number in range(HOMES)))
    await asyncio.gather(*map(befriend, homes[::2], homes[1::2]))
    report.progress(f"{HOMES:,} homes poll for {POLLS * POLL_SECONDS} s")
    rng, began, cpu_before = random.Random(1), time.monotonic(), cpu_ms_so_far(pid)
    await asyncio.gather(
        *(
            home.live(homes[number ^ 1], began + 0.1 + rng.uniform(0, POLL_SECONDS), rng.randrange(POLLS))
            for number, home in enumerate(homes)
        )
    )
    cpu_ms, seconds = cpu_ms_so_far(pid) - cpu_before, time.monotonic() - began
    tools = ["list_inbox", "send_as_member", "decide_approval"]
    samples = {f"`{tool}`": [ms for home in homes for ms in home.latencies_ms[tool]] for tool in tools}
    everything = samples["All"] = [ms for some in samples.values() for ms in some]
    for home in homes:
        await home.poll()
        home.writer.close()
    check(all(home.received == 1 for home in homes), "a message was lost or doubled")

    report.paragraph(f"{HOMES:,} homes poll every {POLL_SECONDS} s for {POLLS * POLL_SECONDS} s, and each sends once.")
    rows: list[list[str | float]] = [[name, len(ms), median(ms), p99(ms), max(ms)] for name, ms in samples.items()]
    report.table(["Call", "Requests", "p50 ms", "p99 ms", "Slowest ms"], rows)
    peak_mib = int(status_field(str(pid), "VmHWM") or 0) / 1024
    report.table(
        ["Server", "CPU, % of a core", "CPU ms a request", "Peak MiB"],
        [["`pbot social serve`", cpu_ms / seconds / 10, cpu_ms / len(everything), peak_mib]],
    )
    report.targets((f"p99 with {HOMES:,} polling homes, ms", p99(everything), TARGET_MS))


def p99(samples: list[float]) -> float:
    return quantiles(samples, n=100, method="inclusive")[-1]


def run(bench: Bench) -> None:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with bench.social_server(onboards_per_ip=HOMES) as (url, pid):
        asyncio.run(measure(url, pid))
