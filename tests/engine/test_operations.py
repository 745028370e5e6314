"""Each covered operation, against PyTorch. Related ones share a module, since compiling is what takes the time."""

import math

import pytest
import torch
from parity import Net, assert_close, check, check_layer
from torch import distributions, nn
from torch.nn import functional
from torch.nn.utils import parametrizations

import netlet


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


class Stacked(nn.Module):
    """Applies each part to the same input, and joins the results."""

    def __init__(self, *parts):
        super().__init__()
        self.parts = list(parts)
        self.registered = nn.ModuleList(part for part in parts if isinstance(part, nn.Module))

    def forward(self, x):
        return torch.cat([part(x).reshape(len(x), -1) for part in self.parts], 1)


def through_a_view(x):
    y = x.clone()
    y[:, 1:4] *= 2
    y[:, ::2].add_(x[:, :1])
    y[:, 0] = 3
    y.t()[2].neg_()
    y[y > 2.5] = 1.0
    return y


def adds_to_a_literal(x):
    total = torch.tensor(0.0)
    total += x.square().mean()
    return x * total


def adds_to_every_third(x):
    y = x.clone()
    y[:, ::3] += x[:, ::3].sin()
    return y


GROUPS = {
    "activations": [
        *(nn.ReLU(), nn.Sigmoid(), nn.Tanh(), nn.Mish(), nn.SiLU(), nn.GELU(), nn.GELU("tanh"), nn.PReLU()),
        *(nn.PReLU(7), nn.LeakyReLU(0.2), nn.ELU(0.7), nn.SELU(), nn.CELU(), nn.Softplus(2, 3), nn.Softsign()),
        *(nn.ReLU6(), nn.Hardswish(), nn.Hardsigmoid(), nn.LogSigmoid(), nn.Threshold(0.1, 2)),
    ],
    "softmax": [
        nn.Softmax(1),
        nn.Softmax(0),
        nn.LogSoftmax(1),
        lambda x: x.logsumexp(1),
        lambda x: x[:, :2].softmax(1),
    ],
    "arithmetic": [
        *(torch.sin, torch.cos, torch.erf, torch.expm1, torch.abs, torch.sinh, torch.square, lambda x: 1 - x / 3),
        *(lambda x: (x * x + 1).log(), lambda x: x.abs().log1p(), lambda x: (x * x + 1).rsqrt(), lambda x: x**3),
        *(lambda x: (x * x + 1) ** x.tanh(), lambda x: 2**x, lambda x: 2 / (x * x + 1), lambda x: x.floor() * x),
        *(lambda x: x.clamp(-0.5, 0.7), lambda x: torch.maximum(x, x[:, :1]), lambda x: torch.where(x > 0, x, x * x)),
        *(lambda x: x.lerp(x * x, 0.3), lambda x: x.masked_fill(x < 0, 2), lambda x: x.nan_to_num() * x.sign()),
        lambda x: x * ((x * 5).long() % 3 + (x * 5).long() // 2),
    ],
    "reductions": [
        *(lambda x: x.sum(1), lambda x: x - x.mean(0), lambda x: x * x.mean(), lambda x: x.amax(1), lambda x: x.var(1)),
        *(lambda x: x.std(1, correction=0), lambda x: x.min(1).values, lambda x: x / x.max(), lambda x: x.norm(dim=1)),
        *(lambda x: x.cumsum(1), functional.normalize, lambda x: x * x.argmax(1, keepdim=True)),
        lambda x: x * (x > 1).any(1, keepdim=True),
    ],
    "views": [
        *(lambda x: x[:, 1::2], lambda x: x[:, -2], lambda x: x.flip(1), lambda x: x.t().reshape(len(x), -1)),
        *(lambda x: torch.stack(x[:, :6].chunk(3, 1), 2), lambda x: x.repeat(1, 2), lambda x: x.roll(2, 1)),
        *(lambda x: functional.pad(x, (2, -1), value=3), lambda x: x[:, [4, 0, 4, -1]], lambda x: x.detach() * x),
        *(lambda x: x.gather(1, (x > 0).long()[:, :3]), lambda x: x.index_select(1, torch.tensor([2, 2, 0]))),
        *(lambda x: functional.glu(x[:, 1:]), through_a_view, lambda x: x.flip(0) * torch.arange(7)),
    ],
    "angles": [lambda x: (x / 4).tan(), torch.atan, lambda x: (x / 9).asin() + (x / 9).acos() * (x / 9).atanh()],
    "in place": [adds_to_every_third, adds_to_a_literal],
    "corners": [lambda x: x * x.diagonal(), lambda x: torch.cat([x, x[:, :0]], 1) + x[:, :0].sum(1, keepdim=True)],
    "substitutes": [
        *(parametrizations.weight_norm(nn.Linear(7, 3)), parametrizations.spectral_norm(nn.Linear(7, 3))),
        *(lambda x: x * functional.one_hot(x.argmax(1), 7), lambda x: torch.cdist(x, x[:3])),
        Net(lambda net, x: net.layer(x, x.tanh()), layer=nn.Bilinear(7, 7, 2)),
        lambda x: functional.gaussian_nll_loss(x, x.flip(1), x.sigmoid(), full=True, eps=0.4, reduction="none"),
        lambda x: distributions.Normal(x, x.sigmoid() + 1).log_prob(x.flip(1)),
    ],
    "products": [
        *(lambda x: x @ x.t() @ x / 50, lambda x: (x[:, :, None] @ x[:, None, :]).tril(), lambda x: x @ x[0]),
        lambda x: torch.einsum("bij,bkj->bik", x[:, :6].reshape(-1, 2, 3), x[:, 1:].reshape(-1, 2, 3)),
    ],
    "norms": [nn.BatchNorm1d(7), nn.BatchNorm1d(7, affine=False).eval(), nn.LayerNorm(7), nn.RMSNorm(7)],
}


@pytest.mark.parametrize("name", GROUPS)
def test_operations_on_rows(name):
    check_layer(Stacked(*GROUPS[name]), 19, 7)


PICTURE_LAYERS = {
    "convolution": lambda: [nn.Conv2d(4, 5, 3, padding=1), nn.Conv2d(4, 3, (2, 5), bias=False), nn.Conv2d(4, 2, 1)],
    "strides": lambda: [
        nn.Conv2d(4, 3, 3, 2, 1),
        nn.Conv2d(4, 2, (2, 1), (3, 2)),
        nn.Conv2d(4, 2, 3, 2, 3, dilation=2),
    ],
    "groups": lambda: [
        nn.Conv2d(4, 6, 3, groups=2),
        nn.Conv2d(4, 4, 3, groups=4),
        nn.ConvTranspose2d(4, 2, 3, 2, 1, 1),
    ],
    "max pooling": lambda: [
        *(nn.MaxPool2d(2), nn.MaxPool2d(3, 2, 1), nn.MaxPool2d(2, ceil_mode=True), nn.MaxPool2d((3, 2))),
        nn.AdaptiveMaxPool2d(1),
    ],
    "average pooling": lambda: [
        *(nn.AvgPool2d(2), nn.AvgPool2d(3, 2, 1), nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False)),
        *(nn.AdaptiveAvgPool2d(1), nn.AdaptiveAvgPool2d((3, 2))),
    ],
    "norms": lambda: [nn.BatchNorm2d(4), nn.GroupNorm(2, 4), nn.LayerNorm([9, 8]), nn.PReLU(4)],
    "resizing": lambda: [
        *(nn.Upsample(scale_factor=(2, 3)), nn.Upsample((11, 5)), nn.Upsample(scale_factor=2, mode="bilinear")),
        *(nn.ReplicationPad2d((1, 2, 0, 1)), nn.ReflectionPad2d(1), nn.AdaptiveAvgPool2d((4, 3))),
    ],
}


@pytest.mark.parametrize(("name", "rows"), [(name, 3 + 14 * (n % 2)) for n, name in enumerate(PICTURE_LAYERS)])
def test_operations_on_pictures(name, rows):
    check_layer(Stacked(*PICTURE_LAYERS[name]()), rows, 4, 9, 8)


def test_operations_on_sequences():
    layers = nn.Conv1d(3, 4, 3, 2, 1), nn.MaxPool1d(2), nn.AvgPool1d(3, 1), nn.BatchNorm1d(3), nn.Linear(10, 5)
    check_layer(Stacked(*layers), 17, 3, 10)


def test_attention_and_recurrence():
    check_layer(nn.TransformerEncoderLayer(8, 2, 12, dropout=0, batch_first=True), 5, 3, 8)
    check_layer(Net(lambda net, x: net.cell(x)[0], cell=nn.LSTM(3, 4, batch_first=True)), 5, 2, 3)


def test_losses():
    weights = torch.rand(5) + 0.5

    def loss(output, labels, shares):
        return (
            functional.cross_entropy(output, labels, weights, label_smoothing=0.1, ignore_index=2)
            + functional.cross_entropy(output, shares)
            + functional.nll_loss(output.log_softmax(1), labels, reduction="none").square().mean()
            + functional.binary_cross_entropy(output.sigmoid(), shares, weights)
            + functional.binary_cross_entropy_with_logits(output, shares, pos_weight=weights)
            + functional.l1_loss(output, shares)
            + functional.huber_loss(output, shares, delta=0.3)
            + functional.smooth_l1_loss(output, shares, reduction="sum") / 50
            + functional.kl_div(output.log_softmax(1), shares, reduction="batchmean")
        )

    check(nn.Linear(4, 5), torch.randn(21, 4), (torch.randint(5, (21,)), torch.rand(21, 5)), loss)


def test_many_classes():
    check(nn.Linear(4, 70), torch.randn(21, 4), torch.randint(70, (21,)), nn.CrossEntropyLoss())


def test_shared_frozen_and_unused_weights_with_several_inputs():
    def forward(net, numbers, pixels, flags):
        hidden = net.frozen(numbers.float()) + pixels / 255 * flags
        return net.shared(net.shared(hidden).relu() + hidden) @ net.shared.weight

    frozen = nn.Linear(3, 6).requires_grad_(False)
    module = Net(forward, frozen=frozen, shared=nn.Linear(6, 6), unused=nn.Linear(2, 2))
    X = torch.randn(23, 3, dtype=torch.float64), torch.randint(256, (23, 6), dtype=torch.uint8), torch.rand(23, 6) > 0.5
    check(module, X, torch.randn(23, 6), optimizer=torch.optim.AdamW, batch_size=11)


def test_gradients_with_respect_to_the_data():
    def slope(net, x):
        return torch.autograd.grad(net.layer(x).tanh().sum(), x, create_graph=True)[0]

    check(Net(slope, layer=nn.Linear(3, 4)), torch.randn(6, 3, requires_grad=True), torch.randn(6, 3))


def test_updates_never_see_each_other():
    def forward(net, x):
        net.previous.copy_(net.current)
        net.current.copy_(net.first.detach().t())
        return x @ net.previous.clone() + (net.first * net.second.t()).sum()

    module = Net(forward, first=torch.randn(5, 5) / 5, second=torch.randn(5, 5) / 5)
    module.register_buffer("previous", torch.zeros(5, 5))
    module.register_buffer("current", torch.ones(5, 5))
    check(module, torch.randn(6, 5), torch.randn(6, 5), epochs=4)


def test_weights_in_any_memory_layout():
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Flatten(), nn.Linear(16, 2)).to(memory_format=torch.channels_last)
    flat = torch.randn(40) / 4
    module[2].weight, module[2].bias = nn.Parameter(flat[:32].view(16, 2).t()), nn.Parameter(flat[35:37])
    check(module, torch.randn(7, 4, 4, 3).permute(0, 3, 1, 2), torch.randn(7, 2), optimizer=torch.optim.Adam)


SPARSE_OPTIMIZERS = {
    "dense": (False, torch.optim.Adam),
    "SparseAdam": (True, lambda parameters: torch.optim.SparseAdam(list(parameters), 0.05)),
    "Adagrad": (True, lambda parameters: torch.optim.Adagrad(parameters, 0.1)),
    "SGD": (True, lambda parameters: torch.optim.SGD(parameters, 0.1)),
}


@pytest.mark.filterwarnings("ignore:Sparse invariant")
@pytest.mark.parametrize("name", SPARSE_OPTIMIZERS)
def test_embeddings(name):
    sparse, optimizer = SPARSE_OPTIMIZERS[name]

    def forward(net, words, bags):
        looked_up = net.words(words[:, :3]).mean(1) * net.words(words[:, 3])
        return looked_up + net.mean(words) + net.weighted(bags.indices, bags.offsets, bags.weights)

    module = Net(
        forward,
        words=nn.Embedding(50, 19, padding_idx=1, sparse=sparse),
        mean=nn.EmbeddingBag(50, 19, padding_idx=0, sparse=sparse),
        weighted=nn.EmbeddingBag(90, 1, mode="sum", include_last_offset=True, sparse=sparse),
    )
    offsets = torch.cat([torch.zeros(1, dtype=torch.long), torch.randint(6, (24,)).cumsum(0)])
    bags = netlet.Bags(torch.randint(90, (int(offsets[-1]),)), offsets, torch.rand(int(offsets[-1])))
    check(module, (torch.randint(50, (24, 4)), bags), torch.randn(24, 19), optimizer=optimizer, batch_size=8)


def test_largest_of_each_bag():
    check(nn.EmbeddingBag(20, 5, mode="max"), torch.randint(20, (9, 4)), torch.randn(9, 5))


@pytest.mark.parametrize(
    "name", ["exp", "expm1", "log", "log1p", "tanh", "erf", "sin", "cos", "atan", "sigmoid", "relu"]
)
def test_functions_over_their_whole_range(name):
    sizes = torch.cat([torch.logspace(-30, 9, 1500), torch.linspace(0, 90, 1500), torch.tensor([math.inf, math.nan])])
    x = torch.cat([sizes, -sizes])
    actual = netlet.predict(Net(lambda _, x: getattr(torch, name)(x)), x, engine="native")
    expected = getattr(torch, name)(x.double()).float()
    torch.testing.assert_close(
        actual, expected, rtol=2e-6, atol=3e-7 if name in ("sin", "cos") else 1e-37, equal_nan=True
    )


def test_not_a_number_stays():
    X = torch.randn(8, 1, 4, 4)
    X[5, 0, 2, 1] = math.nan
    module = nn.Sequential(nn.Conv2d(1, 2, 1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8, 3))
    check(module, X, torch.randint(3, (8,)), nn.CrossEntropyLoss(), batch_size=4)
    assert module[4].weight.isnan().all()


def test_random_numbers_have_the_right_distributions():
    def forward(net, x):
        noises = [functional.dropout(x, 0.3), functional.dropout(x, 0.3), torch.rand_like(x), torch.randn_like(x)]
        noises.append(torch.randint(2, 6, x.shape).float())
        net.seen.copy_(torch.cat([net.seen[1:], torch.stack(noises)[None]]))
        return x * net.weight

    module = Net(forward, weight=torch.ones(1))
    module.register_buffer("seen", torch.zeros(2, 5, 200, 100))
    X, optimizer = torch.ones(200, 100), torch.optim.SGD(module.parameters(), 0)
    netlet.fit(module, X, X, loss=nn.MSELoss(), optimizer=optimizer, epochs=2, batch_size=200, engine="native")
    draws = module.seen.flatten(2)
    assert_close(draws[0, 0].unique(), torch.tensor([0, 1 / 0.7]), 1e-6, "dropout's values")
    assert draws[1].mean(1).tolist() == pytest.approx([1, 1, 0.5, 0, 3.5], abs=0.03)
    assert draws[1].var(1).tolist() == pytest.approx([3 / 7, 3 / 7, 1 / 12, 1, 1.25], rel=0.04)
    neighbours = torch.cat([draws.flatten(0, 1), draws[0].roll(1, 1), draws[0].roll(100, 1)])
    assert (torch.corrcoef(neighbours) - torch.eye(20)).abs().max() < 0.035
