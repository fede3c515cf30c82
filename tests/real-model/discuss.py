"""A two-member discussion on a real model, served by llama.cpp. Usage: python3 discuss.py PBOT"""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
QUESTION = "What is the capital of France? Answer in one short sentence."
MEMBERS = {"Ada": "Answer the question.", "Bo": "Check the answer."}
CONTEXT = 8192  # all that SmolLM2 has
START_SECONDS = 120

# The prompt holds random ids, so no seed fixes the answer, and a model this small may ramble without end. Greedy
# sampling and stop sequences keep it to one sentence. One that reaches the cap is a failed turn, and fails the test.
SAMPLING = ["--temp", "0", "--reverse-prompt", ".", "--reverse-prompt", "\n", "--n-predict", "512"]
SETTINGS = """\
model = "local/smollm2"

[providers.local]
api = "openai-chat"
base_url = "http://127.0.0.1:{port}/v1"
context_window = {context}
"""


def check(holds: object, message: str) -> None:
    if not holds:
        sys.exit(f"failed: {message}")


def fetch(port: int, path: str, body: object = None) -> str:
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request(*(("POST", path, json.dumps(body)) if body else ("GET", path)))
        response = connection.getresponse()
        if response.status != 200:
            raise ConnectionError(f"{path} answered {response.status}")
        return response.read().decode()


def is_healthy(port: int) -> bool:
    with suppress(OSError):
        return bool(fetch(port, "/health"))
    return False


@contextmanager
def llama_server(log_file: Path) -> Iterator[int]:
    prepared = subprocess.run([HERE / "prepare.sh"], stdout=subprocess.PIPE, text=True)
    check(prepared.returncode == 0, "llama.cpp and the model could not be prepared")
    program, model = prepared.stdout.splitlines()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [program, "--model", model, "--host", "127.0.0.1", "--port", str(port), *SAMPLING]
    command += ["--parallel", "1", "--threads", "1", "--ctx-size", str(CONTEXT)]
    # With the model's own template, the server would silently drop pbot's tools from the prompt.
    command += ["--jinja", "--chat-template-file", str(HERE / "chatml-tools.jinja"), "--offline", "--metrics"]
    with log_file.open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            deadline = time.monotonic() + START_SECONDS
            while not is_healthy(port):
                is_starting = server.poll() is None and time.monotonic() < deadline
                check(is_starting, f"llama-server did not start:\n{log_file.read_text()[-2000:]}")
                time.sleep(0.1)
            yield port
        finally:
            server.kill()


def server_count(port: int, name: str) -> int:
    [count] = re.findall(rf"^llamacpp:{name} (\d+)", fetch(port, "/metrics"), re.MULTILINE)
    return int(count)


def discuss(program: Path, folder: Path, port: int) -> None:
    workspace, settings = folder / "work", folder / "config.toml"
    workspace.mkdir()
    settings.write_text(SETTINGS.format(port=port, context=CONTEXT))
    env = {"PATH": os.environ["PATH"], "HOME": str(folder / "home"), "PBOT_CONFIG": str(settings)}

    def pbot(*arguments: str) -> Any:
        done = subprocess.run(
            [program, "--json", *arguments], cwd=workspace, env=env, stdout=subprocess.PIPE, text=True
        )
        check(done.returncode == 0, f"pbot {arguments[0]} exited {done.returncode}:\n{done.stdout}")
        return json.loads(done.stdout)

    team = pbot("discuss", QUESTION, *(f"--member={name}={role}" for name, role in MEMBERS.items()), "--rounds=1")
    messages, usage = pbot("team", "read", team["teamId"])["messages"], team["run"]["usage"]
    for message in messages:
        print(f"{message['author']['name']}: {message['text']}")
    print(f"Usage: {json.dumps(usage)}")

    check(team["run"]["state"] == "finished" and not team["unresolved"] and not team["scripted"], f"the run: {team}")
    check([message["author"]["name"] for message in messages] == list(MEMBERS), "each member must speak once, in order")
    # The model wrote the published text and a stop token a turn. Tokenizing anew may join a few tokens.
    tokenized = (json.loads(fetch(port, "/tokenize", {"content": message["text"]})) for message in messages)
    lengths = [len(answer["tokens"]) for answer in tokenized]
    unpublished = usage["outputTokens"] - sum(lengths)
    check(all(lengths) and abs(unpublished) <= 4 * len(messages), f"the answers are {lengths} tokens long")
    check(usage["modelCalls"] == len(MEMBERS) and usage["unmeteredCalls"] == 0, "each call must report its usage")
    for bucket, counter in {
        "uncachedInputTokens": "prompt_tokens_total",
        "outputTokens": "tokens_predicted_total",
    }.items():
        counted = server_count(port, counter)
        check(usage[bucket] == counted > 0, f"pbot reports {usage[bucket]} {bucket}, and the server counted {counted}")
    print("ok: both answers were published, and pbot's token counts equal the server's own")


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))  # so that the server is stopped then too
    with tempfile.TemporaryDirectory() as folder, llama_server(Path(folder) / "llama.log") as port:
        discuss(Path(sys.argv[1]).resolve(), Path(folder), port)


if __name__ == "__main__":
    main()
