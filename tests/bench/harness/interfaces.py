"""The ways in which a program can send pbot a command. Each gives the wall time in ms, and the result."""

import json
import subprocess
import time
import tomllib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlsplit

from . import tools
from .bench import Workspace
from .measure import Command, check

Input = dict[str, Any]
# The time is None for a command that the interface does not offer, which is then run some other way.
Interface = Callable[[str, Input], tuple[float | None, Any]]


def timed(work: Callable[[], str | bytes]) -> tuple[float, Any]:
    start = time.perf_counter()
    output = work()
    return (time.perf_counter() - start) * 1000, json.loads(output)


def command_line(workspace: Workspace) -> Interface:
    def run(name: str, fields: Input) -> bytes:
        command: Command = [workspace.bench.pbot, name, json.dumps(fields)]
        return subprocess.run(
            command, cwd=workspace.root, env=workspace.env, stdout=subprocess.PIPE, check=False
        ).stdout

    # `pbot discuss` is the command line's own, and takes no action.
    return lambda name, fields: (None, {}) if name == "discuss" else timed(lambda: run(name, fields))


@contextmanager
def child(workspace: Workspace, command: Command) -> Iterator[Callable[[object], str]]:
    """Gives a function that writes a line, unless it is None, and reads one."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, cwd=workspace.root, env=workspace.env, stdin=pipe, stdout=pipe, text=True
    ) as process:

        def exchange(message: object) -> str:
            assert process.stdin and process.stdout
            if message is not None:
                print(json.dumps(message), file=process.stdin, flush=True)
            return str(process.stdout.readline())

        try:
            yield exchange
        finally:
            process.terminate()


@contextmanager
def cli(workspace: Workspace) -> Iterator[Interface]:
    with workspace.owner():
        yield command_line(workspace)


@contextmanager
def http(workspace: Workspace) -> Iterator[Interface]:
    with workspace.owner(), child(workspace, [workspace.bench.pbot, "--json", "web", "--port=0", "--no-open"]) as read:
        greeting = ""
        while not greeting.rstrip().endswith("}"):
            greeting += read(None)
        served = json.loads(greeting)
        with closing(HTTPConnection("127.0.0.1", urlsplit(served["url"]).port)) as connection:

            def post(name: str, fields: Input) -> bytes:
                body, token = json.dumps({"command": name, "input": fields}), served["token"]
                connection.request("POST", "/api/call", body, {"Authorization": f"Bearer {token}"})
                return connection.getresponse().read()

            def call(name: str, fields: Input) -> tuple[float, Any]:
                milliseconds, reply = timed(lambda: post(name, fields))
                return milliseconds, reply.get("result", reply)

            yield call


@contextmanager
def mcp(workspace: Workspace) -> Iterator[Interface]:
    with workspace.owner(), child(workspace, [workspace.bench.pbot, "mcp"]) as exchange:

        def ask(method: str, **params: object) -> tuple[float, Any]:
            return timed(lambda: exchange({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))

        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "bench", "version": "1"})
        listed = ask("tools/list")[1]["result"]["tools"]
        actions = {tool["name"]: tool["inputSchema"]["properties"].get("action", {}).get("enum") for tool in listed}
        check(actions, "pbot mcp has no tools")

        def call(name: str, fields: Input) -> tuple[float | None, Any]:
            tool = name if name in actions else f"pbot_{name.replace('dispatch', 'workflow').replace('-', '_')}"
            if name == "workflow" or fields.get("action") not in (actions.get(tool, []) or [None] * (tool in actions)):
                return None, command_line(workspace)(name, fields)[1]
            milliseconds, reply = ask("tools/call", name=tool, arguments=fields)
            return milliseconds, json.loads(reply["result"]["content"][0]["text"])

        yield call


@contextmanager
def node(workspace: Workspace, *mode: str) -> Iterator[Interface]:
    urls = workspace.bench.model.base_url, tomllib.loads(workspace.settings_file.read_text())["social"]["server"]
    command: Command = [tools.node(), tools.BENCH / "hosts/node_calls.mjs", *urls, *mode]
    with child(workspace, command) as exchange:
        yield lambda name, fields: tuple(json.loads(exchange([name, fields])))
