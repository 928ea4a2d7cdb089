"""Slow, obvious twins of the fast code, and the examples that the tests share."""

import json
import math
from pathlib import Path

import numpy as np

import mfbook as mf

ramp = mf.PiecewiseLinear([0.5, 1.5], [-2.5, 7.5])
dip = mf.PiecewiseLinear([0, 0.5, 1.5], [-2.5, -4, 7.5])
tanh = mf.Activation(np.tanh)
ramp_lambda = mf.Activation(lambda t: np.clip(10 * t - 7.5, -2.5, 7.5))
log_cosh = mf.Loss(lambda y, p: np.logaddexp(p - y, y - p), lambda y, p: np.tanh(p - y))
REFERENCE = json.loads((Path(__file__).parent / "reference_values.json").read_text())

#: Each activation, with its value and slope written out.
ACTIVATIONS = {
    "ramp": (ramp, ramp_lambda.f, lambda t: 10.0 * ((t > 0.5) & (t <= 1.5))),
    "dip": (
        dip,
        lambda t: np.interp(t, [0, 0.5, 1.5], [-2.5, -4, 7.5]),
        lambda t: -3.0 * ((t > 0) & (t <= 0.5)) + 11.5 * ((t > 0.5) & (t <= 1.5)),
    ),
    "relu": (mf.relu, lambda t: np.maximum(t, 0), lambda t: 1.0 * (t > 0)),
    "tanh": (tanh, np.tanh, lambda t: 1 - np.tanh(t) ** 2),
    "kinked": (
        mf.Activation(lambda t: abs(t - 0.3)),
        lambda t: abs(t - 0.3),
        lambda t: np.sign(t - 0.3),
    ),
}
#: Each loss, with its derivative written out.
LOSSES = {
    "square": ("square", lambda y, p: 2 * (p - y)),
    "logistic": ("logistic", lambda y, p: -y / (1 + np.exp(y * p))),
    "own": (log_cosh, lambda y, p: np.tanh(p - y)),
    "in Python": (
        mf.Loss(log_cosh.value, np.vectorize(lambda y, p: math.tanh(p - y))),
        lambda y, p: np.tanh(p - y),
    ),
}


def loop(problem, neurons, sizes, activation, loss="square", decay=0, beta=np.inf, rng=None):
    """SGD one step at a time, through the rows of a data set in order."""
    (_, f, df), (_, slope) = ACTIVATIONS[activation], LOSSES[loss]
    w, b, a = neurons.w, neurons.b, neurons.a

    def move(old, change, s):
        new = (1 - 2 * decay * s) * old + change
        return new if rng is None else new + np.sqrt(4 * s / beta) * rng.standard_normal(old.shape)

    for k, s in enumerate(sizes):
        x, y = problem.data.x[k % len(problem.data.y)], problem.data.y[k % len(problem.data.y)]
        u = w @ x + b
        push = -s * slope(y, np.mean(a * f(u)))
        c = push * a * df(u)
        w = move(w, np.outer(c, x), s)
        b = move(b, c, s) if problem.bias else b
        a = move(a, push * f(u), s) if problem.output_weights else a
    return mf.Neurons(w, b, a)


def random_neurons(rng, width, d, scale=1.0):
    w = scale * rng.standard_normal((width, d)) / np.sqrt(d)
    return mf.Neurons(w, rng.normal(0, 0.5, width), rng.normal(0.5, 0.5, width))
