"""Run every entry of the book's table of which solver takes which problem."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest

import mfbook as mf
from plain import log_cosh, ramp

DATA, INIT = mf.Gaussians(12, 0.3), mf.GaussianInit(0.8)
NOISE = {"beta": 20, "weight_decay": 0.1}
PROBLEMS = {
    "Isotropic Gaussians": mf.Problem(DATA, ramp),
    "Bounded `Activation`": mf.Problem(DATA, mf.Activation(lambda t: 2 - 4 * np.exp(-t * t))),
    "Unbounded activation": mf.Problem(DATA, mf.Activation(lambda t: np.abs(t) - 2)),
    "Logistic loss": mf.Problem(DATA, ramp, loss="logistic"),
    "Your own convex `Loss`": mf.Problem(DATA, ramp, loss=log_cosh),
    "Anisotropic Gaussians": mf.Problem(mf.Gaussians(30, 0.3, 12), ramp),
    "Trained biases": mf.Problem(DATA, ramp, bias=True),
    "Trained output weights": mf.Problem(DATA, ramp, output_weights=True),
    "`Dataset`": mf.Problem(DATA.sample(30), ramp),
    "`Sampler`": mf.Problem(mf.Sampler(lambda rng, n: DATA.draw(rng, n, 0)), ramp),
}


def flow(problem, **options):
    particles = 20 if isinstance(problem.data, mf.Dataset) else None
    return mf.flow(problem, INIT, [0.1], particles=particles, **options).risk


def at_rest(problem):
    """Return a fixed point: where one particle ends up."""
    start = mf.Law([[1.0] * len(problem.data.blocks)])
    if isinstance(problem.data, mf.Gaussians):
        return mf.flow(problem, start, [100], weight_decay=0.1, tolerance=1e-5).laws[0]
    return start


SOLVERS = {
    "`sgd`, with or without noise": lambda problem: [
        mf.sgd(problem, INIT, mf.PowerSchedule(1e-3), width=9, steps=[50], **options).risk
        for options in ({}, NOISE)
    ],
    "`flow`": flow,
    "`flow` with noise": lambda problem: flow(problem, **NOISE),
    "`minimize_risk`": lambda problem: mf.minimize_risk(problem).risk,
    "`best_sphere`": lambda problem: mf.best_sphere(problem).risk,
    "`gibbs`": lambda problem: mf.gibbs(problem, **NOISE).risk,
    "`stability`": lambda problem: np.abs(
        mf.stability(problem, at_rest(problem), weight_decay=0.1).eigenvalues
    ),
    "`Potentials`": lambda problem: mf.Potentials(problem).risk([[1] * len(problem.data.blocks)]),
}

PAGE = (Path(__file__).parents[1] / "book/appendix/solvers.md").read_text(encoding="utf-8")
TABLE = {}
for text in re.findall(r"\| Problem .*\n(?:\|.*\n)+", PAGE):
    header, _, *rows = (line[2:-2].split(" | ") for line in text.splitlines())
    TABLE |= {(row[0], solver): entry for row in rows for solver, entry in zip(header[1:], row[1:])}


def test_the_table_is_complete():
    assert set(TABLE) == set(itertools.product(PROBLEMS, SOLVERS))


@pytest.mark.parametrize(("problem", "solver"), TABLE)
def test_entry(problem, solver):
    entry = TABLE[problem, solver]
    if entry == "yes":
        result = np.asarray(SOLVERS[solver](PROBLEMS[problem]))
        assert np.all((result > 0) & (result < 100))
    else:
        nearest = entry.removeprefix("→ ")
        with pytest.raises(ValueError, match=f"use .*{nearest.strip('`')}"):
            SOLVERS[solver](PROBLEMS[problem])
        assert nearest == "`sgd`" or TABLE[problem, nearest] == "yes"
