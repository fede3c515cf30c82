"""A small MCP server for the tests. With the argument `http` it prints its port and serves HTTP."""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

Json = dict[str, Any]

EITHER = {"oneOf": [{"properties": {"a": {"type": "string"}}}, {"$ref": "#/$defs/b"}]}
TOOLS: list[Json] = [
    {"name": "reply", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}},
    {"name": "x" * 80, "inputSchema": {**EITHER, "$defs": {"b": {"properties": {"b": {}}}}}},
    *({"name": name, "inputSchema": {}} for name in ("surroundings", "hang", "die", "forget", "a.b", "a_b")),
]
session = 0


def log(line: str) -> None:
    with open(os.environ["LOG"], "a", encoding="utf-8") as file:
        print(line, file=file)


def call(name: str, arguments: Json) -> Json | None:
    global session
    log(name)
    if name == "die":
        os._exit(1)
    if name == "hang":
        return None
    if name == "reply":
        return arguments
    if name == "forget":
        session += 1
    return {"content": [{"type": "text", "text": f"{name} in {os.getcwd()} with {dict(os.environ)}"}]}


def answer(message: Json) -> str | None:
    method, params = message["method"], message.get("params", {})
    result: Json | None = None
    if method == "initialize":
        about = {"name": "test", "version": "1"}
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    elif method == "ping":
        result = {}
    elif method == "tools/list":
        result = {"tools": TOOLS[2:]} if params.get("cursor") else {"tools": TOOLS[:2], "nextCursor": "more"}
    elif method == "tools/call":
        result = call(params["name"], params["arguments"])
    elif method == "notifications/cancelled":
        log("cancelled")
    return None if result is None else json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Authorization"] != f"Bearer {os.environ['TEST_TOKEN']}":
            return self.send_error(401)
        if self.headers.get("Mcp-Session-Id", str(session)) != str(session):
            return self.send_error(404)
        body = answer(message)
        self.send_response(200 if body else 202)
        self.send_header("Content-Type", "application/json")
        self.send_header("Mcp-Session-Id", str(session))
        self.end_headers()
        self.wfile.write((body or "").encode())

    def do_GET(self) -> None:
        self.send_error(405)


if sys.argv[1:] == ["http"]:
    server = HTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
for request in sys.stdin:
    if reply := answer(json.loads(request)):
        print(reply, flush=True)
