"""Run one trial in its own process, and each peer in its own virtual environment."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

BENCHMARKS = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Side:
    """A library: its runner is `<name>_run.py` and its environment the folder `<name>`."""

    name: str
    requirements: tuple[str, ...] = ()  # none: use the interpreter that is running
    variables: dict[str, str] = field(default_factory=dict)

    def interpreter(self, environments: Path) -> Path:
        """The side's Python, installed first if need be."""
        if not self.requirements:
            return Path(sys.executable)
        home = environments.resolve() / self.name
        script = BENCHMARKS.parent / "scripts/environment"
        if subprocess.run([script, home, *self.requirements], check=False).returncode:
            raise SystemExit(f"{self.name} could not be installed.")
        return home / "bin/python"

    def call(
        self, environments: Path, job: str, arguments: list[Any], variables: dict[str, str]
    ) -> str:
        """What the module `<name>_<job>` prints. Its other output is shown only if it fails."""
        command = [self.interpreter(environments), "-m", f"peers.{self.name}_{job}", *arguments]
        # The checkout is measured, whatever version may be installed.
        variables = os.environ | self.variables | variables | {"PYTHONPATH": str(BENCHMARKS.parent)}
        process = subprocess.run(
            command, cwd=BENCHMARKS, env=variables, capture_output=True, text=True, check=False
        )
        if process.returncode:
            raise SystemExit(f"{process.stderr}\n{self.name} failed on {arguments}.")
        return process.stdout

    def run(
        self, environments: Path, problem: str, seed: int, budget: float, **settings: Any
    ) -> dict[str, Any]:
        """One trial's result, as `Trial.save` wrote it."""
        options = [f"--seed={seed}", f"--budget={budget}", f"--settings={json.dumps(settings)}"]
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder) / "trial.json"
            self.call(environments, "run", [problem, output, *options], {})
            return json.loads(output.read_text())


OURS = Side("ours")
PEERS = {
    "jinns": Side("jinns", ("jinns==1.10.2", "scipy")),
    "deepxde": Side(
        "deepxde",
        (
            "deepxde==1.15.0",
            "tensorflow~=2.22.0",
            "tensorflow-probability[tf]~=0.25.0",
            "numpy<2.6",  # TensorFlow 2.22 cannot be imported under NumPy 2.6
            "flax",
            "torch==2.16.0",
        ),
        # SciPy's idle BLAS threads would otherwise spin on the cores that TensorFlow needs.
        {"DDE_BACKEND": "tensorflow", "OPENBLAS_NUM_THREADS": "1"},
    ),
}
