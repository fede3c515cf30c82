"""The management page.

Chromium opens it with an empty cache and types in it, while every member of a large team streams its answer.
"""

import gzip
import json
import os

from harness import Bench, report, tools

SPECIALISTS, MESSAGES = 50, 5000
VIEWS = {"team": "The team's messages", "specialist": "One specialist, beside the list"}
FIGURES = {
    "firstContent": "First content, ms",
    "keyMedian": "Key to frame, median ms",
    "key95": "95th percentile, ms",
    "longestTask": "Longest task over 50 ms",
    "elements": "Elements",
}


def run(bench: Bench) -> None:
    tools.output_of(["make", "-s", "-C", tools.ROOT, "tests/web/node_modules/.package-lock.json"])
    sizes = [str(size) for size in (SPECIALISTS, MESSAGES, bench.repeats)]
    env = {**os.environ, "CARGO_TARGET_DIR": str(bench.pbot.parents[1])}
    results = json.loads(tools.output_of([tools.node(), tools.ROOT / "tests/web/bench.ts", *sizes], env))
    report.table(
        [f"{SPECIALISTS} streaming, {MESSAGES:,} messages", *FIGURES.values()],
        [[title, *(results[view][figure] for figure in FIGURES)] for view, title in VIEWS.items()],
    )
    files = (tools.ROOT / "host-harness/web/dist").glob("*.*")
    report.targets(
        ("First content, ms", max(result["firstContent"] for result in results.values()), 500),
        ("Key to frame, 95th percentile, ms", max(result["key95"] for result in results.values()), 100),
        ("The page gzipped, KB", sum(len(gzip.compress(file.read_bytes())) for file in files) / 1000, 150),
    )
