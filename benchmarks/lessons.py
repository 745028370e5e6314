"""Run every lesson as its own process, and print its figures and CPU time.

python benchmarks/lessons.py ENGINE happiness=DIR titanic=DIR bikes=DIR sentiment=DIR fashion=DIR ...

A lesson with no folder downloads its data, or makes it.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from netlet.lessons import NAMES


def main(engine: str, *pairs: str) -> None:
    folders = dict(pair.split("=", 1) for pair in pairs)
    program = Path(sys.executable).with_name("netlet")
    for name in NAMES:
        before = os.times()
        with TemporaryDirectory() as out:
            data = ["--data", folders[name]] if name in folders else []
            command = [program, "lesson", name, "--engine", engine, "--out", out, "--json", *data]
            result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        after = os.times()
        seconds = after.children_user + after.children_system - before.children_user - before.children_system
        figures = ", ".join(f"{key} {value:.6g}" for key, value in result["metrics"].items())
        print(f"{name}: {seconds:.1f} s of CPU, engine {result['engine']}; {figures}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
