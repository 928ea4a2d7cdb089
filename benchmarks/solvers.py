"""The limit's solvers, sweeps, and the cost of starting up."""

import itertools
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats
from sklearn.datasets import load_diabetes, load_digits

import mfbook as mf
from mfbook.limit.refinement import ToleranceError
from mfbook.paper import FIGURES, dip, ramp

from .baselines import euler_flow
from .timing import seconds, table

INIT = mf.GaussianInit(0.8)
NOISE = {"beta": 50, "weight_decay": 0.05}
BOTH_LAYERS = {"bias": True, "output_weights": True}
TANH = mf.Activation(np.tanh)
HINGE = mf.Loss(lambda y, p: np.maximum(1 - y * p, 0), lambda y, p: -y * (y * p < 1))


def _problem(d: int, delta: float, s0: int | None = None, activation=ramp, **options) -> mf.Problem:
    # A copy of the activation has no tables yet, so each call pays for its own.
    return mf.Problem(mf.Gaussians(d, delta, s0), replace(activation), **options)


def _figure_4(scale: float) -> mf.Flow:
    return mf.flow(
        _problem(320, 0.5, None, dip), mf.GaussianInit(scale), np.geomspace(1e-5, 2.371, 60)
    )


def _digits_data() -> mf.Dataset:
    x, digit = load_digits(return_X_y=True)
    return mf.Dataset((x - x.mean(axis=0)) / x.std(), 2 * (digit % 2) - 1)


def _digits(particles: int) -> mf.Flow:
    problem = mf.Problem(_digits_data(), replace(TANH), **BOTH_LAYERS)
    return mf.flow(problem, mf.GaussianInit(1, b=0), np.linspace(0, 20, 21), particles=particles)


def _best(job: Callable[[], object]) -> str:
    """Return the time of a call, repeated if it is short, or the time that it takes to refuse."""
    refusals = []

    def call() -> None:
        try:
            job()
        except ToleranceError:
            refusals.append(job)

    first = seconds(call, 1)
    took = min(first, seconds(call, 2)) if first < 2 else first
    return f"{took:.2g}" + (", and refuses" if refusals else "")


def limit() -> None:
    """The PDE beside the paper's solver, and each solver on easy and hard problems."""
    times, problem = [0.1, 1, 4, 10], _problem(40, 0.8)
    solve = partial(mf.flow, problem, INIT, times, infinite_d=True)
    exact, rough = solve(tolerance=1e-8).risk, []
    ours, theirs = seconds(solve), seconds(lambda: rough.extend(euler_flow(0.8, times)), 1)
    table(
        "Figure 1's PDE at d = ∞",
        ["Solver", "Seconds", "Error in the risk"],
        [
            [
                "10⁵ Euler steps of 400 particles",
                f"{theirs:.2g}",
                f"{abs(rough - exact).max():.0e}",
            ],
            [
                f"`flow`, {theirs / ours:.0f}× as fast",
                f"{ours:.2g}",
                f"{abs(solve().risk - exact).max():.0e}",
            ],
        ],
    )

    relu, plateaus = FIGURES["3"][0].problem, np.geomspace(2e-4, 47.42, 60)
    sigmoid = mf.Activation(lambda t: 2.5 + 5 * np.tanh(2 * t - 2))
    dimensions, radii = (5, 10, 20, 40, 80, 160, 320, math.inf), np.linspace(0, 10, 1000)
    sphere, long = mf.best_sphere(problem).law, _problem(40, 0.5, 10, mf.relu, **BOTH_LAYERS)
    jobs: dict[str, Callable[[], object]] = {
        "`flow`: Figure 1, d = 40": lambda: mf.flow(_problem(40, 0.8), INIT, times),
        "`flow`: Figure 3, Δ = 0.2": lambda: mf.flow(relu, INIT, plateaus),
        **{
            f"`flow`: Figure 3 from {n:,} given neurons": partial(
                mf.flow, relu, relu.initial_neurons(INIT, n), plateaus
            )
            for n in (2000, 8000)
        },
        "`flow`: Figure 4, both starts": lambda: [_figure_4(0.1), _figure_4(0.4)],
        "`flow`: Figure 4 at κ = 0.19, where it tears": partial(_figure_4, 0.19),
        "`flow`: d = 2": lambda: mf.flow(_problem(2, 0.5), INIT, times),
        "`flow`: d = 2,000, 1,000 times": lambda: mf.flow(_problem(2000, 0.5), INIT, radii),
        "`flow`: a lambda, s₀ = 10, d = 40": lambda: mf.flow(
            _problem(40, 0.5, 10, sigmoid), INIT, times
        ),
        "`flow`: logistic loss, s₀ = 10, d = 40": lambda: mf.flow(
            _problem(40, 0.5, 10, loss="logistic"), INIT, times
        ),
        "`flow`: hinge loss, d = 40": lambda: mf.flow(_problem(40, 0.5, loss=HINGE), INIT, times),
        **{
            f"`flow`: ReLU, a and b, s₀ = 10, d = 40, τ ≤ 1,000, from {name}": partial(
                mf.flow, long, start, [1, 10, 100, 1000]
            )
            for name, start in (("its law", INIT), ("800 neurons", long.initial_neurons(INIT, 800)))
        },
        "`flow`: digits, tanh, 500 particles, τ ≤ 20": partial(_digits, 500),
        "`flow` with noise, to equilibrium: d = 10, β = 50": lambda: mf.flow(
            _problem(10, 0.4), INIT, np.geomspace(0.01, 100, 50), **NOISE
        ),
        "`gibbs`: d = 10, β = 50": lambda: mf.gibbs(_problem(10, 0.4), **NOISE),
        "`gibbs`: d = 320, β = 10⁶": lambda: mf.gibbs(_problem(320, 0.8), 1e6, 0.05),
        "`minimize_risk`: d = 40": lambda: mf.minimize_risk(_problem(40, 0.6)),
        "`minimize_risk`: d = 2": lambda: mf.minimize_risk(_problem(2, 0.6)),
        "`minimize_risk`: s₀ = 60, d = 320": lambda: mf.minimize_risk(_problem(320, 0.6, 60)),
        "`best_sphere`: d = 40": lambda: mf.best_sphere(_problem(40, 0.6)),
        "`one_sphere_interval`: all of Table 1": lambda: [
            mf.one_sphere_interval(ramp, d) for d in dimensions
        ],
        "`critical_delta`": partial(mf.critical_delta, ramp),
        "`stability`": partial(mf.stability, problem, sphere),
        "`Potentials.U` on 1,000 × 1,000 radii": partial(mf.Potentials(problem).U, radii, radii),
    }

    table("The limit", ["Call", "Seconds"], ([name, _best(job)] for name, job in jobs.items()))


def teachers() -> None:
    """Flows that must find hidden directions, with a and b trained."""
    init = mf.GaussianInit(1, a=[-1, 1], b=stats.norm())
    targets = {1: lambda z: z[:, 0] ** 2 - 1, 2: lambda z: z[:, 0] * z[:, 1] + np.tanh(z[:, 0])}
    jobs = {}
    for (k, target), name in itertools.product(targets.items(), ("tanh", "ReLU")):
        activation = TANH if name == "tanh" else mf.relu
        problem = mf.Problem(mf.Teacher(200, target, k), activation, **BOTH_LAYERS)
        jobs[f"k = {k}, {name}, 200 neurons, τ ≤ 100"] = partial(
            mf.flow, problem, problem.initial_neurons(init, 200), np.linspace(0, 100, 21)
        )
    band = mf.Teacher(200, lambda z: np.sign(z[:, 0] ** 2 - 0.5))
    problem = mf.Problem(band, mf.relu, loss="logistic", **BOTH_LAYERS)
    jobs["k = 1, ReLU, labels ±1, logistic loss, 200 neurons, τ ≤ 50"] = partial(
        mf.flow, problem, problem.initial_neurons(init, 200), np.linspace(0, 50, 11)
    )
    cubic = mf.Teacher(10**4, lambda z: (z[:, 0] ** 3 - 3 * z[:, 0]) / 6**0.5)
    problem = mf.Problem(cubic, TANH, **BOTH_LAYERS)
    name, times = "Information exponent 3, d = 10⁴, tanh, τ ≤ 300", np.linspace(0, 300, 31)
    jobs[f"{name}, 200 neurons"] = partial(
        mf.flow, problem, problem.initial_neurons(init, 200), times
    )
    # The few neurons in the law's tails end the plateau, so a quadrature converges slowly.
    jobs[f"{name}, from its law, to 0.05"] = partial(mf.flow, problem, init, times, tolerance=0.05)
    table("`flow` on a teacher", ["Case", "Seconds"], ([n, _best(job)] for n, job in jobs.items()))


def _descent(
    problem: mf.Problem, start: mf.Neurons, times: list[float]
) -> Callable[[float], np.ndarray]:
    """Compile full-batch descent in JAX. It halves its step until the risk moves by a tolerance."""
    x, y = jnp.array(problem.data.x), jnp.array(problem.data.y)
    activation = jax.nn.relu if problem.activation is mf.relu else jnp.tanh
    first = jnp.array(start.w.T), jnp.array(start.b), jnp.array(start.a)

    def risk(neurons: Any) -> Any:
        w, b, a = neurons
        return jnp.mean((y - activation(x @ w + b) @ a / len(a)) ** 2)

    @jax.jit
    def descend(neurons: Any, length: float, steps: int) -> Any:
        def step(_: int, neurons: Any) -> Any:
            gradient = jax.grad(risk)(neurons)
            return jax.tree.map(lambda p, g: p - length * len(start) * g, neurons, gradient)

        neurons = jax.lax.fori_loop(0, steps, step, neurons)
        return neurons, risk(neurons)

    def risks(length: float) -> np.ndarray:
        neurons, found = first, np.full(len(times), np.nan)
        for i, span in enumerate(np.diff(times, prepend=0)):
            neurons, found[i] = descend(neurons, length, round(span / length))
            if not np.isfinite(found[i]):  # a step that is too long costs little
                break
        return found

    def solve(tolerance: float) -> np.ndarray:
        length, before = 0.25, risks(0.5)
        while not np.abs((now := risks(length)) - before).max() < tolerance:
            length, before = length / 2, now
        return now

    descend(first, 0.5, 1)
    return solve


def data_sets() -> None:
    """The flow on rows, beside plain descent. Neither is charged for compiling."""
    x, y = load_diabetes(return_X_y=True)
    diabetes = mf.Dataset(x / x.std(axis=0), (y - y.mean()) / y.std())
    rng = np.random.default_rng(0)
    x = rng.standard_normal((350, 10))
    random = mf.Dataset(x, np.tanh(x[:, 0] * x[:, 1]) + 0.3 * rng.standard_normal(350))

    def row(
        name: str, data: mf.Dataset, activation: Any, times: list[float], tolerance: float
    ) -> list[object]:
        problem = mf.Problem(data, activation, **BOTH_LAYERS)
        start = problem.initial_neurons(mf.GaussianInit(1), 300)
        descent, risks = _descent(problem, start, times), []
        mf.flow(problem, start, [0])
        theirs = seconds(lambda: risks.append(descent(tolerance)), 1)
        ours = seconds(
            lambda: risks.append(mf.flow(problem, start, times, tolerance=tolerance).risk), 1
        )
        timings = [f"{theirs:.2g}", f"{ours:.2g}", f"{theirs / ours:.1f}×"]
        return [name, times[-1], tolerance, *timings, f"{np.abs(risks[0] - risks[1]).max():.0e}"]

    cases = [
        ("Diabetes, ReLU", diabetes, mf.relu, [1, 20], 1e-3),
        # This flow is chaotic: however short the steps, its last risk wanders by about 0.005.
        ("Diabetes, ReLU", diabetes, mf.relu, [1, 20, 200], 2e-2),
        ("Diabetes, tanh", diabetes, TANH, [1, 20, 200], 1e-3),
        ("350 random rows, ReLU", random, mf.relu, [1, 20, 200], 1e-3),
        ("Digits, tanh", _digits_data(), TANH, [1, 20], 1e-3),
    ]
    table(
        "`flow` on a data set: 300 particles, a and b trained",
        [
            "Data",
            "τ",
            "Tolerance",
            "Descent in JAX (s)",
            "`flow` (s)",
            "Speed-up",
            "Risks differ by",
        ],
        itertools.starmap(row, cases),
    )


def sweeps() -> None:
    """A sweep on one core and on two."""
    run = {"problem": _problem(40, 0.5), "init": INIT, "schedule": mf.PowerSchedule(1e-5)}
    cases = [run | {"width": 800, "steps": [400_000], "seed": seed} for seed in range(8)]
    one, two = (
        seconds(partial(mf.sweep, mf.sgd, cases, workers=n, progress=False), 1) for n in (1, 2)
    )
    rows = [[1, f"{one:.1f}", "1×"], [2, f"{two:.1f}", f"{one / two:.2f}×"]]
    table("A sweep of eight runs", ["Workers", "Seconds", "Speed-up"], rows)


def startup() -> None:
    """A new process: the import, the first run, and saving."""
    first_run = (
        "import mfbook as mf; mf.sgd(mf.Problem(mf.Gaussians(9, 0.5), mf.relu), "
        "mf.GaussianInit(1), mf.PowerSchedule(1e-3), width=9, steps=9)"
    )
    with tempfile.TemporaryDirectory() as folder:

        def process(code: str) -> Callable[[], object]:
            environment = os.environ | {"NUMBA_CACHE_DIR": folder}
            return partial(
                subprocess.run, [sys.executable, "-c", code], env=environment, check=True
            )

        run, path = FIGURES["1"][0].run(range(1000)), Path(folder, "run.npz")
        jobs = {
            "`import mfbook`": process("import mfbook"),
            "Import and first `sgd` after an install": process(first_run),
            "Import and first `sgd` in any later process": process(first_run),
            "`save`: 800 neurons at 1,000 steps": partial(mf.save, run, path),
            "`load`: the same": partial(mf.load, path),
        }
        rows = ([name, f"{seconds(job, 1):.2g}"] for name, job in jobs.items())
        table("Starting and storing", ["Call", "Seconds"], rows)
