"""Follows docs/first-task.md, so that the page shows what a reader will see."""

import re
import subprocess
from pathlib import Path

NEXT = "-- the next command --"


def without_ids(text):
    return re.sub(r"\b[0-9a-f]{8}(-[0-9a-f-]{27})?\b", "ID", text)


def test_each_command_of_the_first_task_prints_what_the_page_shows(world):
    page = (world.root / "docs/first-task.md").read_text().replace("/path/to/pbot", str(world.root))
    console = "".join(re.findall(r"```console\n(.*?)```", page, re.DOTALL))
    steps = [step.splitlines() for step in re.split(r"^\$ ", console, flags=re.MULTILINE)[1:]]
    script = f"\necho '{NEXT}'\n".join(command for command, *_ in steps)
    world.env["PATH"] = f"{Path(world.program).parent}:{world.env['PATH']}"
    command = ["sh", "-c", f"exec </dev/null 2>&1\n{script}"]
    ran = subprocess.run(command, cwd=world.workspace, env=world.env, capture_output=True, text=True, timeout=300)
    # Agents work side by side, so the order of their lines is not compared.
    for (command, *shown), printed in zip(steps, ran.stdout.split(NEXT), strict=True):
        missing = [line for line in shown if without_ids(line.removesuffix("…")) not in without_ids(printed)]
        assert not missing, f"$ {command}{printed}"
