"""Markdown on standard output, ready to paste into docs/performance.md."""

import os
import platform
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from . import tools


def progress(text: str) -> None:
    print(f"  {text}", file=sys.stderr, flush=True)


def paragraph(text: str) -> None:
    print(f"{text}\n", flush=True)


def figure(value: float) -> str:
    """About three significant digits."""
    decimals = 0 if value >= 100 or value == int(value) else 1 if value >= 10 else 2
    return f"{value:,.{decimals}f}"


def table(header: Sequence[str], rows: Iterable[Sequence[str | float]]) -> None:
    """The first column is aligned left, and the rest right."""
    cells = [[cell if isinstance(cell, str) else figure(cell) for cell in row] for row in rows]
    rule = ["---", *["--:"] * (len(header) - 1)]
    paragraph("\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *cells]))


def targets(*rows: tuple[str, float, float]) -> None:
    """Each row is what was measured, its value, and the most that it may be."""
    marked = [(name, value, limit, "met" if value <= limit else "**missed**") for name, value, limit in rows]
    table(["Target", "Measured", "At most", "Result"], marked)


def machine(repeats: int) -> None:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    paragraph(
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the "
        f"start; Python {platform.python_version()}, Node {tools.output_of([tools.node(), '--version'])}. "
        f"Runs to a median: {repeats} or more."
    )
