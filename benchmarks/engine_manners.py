"""How the engine behaves: on Ctrl-C, on busy cores and over many fits. Linux only.

python benchmarks/engine_manners.py
"""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import torch
from networks import STANDARD, dense
from step_contenders import torch_parts

import netlet


def seconds_to_fit(network, epochs, engine="native", threads=2):
    module, loss, optimizer, X, y = torch_parts(network)
    torch.set_num_threads(threads)
    began = time.perf_counter()
    netlet.fit(module, X, y, loss=loss, optimizer=optimizer, epochs=epochs, batch_size=network.batch, engine=engine)
    return time.perf_counter() - began


def interruption():
    waits = []
    for delay in (0.1, 0.3, 1.0, 1.5):  # the first ones fall in the compilation
        threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
        due = time.perf_counter() + delay
        try:
            seconds_to_fit(STANDARD["conv"], 10**6)
        except KeyboardInterrupt:
            waits.append(time.perf_counter() - due)
    print(f"Ctrl-C is heard within {max(waits):.3f} s")


def busy_cores():
    for threads in (1, 2):
        seconds_to_fit(STANDARD["tab256"], 1, threads=threads)
    for count in (0, 1, 2):
        others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
        try:
            times = [f"{seconds_to_fit(STANDARD['tab256'], 20, threads=threads):.2f}" for threads in (1, 2)]
        finally:
            for other in others:
                other.kill()
        print(f"Beside {count} busy processes, seconds on one and two threads:", *times)


def memory():
    for number in range(3001):
        seconds_to_fit(dense([3 + number % 100, 4, 2], "tanh", "classes", "adam", 8, 8), 2)
        if number % 1000 == 0:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            print(f"After {number + 1} fits of 100 different networks: {pages * 4096 / 1e6:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["NETLET_CACHE"]:
        seconds_to_fit(STANDARD["bike"], 1)  # PyTorch's own imports
        for measure in (interruption, busy_cores, memory):
            measure()
