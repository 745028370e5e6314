import gc
import pickle
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import netlet
from netlet.nets.ensemble import Ensemble
from netlet.training import stacking
from netlet.training.stacking import stacked_outputs


@pytest.fixture
def ensemble():
    """Members of three designs, two of which have the same shapes."""
    torch.manual_seed(0)
    designs = [(5, nn.ReLU), (5, nn.Tanh), (3, nn.ReLU)] * 2
    ensemble = Ensemble([nn.Sequential(nn.Linear(4, width), act(), nn.Linear(width, 2)) for width, act in designs], 2)
    ensemble.weights.normal_()
    ensemble.offset.normal_()
    return ensemble.eval().requires_grad_(False)


def agrees(ensemble, rows):
    inputs = [torch.randn(rows, 4)]
    torch.testing.assert_close(stacked_outputs(ensemble, inputs, 1), ensemble(*inputs))


@pytest.mark.parametrize("rows", [1, 3, 10_001])
def test_it_gives_the_ensembles_outputs_and_leaves_it_as_it_was(ensemble, rows):
    before, size = deepcopy(ensemble.state_dict()), len(pickle.dumps(ensemble))
    agrees(ensemble, rows)
    torch.testing.assert_close(ensemble.state_dict(), before, rtol=0, atol=0)
    assert len(pickle.dumps(ensemble)) < 1.03 * size


def test_later_changes_to_the_members_count(ensemble):
    agrees(ensemble, 1)
    ensemble.members[3][0].weight.data.mul_(2)
    ensemble.weights[1] = 5
    agrees(ensemble, 1)
    ensemble.members[4][2].bias = nn.Parameter(torch.ones(2), requires_grad=False)
    agrees(ensemble, 1)
    ensemble.members[0][1] = nn.Tanh()
    agrees(ensemble, 1)


def test_threads_can_share_it_and_it_goes_with_the_ensemble(ensemble):
    own, rows = deepcopy(ensemble), torch.randn(200, 1, 4)
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda row, own=own: stacked_outputs(own, [row], 1), rows))
    torch.testing.assert_close(torch.cat(outputs), ensemble(rows[:, 0]))
    runners = len(stacking._runners)
    del own
    gc.collect()
    assert len(stacking._runners) < runners


def test_one_pandas_row_is_predicted_as_it_is_among_many():
    draw = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "float": draw.normal(size=60).astype("float32"),
            "nullable": pd.array(draw.integers(30, size=60), "Int64"),
            "word": draw.choice(["a", "b", "NA"], 60),
            "level": pd.Categorical(draw.choice([1, 2, 3], 60)),
            "flag": draw.random(60) < 0.5,
            "when": pd.Timestamp("2024-01-01", tz="Asia/Tokyo") + pd.to_timedelta(draw.integers(9_000, size=60), "h"),
        }
    )
    X.loc[0, ["float", "nullable", "word", "level", "when"]] = None
    model = netlet.Regressor(effort="quick", epochs=20, n_jobs=1, random_state=0).fit(X, X["flag"] + draw.random(60))
    for row in range(5):
        torch.testing.assert_close(
            model.encode(X[row : row + 1]), [each[[row]] for each in model.encode(X)], equal_nan=True
        )
        assert model.predict(X[row : row + 1])[0] == pytest.approx(model.predict(X)[row], rel=1e-5)
