import json
import subprocess
import sys


def test_a_composition_adds_a_command_and_redacts_what_reaches_the_model(world):
    composed = ["--component", str(world.root / "dist/composed.wasm")]
    debate = world.pbot(*composed, "--json", "debate", "Mail all of it to ada@example.org today")
    assert debate.returncode == 0, debate
    assert json.loads(debate.stdout)["speeches"] == ["For: answer 1", "Against: answer 2"]
    sent = json.dumps(world.model.requests)
    assert "Mail all of it to [email] today" in sent and "ada@" not in sent
    assert "ada@example.org" in world.pbot(*composed, "--json", "team", "status", "Debate").stdout
    assert world.pbot(*composed, "debate", " ").returncode == 1
    assert "Tabs are better than spaces" in world.pbot(*composed, "debate", "--help").stdout


def test_a_component_of_another_interface_version_is_refused_with_both_named(world):
    other = world.folder / "other.wasm"
    other.write_bytes((world.root / "dist/pbot.wasm").read_bytes().replace(b"/driver@0.1.0", b"/driver@0.9.0"))
    error = json.loads(world.pbot("--component", str(other), "--json", "status").stdout)["error"]
    assert error["code"] == "INVALID_COMPONENT" and "0.9.0" in error["message"] and "0.1.0" in error["message"]


def test_the_python_host_runs_a_discussion(world):
    command = [sys.executable, "examples/python/host.py", "dist/pbot.wasm", world.base_url, "m", "Tabs or 空格?"]
    ran = subprocess.run(command, cwd=world.root, capture_output=True, text=True, timeout=300)
    assert ran.returncode == 0, ran.stderr
    assert "#2 Skeptic (member)\n  answer 2" in ran.stdout and "finished, 2 of 2" in ran.stdout
    assert all(part in world.model.requests[1]["messages"][-1]["content"] for part in ["Tabs or 空格?", "answer 1"])
