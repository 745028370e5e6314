"""The `netlet` command. Its modules import heavy libraries inside functions, so that `--help` is instant."""

import gc
import signal
import sys

STOPPED = "Stopped. No file was left half written."


def main() -> None:
    received: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        """Unwind as for Ctrl-C, which removes scratch files."""
        received.append(number)
        raise KeyboardInterrupt

    stops = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    stops = [number for number in stops if signal.getsignal(number) != signal.SIG_IGN]  # as under nohup
    try:
        for number in stops:
            signal.signal(number, interrupt)
        # Importing PyTorch makes a million lasting objects, which the collector would walk again and again.
        gc.set_threshold(200_000)
        from netlet.cli.app import run

        status = run(sys.argv[1:])
    except BaseException:  # a library that is interrupted while it loads may raise an error of its own
        if not received:
            raise
        print(STOPPED, file=sys.stderr)
        status = 1
    for number in stops:
        signal.signal(number, signal.SIG_DFL)
    gc.freeze()  # or it would walk them once more at exit
    sys.exit(128 + received[0] if received and status else status)
