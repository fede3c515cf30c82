"""Programs and packages that a suite needs, installed under target/ on first use."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

from .measure import Command, check

BENCH = Path(__file__).resolve().parents[1]
ROOT = BENCH.parents[1]
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")


def output_of(command: Command, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True)
    check(done.returncode == 0, f"{' '.join(map(str, command))} exited {done.returncode}")
    return done.stdout.strip()


@cache
def node() -> Path:
    """Node 24 or newer."""
    return Path(output_of([ROOT / "scripts/node24.sh"])) / "node"


@cache
def python_with(name: str, requirements: Path) -> Path:
    return Path(output_of([ROOT / "scripts/venv.sh", name, requirements])) / "python"


@cache
def node_project(name: str, source: Path) -> Path:
    """A copy of a folder, with the dependencies of its package.json installed."""
    project = TARGET / "tools" / name
    shutil.copytree(source, project, dirs_exist_ok=True)
    env = {**os.environ, "PATH": f"{node().parent}{os.pathsep}{os.environ['PATH']}"}
    output_of(["npm", "install", "--prefix", project, "--ignore-scripts", "--no-audit", "--no-fund"], env)
    return project


@cache
def rust_program(name: str, source: Path) -> Path:
    """The release build of a Cargo project whose package is called `name`."""
    folder = TARGET / "tools" / name
    manifest = source / "Cargo.toml"
    output_of(["cargo", "build", "--release", "--locked", "--manifest-path", manifest, "--target-dir", folder])
    return folder / "release" / name
