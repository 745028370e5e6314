"""Set up a virtual environment in .venv, then run the demo or every check: python run.py demo|test"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TORCH = "torch==" + os.environ.get("NETLET_TORCH", "2.13.0")
JOBS = {
    "demo": [["-m", "pip", "install", "--quiet", TORCH, "-e", ".[pretrained]"], ["-m", "netlet", "demo"]],
    "test": [
        ["-m", "pip", "install", "--quiet", TORCH, "-e", ".[test]"],
        ["-m", "ruff", "check"],
        ["-m", "ruff", "format", "--check"],
        ["-m", "mypy"],
        ["-c", "from importlinter.cli import lint_imports_command as check; check()"],
        ["-m", "pytest", "--quiet", "--numprocesses", "auto", "--maxprocesses", "4"],
    ],
}


def main() -> int:
    if len(sys.argv) != 2 or sys.argv[1] not in JOBS:
        print(__doc__, file=sys.stderr)
        return 2
    if not PYTHON.exists():
        venv.create(ROOT / ".venv", with_pip=True)
    for arguments in JOBS[sys.argv[1]]:
        if status := subprocess.run([PYTHON, *arguments], cwd=ROOT, check=False).returncode:
            return status
    return 0


if __name__ == "__main__":
    sys.exit(main())
