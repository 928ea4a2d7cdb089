"""The velocity that stands in for a diffusion, against the moments that the diffusion changes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mfbook.limit.coordinates import Coordinates
from mfbook.limit.dynamics.forecast.spreading import Groups

COORDINATES = Coordinates(directions=1, blocks=(10,), bias=True, output_weights=True)


def clusters(rng):
    """Forty neurons that started at a = ±1, and have since spread by about 0.1."""
    start = COORDINATES.join(m=0, r=1, b=0, a=rng.permutation([-1, 1] * 20))
    theta = start + 0.05 * (np.eye(4) + rng.random((4, 4))) @ rng.standard_normal((4, 40))
    return Groups.of(COORDINATES.split(start)), theta, start[-1] > 0


@given(st.integers(0, 1000))
def test_each_cluster_stays_put_and_widens_at_the_diffusions_rate(seed):
    rng = np.random.default_rng(seed)
    groups, theta, positive = clusters(rng)
    rates = rng.random(4) * [1, 1, 0, 1]
    velocity = groups.spreading(theta, rates[:, None] * np.ones(40), step=0)
    assert not velocity[2].any()
    for members in (positive, ~positive):
        assert velocity[:, members].mean(axis=1) == pytest.approx(0, abs=1e-9)
        half = velocity[rates > 0][:, members] @ theta[rates > 0][:, members].T / 20
        assert half + half.T == pytest.approx(np.diag(rates[rates > 0]), abs=1e-3)


@given(st.integers(0, 1000))
def test_the_mean_squares_grow_by_the_mean_rate_when_it_varies(seed):
    rng = np.random.default_rng(seed)
    groups, theta, _ = clusters(rng)
    diffusion = rng.random(theta.shape)
    velocity = groups.spreading(theta, diffusion, step=0)
    assert (2 * theta * velocity).mean(axis=1) == pytest.approx(diffusion.mean(axis=1), rel=1e-3)


def test_neurons_with_values_of_their_own_are_one_group():
    start = COORDINATES.join(r=1, b=0, a=np.append(np.ones(10), np.linspace(2, 3, 30)))
    assert Groups.of(COORDINATES.split(start)).sizes.tolist() == [30, 10]
