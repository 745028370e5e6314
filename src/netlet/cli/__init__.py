"""The `netlet` command. Its modules import heavy libraries inside functions, so that `--help` is instant."""

import gc
import sys


def main() -> None:
    from netlet.cli.app import run

    # Importing PyTorch makes a million lasting objects, which the collector would walk again and again, and at exit.
    gc.set_threshold(200_000)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
