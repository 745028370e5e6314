"""Runs a program twice from the same start, with its steps compiled and plain, and compares all that is left."""

import torch
from parity import assert_close
from torch import nn
from torch.utils._pytree import tree_flatten

import netlet


def _contents(thing):
    if isinstance(thing, nn.Module):
        flags = [x.training for x in thing.modules()], [x.requires_grad for x in thing.parameters()]
        return dict(thing.state_dict()), [x.grad for x in thing.parameters()], flags
    if isinstance(thing, torch.optim.Optimizer):
        saved = thing.state_dict()
        return {n: dict(sorted(x.items())) for n, x in sorted(saved["state"].items()) if x}, saved["param_groups"]
    return (thing, thing.grad) if isinstance(thing, torch.Tensor) and thing.is_leaf else thing


def _snapshot(things):
    leaves, shape = tree_flatten([_contents(x) for x in tree_flatten(things)[0]])
    return [x.detach().clone() if isinstance(x, torch.Tensor) else x for x in leaves], shape


def _plain_snapshot(things):
    """Whether a result has a graph is no part of the comparison."""
    leaves, shape = tree_flatten(things)
    leaves = [x.detach() if isinstance(x, torch.Tensor) and x.grad_fn else x for x in leaves]
    return _snapshot(leaves), shape


def run_twins(program, tolerance=1e-4, seed=0, **options):
    """`program(compile)` yields what is to be compared, as it goes. Returns the functions that it has compiled."""
    compiled, runs = [], []

    def compile(function):
        compiled.append(netlet.compile(function, **{"engine": "native"} | options))
        return compiled[-1]

    for decorator in (lambda function: function, compile):
        torch.manual_seed(seed)
        runs.append([_plain_snapshot(things) for things in program(decorator)])
    assert runs[0]
    for number, (((expected, inner), outer), ((found, own_inner), own_outer)) in enumerate(zip(*runs, strict=True)):
        assert (own_inner, own_outer) == (inner, outer), f"at yield {number}"
        for place, (first, second) in enumerate(zip(found, expected, strict=True)):
            assert type(first) is type(second), f"at yield {number}, item {place}"
            if isinstance(second, torch.Tensor | float):
                assert_close(first, second, tolerance, f"at yield {number}, item {place}")
            else:
                assert first == second, f"at yield {number}, item {place}"
    return compiled
