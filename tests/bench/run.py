"""Run benchmark suites. Prints Markdown on standard output, and progress on standard error.

A suite is a module in suites/ with a `run(bench: Bench) -> None`. The first line of its docstring is its heading.
"""

import argparse
import importlib
import pkgutil
import signal
import sys
from pathlib import Path

import suites
from harness import Bench, BenchError, report, tools
from harness.model import serve_model


def main() -> int:
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(names)}; all of them by default")
    parser.add_argument("--pbot", type=Path, default=tools.TARGET / "release/pbot", help="the program to measure")
    parser.add_argument("--repeats", type=int, default=3, help="the runs that a median is taken from")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(names):
        parser.error(f"there is no suite {min(unknown)!r}; choose from {', '.join(names)}")
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    if sys.platform != "linux":
        parser.error("the benchmarks read /proc, so they need Linux")

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that servers are stopped then too
    try:
        with serve_model() as model:
            bench = Bench(options.pbot.resolve(), model, options.repeats)
            report.machine(options.repeats)
            for name in options.suites or names:
                suite = importlib.import_module(f"suites.{name}")
                report.paragraph(f"### {(suite.__doc__ or name).splitlines()[0].rstrip('.')}")
                suite.run(bench)
    except BenchError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
