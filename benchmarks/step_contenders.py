"""Each contender turns a network into `train(epochs)`. The peers are given their best settings."""

from functools import partial

import numpy as np

THREADS = 2


def torch_parts(network, **options):
    import torch
    from torch import nn

    class Residual(nn.Linear):
        def forward(self, x):
            return x + super().forward(x).relu()

    torch.set_num_threads(THREADS)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    kinds = {"linear": nn.Linear, "embedding": nn.Embedding, "flatten": nn.Flatten, "layer norm": nn.LayerNorm}
    kinds |= {
        "relu": nn.ReLU,
        "tanh": nn.Tanh,
        "sigmoid": nn.Sigmoid,
        "mish": nn.Mish,
        "silu": nn.SiLU,
        "gelu": nn.GELU,
    }
    kinds |= {"pool": lambda: nn.MaxPool2d(2), "residual": lambda width: Residual(width, width)}
    kinds["convolution"] = lambda channels, filters, taps: nn.Conv2d(channels, filters, taps, padding=taps // 2)
    module, flat = nn.Sequential(), len(network.shape) == 1
    for kind, *sizes in network.layers:
        flat |= kind == "flatten"
        module.append((kinds.get(kind) or (nn.BatchNorm1d if flat else nn.BatchNorm2d))(*sizes))
    if options.pop("channels_last", False):
        module.to(memory_format=torch.channels_last)
    if network.optimizer == "adam":
        optimizer = torch.optim.Adam(module.parameters(), 1e-3, **options)
    else:
        optimizer = torch.optim.SGD(module.parameters(), 0.01, 0.5 * (network.optimizer == "momentum"), **options)
    loss = nn.CrossEntropyLoss() if network.loss == "classes" else nn.MSELoss()
    return module, loss, optimizer, *map(torch.from_numpy, network.data())


def with_netlet(network, precision="float32"):
    import netlet

    module, loss, optimizer, X, y = torch_parts(network)
    options = {"loss": loss, "optimizer": optimizer, "batch_size": network.batch, "engine": "native"}
    return lambda epochs: netlet.fit(module, X, y, epochs=epochs, precision=precision, **options)


def eager_step(module, loss, optimizer):
    def step(inputs, targets):
        optimizer.zero_grad()
        loss(module(inputs), targets).backward()
        optimizer.step()

    return step


def looping(step, network, X, y, batches=None):
    import torch

    def sliced():
        order = torch.randperm(len(X))
        return zip(X[order].split(network.batch), y[order].split(network.batch), strict=True)

    def train(epochs):
        for _ in range(epochs):
            for batch in [(X, y)] if network.batch == len(X) else batches or sliced():
                step(*batch)

    return train


def with_plain_torch(network):
    from torch.utils.data import DataLoader, TensorDataset

    *parts, X, y = torch_parts(network)
    return looping(eager_step(*parts), network, X, y, DataLoader(TensorDataset(X, y), network.batch, shuffle=True))


def with_tuned_torch(network):
    *parts, X, y = torch_parts(network, fused=True, channels_last=True)
    return looping(eager_step(*parts), network, X, y)


def with_torch_in_bfloat16(network):
    """The tuned loop under autocast, which also keeps the weights in float32."""
    import torch

    module, loss, optimizer, X, y = torch_parts(network, fused=True, channels_last=True)
    return looping(
        eager_step(
            torch.autocast("cpu", torch.bfloat16)(module.forward), lambda out, y: loss(out.float(), y), optimizer
        ),
        network,
        X,
        y,
    )


def with_torch_compile(network):
    """Forward, backward and update as one graph, with the C++ wrapper."""
    import torch
    from torch.fx.experimental.proxy_tensor import make_fx

    module, loss, _, X, y = torch_parts(network, channels_last=True)
    names = [name for name, _ in module.named_parameters()]
    buffers = dict(module.named_buffers())
    weights = [weight.detach() for weight in module.parameters()]
    means, squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))

    def whole_step(weights, means, squares, buffers, inputs, targets):
        leaves = [weight.detach().requires_grad_() for weight in weights]
        outputs = torch.func.functional_call(module, dict(zip(names, leaves, strict=True)) | buffers, inputs)
        gradients = torch.autograd.grad(loss(outputs, targets), leaves)
        for weight, mean, square, gradient in zip(weights, means, squares, gradients, strict=True):
            if network.optimizer == "adam":
                weight -= 1e-3 * mean.lerp_(gradient, 0.1) / (square.lerp_(gradient * gradient, 0.001).sqrt() + 1e-8)
            else:
                weight -= 0.01 * (mean.mul_(0.5).add_(gradient) if network.optimizer == "momentum" else gradient)

    state = weights, means, squares, buffers
    graph = make_fx(whole_step)(*state, X[: network.batch], y[: network.batch])
    compiled = torch.compile(graph, dynamic=False, options={"cpp_wrapper": True})
    return looping(lambda *batch: compiled(*state, *batch), network, X, y)


def jax_layer(kind, weights, x):
    import jax

    if kind == "convolution":
        return (
            jax.lax.conv_general_dilated(x, weights[0], (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC"))
            + weights[1]
        )
    if kind == "pool":
        rows, half, channels = len(x), x.shape[1] // 2, x.shape[3]
        return x[:, : half * 2, : half * 2].reshape(rows, half, 2, half, 2, channels).max((2, 4))
    if kind.endswith("norm"):
        return jax.nn.standardize(x, -1 if kind == "layer norm" else tuple(range(x.ndim - 1))) * weights[0] + weights[1]
    others = {
        "linear": lambda x: x @ weights[0] + weights[1],
        "residual": lambda x: x + jax.nn.relu(x @ weights[0] + weights[1]),
        "embedding": lambda x: weights[0][x],
        "flatten": lambda x: x.reshape(len(x), -1),
    }
    return (others.get(kind) or getattr(jax.nn, kind))(x)


def with_jax(network):
    """Many steps in one compiled scan."""
    import jax
    import optax

    generator = np.random.default_rng(0)

    def start(kind, *sizes):
        if kind.endswith("norm"):
            return np.ones(sizes, np.float32), np.zeros(sizes, np.float32)
        shape = {"convolution": sizes[2:] * 2 + sizes[:2], "residual": sizes * 2}.get(kind, sizes)
        if not shape:
            return ()
        weight = generator.standard_normal(shape) / np.sqrt(3 * np.prod(shape[:-1]))
        return weight.astype(np.float32), np.zeros(shape[-1], np.float32)

    def loss(weights, x, targets):
        for (kind, *_), own in zip(network.layers, weights, strict=True):
            x = jax_layer(kind, own, x)
        if network.loss == "classes":
            return optax.softmax_cross_entropy_with_integer_labels(x, targets).mean()
        return ((x - targets) ** 2).mean()

    optimizer = {"adam": optax.adam(1e-3), "momentum": optax.sgd(0.01, 0.5), "sgd": optax.sgd(0.01)}[network.optimizer]
    X, y = network.data()
    X, y = jax.numpy.asarray(np.moveaxis(X, 1, -1)), jax.numpy.asarray(y)
    whole = network.batch == network.rows

    @jax.jit
    def scan(state, X, y, batches):
        def step(state, rows):
            gradients = jax.grad(loss)(state[0], *((X, y) if whole else (X[rows], y[rows])))
            changes, moments = optimizer.update(gradients, state[1])
            return (optax.apply_updates(state[0], changes), moments), None

        return jax.lax.scan(step, state, batches)[0]

    weights = [start(*layer) for layer in network.layers]
    state = weights, optimizer.init(weights)

    def train(epochs):
        nonlocal state
        if whole:
            state = scan(state, X, y, np.zeros(epochs))
        for _ in range(0 if whole else epochs):
            state = scan(state, X, y, generator.permutation(network.rows).reshape(-1, network.batch))
        jax.block_until_ready(state)

    return train


CONTENDERS = {
    "netlet": with_netlet,
    "plain": with_plain_torch,
    "tuned": with_tuned_torch,
    "compile": with_torch_compile,
    "jax": with_jax,
}
IN_BFLOAT16 = {"netlet-bfloat16": partial(with_netlet, precision="bfloat16"), "tuned-bfloat16": with_torch_in_bfloat16}
