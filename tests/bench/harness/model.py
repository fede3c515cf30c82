"""The fixed-answer model server."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection

from . import tools


@dataclass(frozen=True)
class Traffic:
    requests: int
    bytes: int
    # The most requests that were open at once.
    peak: int


@dataclass(frozen=True)
class ModelServer:
    port: int

    @property
    def base_url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    def take_traffic(self) -> Traffic:
        """What has come since the last call."""
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET", "/stats")
            return Traffic(**json.load(connection.getresponse()))


@contextmanager
def serve_model() -> Iterator[ModelServer]:
    with subprocess.Popen([tools.node(), tools.BENCH / "model-server.mjs"], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            yield ModelServer(int(server.stdout.readline()))
        finally:
            server.terminate()
