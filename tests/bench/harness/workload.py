"""The team workload, as pbot is given it. The peers have the same in work.py, work.mjs and rig/."""

from dataclasses import dataclass

INSTRUCTION = "Report findings and unresolved questions."
ROLE = "A reviewer on an evidence review team."


@dataclass(frozen=True)
class Discussion:
    members: int
    rounds: int
    mode: str
    delay_ms: int = 0

    @property
    def turns(self) -> int:
        return self.members * self.rounds

    @property
    def model(self) -> str:
        return f"m-{self.delay_ms}" if self.delay_ms else "m"

    def arguments(self) -> list[str]:
        members = [f"--member=member{index}={ROLE}" for index in range(self.members)]
        schedule = [f"--mode={self.mode}", f"--rounds={self.rounds}"]
        if self.mode == "parallel":
            schedule.append(f"--max-concurrent={self.members}")
        return [f"--model=local/{self.model}", "discuss", INSTRUCTION, *members, *schedule]
