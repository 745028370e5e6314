"""Threads, interruption, the code cache and memory."""

import _thread
import copy
import gc
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from parity import Net, assert_same_state
from torch import nn

import netlet
from netlet.engine.runtime import jit
from netlet.training.trainer import Trainer


def trained(module, X, y, threads, passes=1):
    module = copy.deepcopy(module)
    optimizer = torch.optim.Adam(module.parameters())
    options = {"batch_size": 48, "engine": "native", "threads": threads, "seed": 1}
    trainer = Trainer(module, [X], [y], loss=nn.CrossEntropyLoss(), optimizer=optimizer, **options)
    return trainer.run(trainer.shuffled(np.arange(len(X)), passes)).tolist()


def test_any_number_of_threads_gives_the_same_bits():
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 9, 3), nn.BatchNorm2d(9), nn.ReLU(), nn.MaxPool2d(3, 2), nn.Flatten(), nn.Dropout()
    job = nn.Sequential(*layers, nn.Linear(441, 90), nn.Linear(90, 4)), torch.randn(96, 3, 17, 17), torch.arange(96) % 4
    state = torch.get_rng_state()
    with ThreadPoolExecutor(3) as pool:
        one, two, five = pool.map(lambda threads: trained(*job, threads, passes=40), (1, 2, 5))
    assert one == two == five and one[-1] < one[0] / 2
    assert torch.equal(state, torch.get_rng_state())


def test_ctrl_c_leaves_a_whole_number_of_steps():
    torch.manual_seed(0)
    module, X = nn.Sequential(nn.Linear(200, 200), nn.Tanh(), nn.Linear(200, 200)), torch.randn(64, 200)
    reference = copy.deepcopy(module)
    optimizer, reference_optimizer = (torch.optim.Adam(net.parameters()) for net in (module, reference))
    options = {"loss": nn.MSELoss(), "batch_size": 64, "engine": "native"}
    netlet.fit(module, X, X, optimizer=optimizer, **options)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts its background jobs with it ignored
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        netlet.fit(module, X, X, optimizer=optimizer, epochs=10**6, **options)
    steps = int(optimizer.state[module[0].weight]["step"])
    netlet.fit(reference, X, X, optimizer=reference_optimizer, epochs=steps, **options)
    assert_same_state(module, optimizer, reference, reference_optimizer, tolerance=1e-7)


@pytest.fixture
def compilations(monkeypatch, tmp_path):
    """Runs one small job as a new process would, and counts what it has to compile."""
    monkeypatch.setenv("NETLET_CACHE", str(tmp_path / "cache"))
    module, X, assemble, calls = nn.Linear(3, 2), torch.randn(5, 3), jit.assemble, []
    netlet.predict(module, X, engine="native")
    monkeypatch.setattr(jit, "assemble", lambda *arguments: calls.append(None) or assemble(*arguments))

    def count():
        calls.clear()
        monkeypatch.setattr(jit, "_loaded", type(jit._loaded)())
        torch.testing.assert_close(netlet.predict(module, X, engine="native"), module(X))
        return len(calls)

    count()
    return count


@pytest.mark.parametrize("damage", [lambda x: b"", lambda x: x[:-9], lambda x: x[:500] + b"\xff" * 9 + x[509:]])
def test_a_damaged_cache_is_mended(compilations, tmp_path, damage):
    assert compilations() == 0
    for entry in (tmp_path / "cache" / "code").iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    assert [compilations(), compilations()] == [1, 0]


def test_another_version_or_processor_does_not_use_the_cache(compilations, monkeypatch):
    monkeypatch.setattr(jit, "_engine_version", lambda: "newer")
    assert compilations() == 1
    older = type(jit.current_target())(**vars(jit.current_target()) | {"cpu": "generic"})
    monkeypatch.setattr(jit, "current_target", lambda: older)
    assert compilations() == 1


def test_a_cache_that_cannot_be_written_only_costs_time(compilations, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NETLET_CACHE", str(tmp_path / "file"))
    assert [compilations(), compilations()] == [1, 1]


def test_cached_code_takes_each_module_s_own_numbers():
    for gain, table in [(2.0, torch.ones(3)), (5.0, torch.arange(3.0))]:
        module = Net(lambda net, x, gain=gain, table=table: x * gain + table)
        assert torch.equal(netlet.predict(module, torch.ones(1, 3), engine="native")[0], gain + table)


def test_a_fit_holds_on_to_nothing():
    module, X = nn.Linear(3, 3), torch.randn(5, 3)
    netlet.fit(module, X, X, loss=nn.MSELoss(), optimizer=torch.optim.Adam(module.parameters()), engine="native")
    references = [weakref.ref(thing) for thing in (module, module.weight, X)]
    del module, X
    gc.collect()
    assert [reference() for reference in references] == [None] * 3
