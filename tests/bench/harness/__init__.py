"""What a suite needs: fresh workspaces, the model server, measurements and Markdown."""

from .bench import Bench, Workspace
from .measure import BenchError, Cost, check, median_cost

__all__ = ["Bench", "BenchError", "Cost", "Workspace", "check", "median_cost"]
