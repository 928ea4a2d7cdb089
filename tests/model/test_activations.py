import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import mfbook as mf
from mfbook.model import gaussian
from plain import dip, ramp

FUNCTIONS = {
    "tanh": (np.tanh, lambda t: 1 - np.tanh(t) ** 2),
    "gelu": (lambda t: t * special.ndtr(t), lambda t: special.ndtr(t) + t * stats.norm.pdf(t)),
    "elu": (lambda t: np.where(t > 0, t, np.expm1(t)), lambda t: np.exp(np.minimum(t, 0))),
    "softplus": (lambda t: np.log(1 + np.exp(t)), special.expit),
    "sine": (np.sin, np.cos),
    "cube": (lambda t: t**3, lambda t: 3 * t**2),
    "steep": (lambda t: np.tanh(50 * t), lambda t: 50 - 50 * np.tanh(50 * t) ** 2),
    "kink": (lambda t: np.maximum(t - np.e, 0), lambda t: 1.0 * (t > np.e)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_table_matches_the_function_and_its_derivative(name):
    f, df = FUNCTIONS[name]
    t = np.random.default_rng(0).standard_normal(3000) * np.repeat([0.1, 3, 50], 1000)
    value, slope = mf.Activation(f, df).with_slope(t)
    assert_allclose(value, f(t), rtol=1e-11, atol=1e-10)
    assert_allclose(slope, df(t), rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("kink", [0, -0.25, 16, -64])
def test_a_kink_takes_the_slope_on_its_left(kink):
    t = [np.nextafter(kink, -99), kink, np.nextafter(kink, 99), 200]
    slope = mf.Activation(lambda t: np.abs(t - kink)).derivative(t)
    assert_allclose(slope, [-1, -1, 1, 1], atol=1e-9)


@pytest.mark.parametrize("shape", [(), (0,), (1,), (8,), (3, 5)])
@pytest.mark.parametrize("activation", [dip, mf.Activation(np.tanh)])
def test_any_shape_of_input_is_evaluated(activation, shape):
    t = np.asarray(np.random.default_rng(0).standard_normal(shape)).T
    assert_allclose(activation.with_slope(t)[0], activation(t), atol=1e-12, strict=True)


@given(st.lists(st.integers(-40, 40), min_size=1, max_size=5, unique=True), st.integers(0, 99))
def test_closed_forms_agree_with_quadrature(tenths, seed):
    rng = np.random.default_rng(seed)
    hinges = mf.PiecewiseLinear(np.sort(tenths) / 10, rng.normal(size=len(tenths)))
    b, s = rng.normal(size=20), 10 ** rng.uniform(-2, 2, 20)
    for exact, summed in zip(hinges.hermite(b, s, 30), mf.Activation(hinges).hermite(b, s, 30)):
        assert_allclose(exact, summed, atol=1e-7)
    assert_allclose(hinges.with_slope(5 * b)[0], hinges(5 * b), atol=1e-12)


def test_mean_keeps_its_digits_at_huge_scales():
    s = np.array([1e6, 1e9, 1e12])
    assert_allclose(ramp.hermite(0 * s, s, 1)[0], 2.5 - 10 / np.sqrt(2 * np.pi) / s, atol=1e-13)


def test_boundedness():
    bounded = [ramp, dip, *map(mf.Activation, (np.tanh, np.arctan, np.sin, special.expit))]
    unbounded = [mf.relu, *map(mf.Activation, (np.exp, np.arcsinh, np.abs))]
    assert all(each.is_bounded() for each in bounded)
    assert not any(each.is_bounded() for each in unbounded)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: mf.Activation(np.tanh, np.cosh), "df is not the derivative"),
        (lambda: mf.Activation(np.tanh, lambda t: 1.001 / np.cosh(t) ** 2), "df"),
        (lambda: mf.Activation(np.sqrt), "activation f returns NaN"),
        (lambda: mf.Activation(np.sign), "jumps"),
        (lambda: mf.Activation(lambda t: 1.0 * (t > 0.3)), "jumps"),
        (lambda: mf.Activation(lambda t: max(t, 0)), "must accept a NumPy array"),
        (lambda: mf.Activation(special.softmax), "each entry"),
        (lambda: mf.Activation(lambda t: np.tanh(t.astype("f4"))), "float64"),
        (lambda: mf.Activation("tanh"), "f must be a function"),
        (lambda: mf.PiecewiseLinear([1, 0], [0, 1]), "knots"),
        (lambda: mf.PiecewiseLinear([0, 1], [0, 1, 2]), "values"),
        (lambda: mf.PiecewiseLinear([0, 1], [0, np.nan]), "values holds NaN"),
    ],
)
def test_bad_activations_are_refused(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


def test_normals_are_normal_and_independent():
    g = gaussian.normals(np.random.default_rng(0), np.empty(10**6 + 1))
    assert stats.kstest(g, "norm").pvalue > 1e-3
    for power in (1, 2):
        assert abs(np.corrcoef(g[:-1:2] ** power, g[1::2] ** power)[0, 1]) < 4 / np.sqrt(5e5)
