"""The forecast: the entry point, and the range of cases that it takes."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from ...._support import checks
from ...._support.progress import progress_bar
from ...._support.threads import serial_blas
from ....model import gaussian
from ....model.data import Symmetric
from ....model.losses import SQUARE
from ....model.neurons import Init, Neurons
from ....model.problem import Problem
from ....model.rates import Rates
from ....model.schedules import Schedule, as_schedule, steps_to_record
from ....results import Forecast
from ...geometry import Rotations, symmetry_of
from ...geometry.base import LOOK_AHEAD
from .clock import Clock
from .equations import Equations, State
from .harmonics import Degrees, Nodes, alignment_of
from .solution import Solution
from .spreading import Groups

#: The theory expands in 1/N and 1/d. At either of these sizes its error has grown to about 5%.
_LEAST_WIDTH, _LEAST_DIMENSION = 20, 10
#: Given neurons count as aligned if a cosine's cube, or the like, has this mean over their pairs.
_ALIGNED = 0.25


def forecast(
    problem: Problem,
    init: Init,
    schedule: Schedule | float,
    *,
    steps: int | ArrayLike,
    width: int | None = None,
    seed: int = 0,
    beta: float = math.inf,
    weight_decay: float = 0,
    rates: Mapping[str, float] | None = None,
    progress: bool | None = None,
) -> Forecast:
    r"""Predict what :func:`sgd` does on average, at its own width and step size.

    .. math:: R_N = R(\rho) + \frac1N\sum_\mu v_\mu\int\|\psi_\mu\|^2d\rho

    The first term is the limit's risk, for the law ρ of the N neurons up to rotation. The second is
    the *scatter*, summed over the degrees μ of spherical harmonics. The neurons move down both.
    Each :math:`v_\mu` starts at 1, falls as the neurons turn to cancel each other's errors, and
    rises with the step size. No example is drawn, and no constant is fitted.

    This is an estimate and no theorem. For d ≥ 20, N ≥ 40 and steps up to a tenth of the size that
    runs away, it is typically within 1% of the mean risk of such runs, but one case in seven that
    it answers errs by 3% to 10%. Where the risk falls steeply, or leaves a saddle, an error in time
    can make one of any size in risk. The laws are less sure than the risk: the norms of saturated
    neurons with trained output weights can be a third too small.

    Parameters
    ----------
    problem : Problem
        With the square loss, on Gaussians, a Teacher or a Mixture. At least 10 coordinates must lie
        outside the hidden directions.
    init : GaussianInit, Law or Neurons
        The start. To forecast the rest of a run, give ``run.neurons``: steps then count from 0.
    schedule : float, PowerSchedule or function
        The step size, or a function that gives it for an array of step numbers.
    steps : int or increasing sequence of ints
        The steps at which to report, or the last one, as in :func:`sgd`. Their number costs next to
        nothing: the cost is that of the clock τ, times the width.
    width : int
        The number of neurons N, at least 20, unless ``init`` holds them.
    seed : int
        The neurons start with the norms, ``m``, ``b`` and ``a`` that :func:`sgd` draws for this
        seed. The mean is over their directions, unless ``init`` holds them, and over the examples.
    beta : float
        Must be infinite: the theory has no added noise in it.
    weight_decay : float
        λ, as in :func:`sgd`.
    rates : dict, optional
        A factor on the step size of ``"w"``, ``"b"`` or ``"a"``, as in :func:`sgd`. That of
        ``"w"`` must be above 1/d of the others.
    progress : bool, optional
        By default a bar is shown in a terminal or a live notebook, after two seconds.

    Returns
    -------
    Forecast
        The ``steps``, ``times``, ``risk``, ``scatter`` and ``laws``.

    Raises
    ------
    ValueError
        If the problem or the start is outside the theory's range.
    RuntimeError
        If the step is too large for the theory, at the start or on the way. The message gives the
        largest that it would take there.

    Examples
    --------
    Fifty neurons end at nearly twice the PDE's risk.

    >>> from mfbook.paper import ramp
    >>> problem, init = mf.Problem(mf.Gaussians(d=20, delta=0.5), ramp), mf.GaussianInit(0.8)
    >>> mean = mf.forecast(problem, init, 2e-4, width=50, steps=20_000)
    >>> run = mf.sgd(problem, init, 2e-4, width=50, steps=20_000)
    >>> pde = mf.flow(problem, init, run.times)
    >>> print(f"{mean.risk[-1]:.2f} {run.risk[-1]:.2f} {pde.risk[-1]:.2f}")
    0.17 0.17 0.09
    """
    checks.instance("problem", problem, Problem)
    beta, weight_decay = checks.regularisation(beta, weight_decay)
    schedule, factors = as_schedule(schedule), Rates.of(rates, problem)
    _check_range(problem, beta, factors)
    neurons = problem.initial_neurons(init, width, seed)
    if len(neurons) < _LEAST_WIDTH:
        raise ValueError(
            f"forecast needs a width of at least {_LEAST_WIDTH}, not {len(neurons)}: use sgd"
        )
    geometry = symmetry_of(problem, "forecast", biased=bool(neurons.b.any()))
    marks = steps_to_record(steps, problem, len(neurons))
    checks.fits_in_memory(
        f"recording {len(marks)} steps", len(marks) * len(neurons) * (geometry.data.k + 5)
    )
    clock = Clock.of(schedule, marks, weight_decay * max(factors))
    times = clock.times[np.searchsorted(clock.steps, marks)]
    equal = np.full(len(neurons), 1 / len(neurons))

    # The inner bar is hidden. It takes the time stepper's reports, which know only one stretch.
    with serial_blas(), progress_bar(1, "", progress, label="forecast") as bar, progress_bar():
        solution = _start(geometry, neurons, factors, weight_decay, seed)
        if isinstance(init, Neurons):
            _take_directions(solution, neurons)
        instants = solution.follow(clock, times, lambda t: bar.reach(math.sqrt(t / times[-1])))
        entries = [(i.risk, i.scatter, geometry.law(i.state.theta, equal)) for i in instants]
    risk, scatter, laws = zip(*entries, strict=True)
    return Forecast(times, np.array(risk), laws, marks, np.array(scatter))


def _check_range(problem: Problem, beta: float, rates: Rates) -> None:
    """Refuse what the theory does not describe, and name the solver that does."""
    data = problem.data
    if not isinstance(data, Symmetric):
        raise ValueError(
            "forecast needs data with a symmetry (Gaussians, Teacher or Mixture), which a "
            f"{type(data).__name__} lacks: use sgd"
        )
    if problem.loss_function != SQUARE:
        loss = f"the {problem.loss} loss" if isinstance(problem.loss, str) else "a Loss of your own"
        raise ValueError(f"forecast needs the square loss, not {loss}: use sgd, or flow")
    if beta < math.inf:
        raise ValueError(f"forecast takes no noise, but beta is {beta:g}: use sgd, or flow")
    if data.d - data.k < _LEAST_DIMENSION:
        hidden = f" beyond the k = {data.k} hidden ones" if data.k else ""
        raise ValueError(
            f"forecast needs at least {_LEAST_DIMENSION} dimensions{hidden}, "
            f"but d = {data.d}: use sgd"
        )
    # Turning must do most of the cancelling, and it has d − k directions to do it in.
    if not rates.w * (data.d - data.k) > max(rates.b, rates.a):
        raise ValueError(
            f"forecast needs weights that turn, so rates['w'] must be above "
            f"{max(rates.b, rates.a) / (data.d - data.k):.3g}, not {rates.w:g}: use sgd, or flow"
        )


def _start(
    geometry: Rotations, neurons: Neurons, rates: Rates, weight_decay: float, seed: int
) -> Solution:
    """Return the solution at time 0, for these neurons turned in independent directions."""
    features, nodes = geometry.features(LOOK_AHEAD), Nodes.of(geometry, 0)
    degrees = Degrees.of(geometry.coordinates.blocks)
    theta = geometry.theta(geometry.problem.law(neurons))
    parts = geometry.coordinates.split(theta)
    if not parts.r.any():
        raise ValueError("forecast needs neurons that have directions, but w is 0 in init: use sgd")
    np.maximum(parts.r, gaussian.TINY, out=parts.r)
    return Solution(
        Equations(geometry, features, nodes, degrees, Groups.of(parts), rates, weight_decay),
        State(theta, np.ones(len(degrees.powers[degrees.followed])), jitter=0.0),
        np.random.default_rng(seed),
    )


def _take_directions(solution: Solution, neurons: Neurons) -> None:
    """Start from the alignment that given neurons have, which training may have changed."""
    now = solution.instant()
    blocks = now.coordinates.blocks
    parts = np.split(neurons.w[:, -sum(blocks) :], np.cumsum(blocks)[:-1], axis=1)
    directions = [w / radii[:, None] for w, radii in zip(parts, now.radii, strict=True)]
    alignment = alignment_of(now.degrees, now.nodes, now.own.psi, directions)
    if alignment[-1] - 1 > _ALIGNED * now.width:
        raise ValueError(
            "the neurons of init point in much the same direction, and forecast needs directions "
            "that are nearly independent: use sgd"
        )
    solution.state = now.state._replace(alignment=alignment)
