"""A workspace, settings and a loopback model for the tests of other ways in: MCP, composition and Python."""

import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PBOT = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/pbot"


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        content = f"answer {len(self.server.requests)}"
        self.server.may_answer.wait()
        choice = {"index": 0, "delta" if request.get("stream") else "message": {"content": content}}
        body = json.dumps({"choices": [{**choice, "finish_reason": "stop"}]})
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if request.get("stream") else "application/json")
        self.end_headers()
        self.wfile.write((f"data: {body}\n\ndata: [DONE]\n\n" if request.get("stream") else body).encode())

    def log_message(self, *_):
        pass


class World:
    def __init__(self, folder, model):
        self.model, self.folder, self.root, self.program = model, folder, ROOT, str(PBOT)
        self.base_url = f"http://127.0.0.1:{model.server_port}/v1"
        self.env = {
            "HOME": str(folder / "home"),
            "PBOT_CONFIG": str(folder / "config.toml"),
            "PATH": os.environ["PATH"],
        }
        self.workspace = folder / "project"
        self.workspace.mkdir()
        settings = f"model = 'local/m'\n[providers.local]\napi = 'openai-chat'\nbase_url = '{self.base_url}'\n"
        (folder / "config.toml").write_text(settings)

    def pbot(self, *arguments):
        command = [self.program, *arguments]
        return subprocess.run(command, cwd=self.workspace, env=self.env, capture_output=True, text=True, timeout=300)


@pytest.fixture
def world(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as model:
        model.requests, model.may_answer = [], threading.Event()
        model.may_answer.set()
        threading.Thread(target=model.serve_forever, daemon=True).start()
        world = World(tmp_path, model)
        yield world
        model.may_answer.set()
        world.pbot("stop")
        model.shutdown()
