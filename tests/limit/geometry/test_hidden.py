"""Teachers and mixtures in the limit, against closed forms, plain sampling and SGD."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import erf, ndtr

import mfbook as mf
from mfbook.limit.geometry import geometry_of
from plain import log_cosh, ramp, tanh

XOR = mf.Mixture(8, [[1, 1], [-1, -1], [1, -1], [-1, 1]], [1, 1, -1, -1], scale=0.6)
DATA = {
    "one direction": mf.Teacher(9, lambda z: z[:, 0] ** 2 - 1, noise=0.3),
    "two directions": mf.Teacher(8, lambda z: np.abs(z[:, 0]) - np.tanh(z[:, 1]), k=2),
    "no other direction": mf.Teacher(2, lambda z: z[:, 0] * z[:, 1], k=2),
    "cube": mf.Teacher(9, lambda z: z[:, 0] + z.prod(axis=1), k=3, noise=0.2, boolean=True),
    "only a cube": mf.Teacher(2, lambda z: z.prod(axis=1), k=2, boolean=True),
    "mixture": XOR,
}


def erf_unit(t):
    return erf(t / np.sqrt(2))


def erf_kernel(product, square, other):
    return 2 / np.pi * np.arcsin(product / np.sqrt((1 + square) * (1 + other)))


def relu_kernel(product, square, other):
    lengths = np.sqrt(square * other)
    angle = np.arccos(np.clip(product / lengths, -1, 1))
    return lengths * (np.sin(angle) + (np.pi - angle) * np.cos(angle)) / (2 * np.pi)


def random_law(data, count, seed=0):
    rng = np.random.default_rng(seed)
    rest = rng.uniform(0.3, 1, count) * (data.d > data.k)
    m, b, a = rng.normal(0, 0.6, (count, data.k)), rng.normal(0, 0.5, count), rng.normal(size=count)
    return mf.Law(rest, rng.uniform(0.5, 1, count), b, a, m)


@pytest.mark.parametrize("k", [1, 2, 3])
@pytest.mark.parametrize(
    ("activation", "kernel"), [(mf.Activation(erf_unit), erf_kernel), (mf.relu, relu_kernel)]
)
@pytest.mark.parametrize("rest", [0, 0.5])
def test_potentials_match_the_closed_forms(k, activation, kernel, rest):
    teacher = mf.Teacher(50, lambda z: activation(z).mean(axis=1), k=k)
    m = np.random.default_rng(k).normal(0, 0.5, (5, k))
    law, squares = mf.Law(np.full(5, rest), m=m), (m**2).sum(axis=1) + rest**2
    landscape = mf.Potentials(mf.Problem(teacher, activation), infinite_d=True)
    v = -kernel(m, squares[:, None], 1).mean(axis=1)
    u = kernel(m @ m.T, squares[:, None], squares)
    assert_allclose(landscape.V(law), v, atol=1e-3)
    assert_allclose(landscape.U(law, law), u, atol=1e-3)
    risk = kernel(np.eye(k), 1, 1).mean() + 2 * v.mean() + u.mean()
    assert landscape.risk(law) == pytest.approx(risk, abs=1e-3)


@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize("loss", ["square", log_cosh], ids=["square", "own"])
def test_a_laws_risk_is_that_of_its_rotations_on_a_sample(name, loss):
    data = DATA[name]
    law, rows, rest = random_law(data, 3), data.sample(100_000), data.d - data.k
    # Over its rotations a neuron sees ‖x⊥‖ u₁, where u is uniform on a sphere.
    u = np.cos(np.pi * (np.arange(40) + 0.5) / 40)
    share = (1 - u**2) ** ((rest - 2) / 2)
    seen = np.linalg.norm(rows.x[:, data.k :], axis=1)[:, None, None] * law["r2"][:, None] * u
    outputs = np.tanh((rows.x[:, : data.k] @ law.m.T + law.b)[..., None] + seen) @ share
    problem = mf.Problem(data, tanh, loss=loss)
    losses = problem.loss_function.value(rows.y, outputs / share.sum() @ (law.a * law.weights))
    assert mf.Potentials(problem).risk(law) == pytest.approx(
        losses.mean(), abs=4 * losses.std() / np.sqrt(len(losses))
    )


def test_a_label_with_a_jump_under_the_logistic_loss():
    teacher = mf.Teacher(1, lambda z: np.where(np.abs(z[:, 0]) > 0.7, 1, -1))
    z = np.linspace(-8, 8, 400_001)
    loss = np.logaddexp(0, -teacher.target(z[:, None]) * 3 * np.tanh(z + 0.2))
    exact = np.trapezoid(loss * np.exp(-z * z / 2), z) / np.sqrt(2 * np.pi)
    landscape = mf.Potentials(mf.Problem(teacher, tanh, loss="logistic"))
    assert landscape.risk(mf.Law([0], b=0.2, a=3, m=[1])) == pytest.approx(exact, abs=1e-3)


@given(st.floats(-2, 2))
def test_the_coarsest_nodes_place_a_jump_in_the_label(edge):
    teacher = mf.Teacher(10, lambda z: np.where(z[:, 0] > edge, 1, -1))
    features = geometry_of(mf.Problem(teacher, tanh, loss="logistic"), "").features(0)
    assert features.weights @ (features.labels < 0) == pytest.approx(ndtr(edge), abs=1e-7)


@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize("loss", ["square", log_cosh], ids=["square", "own"])
@pytest.mark.parametrize("activation", [ramp, tanh])
def test_the_gradient_is_the_risks_and_the_means_are_the_values(name, loss, activation):
    problem = mf.Problem(DATA[name], activation, bias=True, output_weights=True, loss=loss)
    geometry, law = geometry_of(problem, ""), random_law(problem.data, 9)
    features, theta, p = geometry.features(0), geometry.theta(law), law.weights
    assert_allclose(features.means(theta, p), features.values(theta) @ p, atol=1e-9)
    direction = 1e-6 * np.random.default_rng(2).normal(size=theta.shape)
    higher, lower = (features.field(theta + sign * direction, p)[0] for sign in (1, -1))
    slope = np.sum(2 * p * features.field(theta, p)[1] * direction)
    assert slope == pytest.approx((higher - lower) / 2, rel=1e-5)


@pytest.mark.parametrize("k", [2, 3])
def test_the_plateau_of_saad_and_solla_is_a_saddle(k):
    teacher = mf.Teacher(1000, lambda z: erf_unit(z).mean(axis=1), k=k)
    problem = mf.Problem(teacher, mf.Activation(erf_unit))
    alike = mf.Law([0.5], m=np.full((1, k), 0.1))
    plateau = mf.flow(problem, alike, [200], infinite_d=True, tolerance=1e-6)
    [law] = plateau.laws
    assert plateau.risk[0] == pytest.approx(
        1 / (3 * k) - 2 / np.pi * np.arcsin(1 / (2 * k)), abs=1e-6
    )
    # Averaged over its rotations an erf unit sees only m/√(1 + ‖w‖²), so r₂ stays where it stops.
    assert law["r1"] ** 2 / (1 + law["r"] ** 2) == pytest.approx(1 / (2 * k), abs=1e-3)
    local = mf.stability(problem, mf.Law([0], m=np.full((1, k), (k * (2 * k - 1)) ** -0.5)))
    assert local.verdict == "unstable"
    assert local.coordinates == (*(f"m{i + 1}" for i in range(k)), "r2")
    assert np.sum(local.eigenvalues < -1e-6) == k - 1  # the ways to prefer one teacher unit


@pytest.mark.parametrize(
    ("name", "loss"), [*((name, "square") for name in DATA), ("mixture", "logistic")]
)
def test_sgd_tends_to_the_flow(name, loss):
    problem = mf.Problem(DATA[name], tanh, bias=True, output_weights=True, loss=loss)
    init, gaps = mf.GaussianInit(1, a=[-1, 2], b=0.5), []
    pde = mf.flow(problem, init, [0.5, 2], weight_decay=0.02, tolerance=3e-3)
    for width, step in (20, 2e-2), (2000, 2e-4):
        options = {"width": width, "steps": np.round(pde.times / step), "weight_decay": 0.02}
        runs = [mf.sgd(problem, init, step, seed=seed, **options) for seed in range(2)]
        gaps.append(np.mean([np.abs(run.risk - pde.risk).max() for run in runs]))
    assert gaps[1] < min(gaps[0] / 3, 0.03 * pde.risk[0])


def test_a_flow_costs_the_same_at_any_d():
    sizes = {
        len(geometry_of(mf.Problem(mf.Teacher(d, np.abs), tanh), "").features(0).labels)
        for d in (10**8, 10**12)
    }
    assert len(sizes) == 1


@pytest.mark.parametrize(("k", "boolean"), [(4, False), (7, True)])
def test_too_many_directions_are_refused(k, boolean):
    problem = mf.Problem(mf.Teacher(20, lambda z: z.sum(axis=1), k=k, boolean=boolean), tanh)
    with pytest.raises(ValueError, match=f"k = {k} is too many.*use sgd"):
        mf.flow(problem, mf.GaussianInit(1), [1])
