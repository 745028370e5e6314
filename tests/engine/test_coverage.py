"""Sorting, triangular systems and constant sparse matrices, against PyTorch."""

import pytest
import torch
from parity import Net, check, check_layer
from torch import distributions, nn
from torch.nn import functional as F

import netlet


def test_sorting_trains():
    def forward(_, x):
        values, positions = x.topk(3, 2)
        parts = [x.sort(1, descending=True).values, x.gather(2, x.argsort()), values * positions, x.kthvalue(2)[0]]
        return torch.cat([part.flatten(1) for part in [*parts, x.topk(2, 0, largest=False).values.sum() * x]], 1)

    check_layer(Net(forward), 5, 3, 19)


@pytest.mark.parametrize("descending", [False, True])
def test_ties_and_nan_sort_as_in_pytorch(descending):
    torch.manual_seed(0)
    whole = torch.randint(-2, 3, (4, 21))
    x = torch.tensor([torch.nan, torch.inf, -torch.inf, 0.0, -0.0])[whole]

    def sort(*tensors):
        return [tuple(x.sort(stable=True, descending=descending)) for x in tensors]

    given = x, whole << 40, whole > 0
    torch.testing.assert_close(netlet.compile(sort, engine="native")(*given), sort(*given), equal_nan=True)


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.filterwarnings("ignore:torch.triangular_solve")
def test_triangular_systems(upper):
    def forward(net, x):
        left = torch.linalg.solve_triangular(net.matrix, x, upper=upper)
        right = torch.linalg.solve_triangular(net.matrices, x, upper=upper, left=False, unitriangular=True)
        return left + right + torch.triangular_solve(x, net.matrix, upper, transpose=True).solution

    torch.manual_seed(0)
    check_layer(Net(forward, matrix=torch.randn(7, 7) / 4 + torch.eye(7) * 2, matrices=torch.randn(4, 2, 2)), 4, 7, 2)


def test_a_multivariate_normal():
    def forward(net, x):
        scale = net.lower.tril(-1) + net.diagonal.exp().diag()
        return distributions.MultivariateNormal(net.mean, scale_tril=scale).log_prob(x)

    torch.manual_seed(0)
    check_layer(Net(forward, lower=torch.randn(3, 3) / 4, diagonal=torch.zeros(3), mean=torch.zeros(3)), 9, 3)


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", ["coo", "csr", "repeats"])
def test_a_graph_network_with_a_sparse_matrix(layout):
    torch.manual_seed(0)
    links = torch.sparse_coo_tensor(torch.randint(11, (2, 40)), torch.rand(40), (12, 12))
    links = {"coo": links.coalesce(), "csr": links.to_sparse_csr(), "repeats": links}[layout]

    def forward(net, x):
        return torch.sparse.mm(links, (links @ net.first(x)).tanh()) + torch.mm(links, x[:, :1])

    check(Net(forward, first=nn.Linear(3, 5)), torch.randn(12, 3), torch.randint(5, (12,)), F.cross_entropy)


def test_a_change_to_a_sparse_matrix_is_seen():
    links, x = torch.eye(3).to_sparse(), torch.randn(3, 2)
    spread = netlet.compile(lambda x: links @ x, engine="native")
    for change in (lambda: None, lambda: links._values().mul_(2), lambda: links.add_(torch.ones(3, 3).to_sparse())):
        change()
        torch.testing.assert_close(spread(x), links @ x)
