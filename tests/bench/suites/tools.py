"""Tool loops.

`pbot ask` reads a different file at each step. Every request holds the whole conversation, so later steps send more.
"""

from dataclasses import dataclass
from functools import partial
from statistics import linear_regression

from harness import Bench, Cost, check, report

LINE = "The evidence supports the claim within the stated limits.\n"
CALLS = 10_000


@dataclass(frozen=True)
class Loop:
    steps: int
    lines: int

    def __str__(self) -> str:
        return f"{self.steps:,} steps, files of {self.lines * len(LINE):,} bytes"


SHORT = Loop(200, 2)
# As many bytes a request as LONG, in a tenth of the steps.
HEAVY = Loop(200, 52)
LONG = Loop(2000, 2)
LOOPS = [SHORT, HEAVY, Loop(200, 140), Loop(600, 2), LONG]


def run_loop(bench: Bench, loop: Loop) -> Cost:
    with bench.workspace(f"[limits]\nmax_steps = {CALLS}\n") as workspace:
        (workspace.root / "files").mkdir()
        for step in range(loop.steps):
            # The model server refuses to go on unless the last line comes back.
            (workspace.root / f"files/{step}.txt").write_text(f"{LINE * loop.lines}End of file {step}.\n")
        cost, result = workspace.pbot(f"--model=local/read-{loop.steps}", f"--max-calls={CALLS}", "ask", "Read all.")
    check(cost.requests == loop.steps + 1, f"{loop}: pbot made {cost.requests} requests")
    check(result["answer"].startswith("Answer c"), f"{loop}: pbot answered {result}")
    return cost


def run(bench: Bench) -> None:
    costs = bench.medians({loop: partial(run_loop, bench, loop) for loop in LOOPS})
    cpu = {loop: cost.cpu_ms / loop.steps for loop, cost in costs.items()}
    kib = {loop: cost.request_bytes / cost.requests / 1024 for loop, cost in costs.items()}

    # Fitted to the short loops alone, so that any cost of sheer length shows as the long ones lying above the line.
    short = [loop for loop in LOOPS if loop.steps == SHORT.steps]
    per_kib, fixed = linear_regression([kib[loop] for loop in short], [cpu[loop] for loop in short])
    predicted = {loop: fixed + per_kib * kib[loop] for loop in LOOPS}
    report.table(
        ["Loop", "KiB a request", "CPU a step, ms", "Predicted, ms", "Wall a step, ms", "Memory, MiB", "Disk, MiB"],
        [
            [
                str(loop),
                kib[loop],
                cpu[loop],
                predicted[loop],
                cost.wall_ms / loop.steps,
                cost.memory_mib,
                cost.disk_mib,
            ]
            for loop, cost in costs.items()
        ],
    )
    report.paragraph(
        f"Predicted is the line through the {SHORT.steps}-step loops: {report.figure(fixed)} ms a step, "
        f"plus {report.figure(per_kib * 1000)} µs for each KiB sent."
    )
    report.targets(
        (f"{SHORT}: CPU a step, ms", cpu[SHORT], 1.5),
        (f"{LONG}: CPU over what its bytes predict", cpu[LONG] / predicted[LONG], 1.25),
    )
