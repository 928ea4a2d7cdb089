import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from mfbook.limit.dynamics.krylov import Krylov
from mfbook.limit.dynamics.methods import Chebyshev, DormandPrince, Point
from mfbook.limit.dynamics.stepping import Ode, path


def forced(time, y):
    """Its solution from y(0) = 1 is 1 / (1 + t²)."""
    return -2 * time * y**2


def krylov(particles):
    return Krylov(np.full(particles, 1 / particles), np.linalg.norm, accuracy=1e-9)


@pytest.mark.parametrize(
    ("method", "stiffness"), [(DormandPrince(), 0), (Chebyshev(), 0), (Chebyshev(), 500)]
)
def test_order_of_a_step_and_of_the_state_within_it(method, stiffness):
    start = Point(0.3, np.array([1 / 1.09]), forced(0.3, np.array([1 / 1.09])))
    ends, middles = [], []
    for length in (0.04, 0.02):
        step = method.step(forced, start, length, stiffness / length)
        ends.append(step.end.state[0] - 1 / (1 + (0.3 + length) ** 2))
        middles.append(step.between(0.4)[0] - 1 / (1 + (0.3 + 0.4 * length) ** 2))
    assert np.log2(ends[0] / ends[1]) == pytest.approx(method.order + 1, abs=0.4)
    assert np.log2(middles[0] / middles[1]) > method.order - 0.4


@pytest.mark.parametrize("stiffness", [1, 30, 1e3, 3e5])
def test_a_chebyshev_step_is_stable_up_to_the_stiffness(stiffness):
    rates = np.linspace(0, stiffness, 2001)
    start = Point(0, np.ones(2001), -rates)
    step = Chebyshev().step(lambda _, y: -rates * y, start, 1, stiffness)
    assert np.abs(step.end.state).max() <= 1


@given(st.integers(0, 1000), st.floats(1, 1e4))
def test_a_krylov_step_solves_a_linear_ode_with_few_rates(seed, stiffness):
    rng = np.random.default_rng(seed)
    rates, y = rng.choice([stiffness, 0.7, 0.1, 0], 50), rng.standard_normal(50)
    step = krylov(50).step(lambda _, y: -rates * y, Point(0, y, -rates * y), 1, stiffness)
    assert_allclose(step.end.state, np.exp(-rates) * y, atol=1e-4)
    assert_allclose(step.between(0.3), np.exp(-0.3 * rates) * y, atol=1e-4)


def test_order_of_a_krylov_step():
    """Each y′ = −y² has the solution 1 / (1/y(0) + t)."""
    y, ends, middles = np.linspace(0.2, 1, 30), [], []
    for length in (0.04, 0.02):
        step = krylov(30).step(lambda _, y: -(y**2), Point(0, y, -(y**2)), length, 0)
        ends.append(np.linalg.norm(step.end.state - 1 / (1 / y + length)))
        middles.append(np.linalg.norm(step.between(0.4) - 1 / (1 / y + 0.4 * length)))
    assert np.log2(ends[0] / ends[1]) == pytest.approx(Krylov.order + 1, abs=0.4)
    assert np.log2(middles[0] / middles[1]) > 3.6


def test_a_krylov_step_sees_a_kink_that_only_its_end_has_passed():
    def velocity(time, y):
        return np.where(y > 1.05, 1e6, 1 + y**2)

    with np.errstate(invalid="ignore"):
        step = krylov(1).step(velocity, Point(0, np.zeros(1), np.ones(1)), 1, 0)
    assert step.end.state[0] == pytest.approx(4 / 3)
    assert step.error[0] > 1e5


@pytest.mark.parametrize("size", [0, 1e-200])
def test_a_krylov_step_from_rest_stays_there(size):
    y = np.full(3, size)
    step = krylov(3).step(lambda _, y: -y, Point(0, y, -y), 5, 1)
    assert step.end.time == 5
    assert_allclose([step.end.state, step.error, step.between(0.5)], 0, atol=1e-199)


def test_a_few_stiff_directions_cost_next_to_nothing():
    """The mean is pulled hard to 1, and the rest decays like y′ = −y³."""
    calls, offsets = [], np.linspace(-1, 1, 20)[None]

    def velocity(time, y):
        calls.append(time)
        return -1e6 * (y.mean() - 1) - (y - 1) ** 3

    ode = Ode(velocity, np.full(20, 0.05), slice(0), is_gradient=True)
    [end] = path(ode, 1 + offsets + 1e-6, np.ones(1), 1e-4)
    assert_allclose(end, 1 + offsets / np.sqrt(1 + 2 * offsets**2), atol=2e-4)
    with_krylov = len(calls)
    list(path(ode._replace(is_gradient=False), 1 + offsets + 1e-6, np.ones(1), 1e-4))
    assert with_krylov < (len(calls) - with_krylov) / 5


def test_a_stiff_path_takes_far_fewer_evaluations_than_its_stiffness():
    rates, calls, times = np.array([[1e5, 1]]), [], np.array([0.5, 1])

    def velocity(time, y):
        calls.append(time)
        return -rates * y

    ode = Ode(velocity, np.full(2, 0.5), slice(0))
    states = np.vstack(list(path(ode, np.ones((1, 2)), times, 1e-4)))
    assert_allclose(states, np.exp(-times[:, None] * rates), atol=2e-4)
    assert len(calls) < 1e4  # Euler's method needs 5·10⁴ steps to be stable


def test_times_out_of_reach_are_an_error():
    ode = Ode(lambda time, y: np.cos(time) - y, np.ones(1), slice(0))
    with pytest.raises(RuntimeError, match=r"times up to 1e\+15 are out of reach"):
        list(path(ode, np.ones((1, 1)), np.array([1e15]), 1e-4))


def test_two_accuracies_never_take_the_same_steps():
    def times_visited(accuracy):
        calls = []
        ode = Ode(lambda time, y: calls.append(time) or np.ones((1, 1)), np.ones(1), slice(0))
        list(path(ode, np.ones((1, 1)), np.ones(1), accuracy))
        return calls

    assert times_visited(1e-3) != times_visited(5e-4)
