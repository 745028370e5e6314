"""A sample of what benchmarks/fuzzing.py tries by the thousand."""

import os
import platform

import pytest
from random_steps import compare

TARGETS = ["host", "avx2", "sse"] if platform.machine() in ("x86_64", "AMD64") else ["host"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("NETLET_TEST_SEEDS", 12))))
def test_a_random_step_agrees_with_pytorch(seed, monkeypatch):
    monkeypatch.setenv("NETLET_TARGET", TARGETS[seed % len(TARGETS)])
    compare(seed)


def test_a_sum_of_one_term_compiles():
    compare(1714)
