"""Follow the forecast's equations in time."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ...._support.checks import Array
from ....model import gaussian
from ..stepping import Ode, path
from .clock import Clock
from .equations import Equations, Instant, State
from .resolution import Resolution, instant

#: Is told the time, at each evaluation of the equations.
Tick = Callable[[float], None]

#: The relative error of the path. The theory's own error is over ten times as large.
_ACCURACY = 5e-4
#: Errors are relative to an alignment plus this, and to the jitter plus this share of the risk.
_SMALL_ALIGNMENT, _SMALL_JITTER = 0.1, 1e-2
#: The run is checked whenever the clock has grown by this factor.
_CHECK_EVERY = 2.0
#: The largest step, as a multiple of 1/load. At 1 an unbounded activation may diverge, and at this
#: limit the forecast for ReLU is already 5% low.
_MOST_LOAD_UNBOUNDED = 2 / 3
#: With a bounded one and trained output weights, the kicks blow up w and a together. From
#: about 1.5 on, the forecast has erred by over 10%.
_MOST_LOAD_OUTPUT_WEIGHTS = 1.25
#: A bounded network saturates, which the theory describes until a few examples decide the run.
_MOST_LOAD_BOUNDED = 100


class Solution:
    """A forecast in progress.

    The time stepper sees an array with a column for each neuron. Its rows are θ, with the radii
    squared so that their drift is finite at 0, and then a constant row for each other unknown.
    """

    def __init__(self, equations: Equations, state: State, rng: np.random.Generator):
        self.state, self._rng = state, rng
        self._resolution, self._radii = Resolution(equations), equations.geometry.coordinates.radii
        self._resolution.refine(self.instant())
        offsets = np.full(len(state.alignment), _SMALL_ALIGNMENT)
        self._offsets = np.append(offsets, _SMALL_JITTER * self.instant().risk)[:, None]
        self._most_load = _most_load(equations)

    def instant(self) -> Instant:
        """Return the terms of the equations now."""
        return instant(self._resolution.equations, self.state)

    def follow(self, clock: Clock, times: Array, tick: Tick) -> Iterator[Instant]:
        """Yield the terms at each of these times, and call ``tick`` with the time on the way."""
        for _ in times[times == 0]:
            yield self.instant()
        for stretch in clock.stretches():
            start, end = stretch.times[[0, -1]]
            self._check(stretch, start)
            if start == 0:
                self._first_kick(stretch.sizes[0])
            asked, checked = times[(start < times) & (times <= end)], _check_times(stretch)
            stops, equations = np.union1d(asked, checked), None
            for i, time in enumerate(stops):
                if equations is not self._resolution.equations:  # a path keeps its own equations
                    equations = self._resolution.equations
                    states = self._path(stretch, stops[i - 1] if i else start, stops[i:], tick)
                self.state = next(states)
                if time in checked:
                    self._check(stretch, time)
                for _ in asked[asked == time]:
                    yield self.instant()

    def _path(self, stretch: Clock, start: float, times: Array, tick: Tick) -> Iterator[State]:
        """Yield the state at each of these times in a stretch, from the state now, at ``start``."""
        equations, width = self._resolution.equations, self.state.theta.shape[1]
        latest = start

        def velocity(elapsed: float, rows: Array) -> Array:
            nonlocal latest
            tick(latest := start + elapsed)
            state = self._from_rows(rows)
            moves = Instant(equations, state).velocity(stretch.size_at(latest))
            moves.theta[self._radii] *= 2 * state.theta[self._radii]
            return _stacked(moves)

        ode = Ode(velocity, np.full(width, 1 / width), self._radii)
        try:
            for rows in path(ode, self._to_rows(self.state), times - start, _ACCURACY):
                yield self._from_rows(rows)
        except RuntimeError as error:
            if "diverged" in str(error):
                raise _diverged(stretch, latest) from None
            raise

    def _check(self, stretch: Clock, time: float) -> None:
        """Refuse a run that has left the theory's range, or else keep the resolution up with it."""
        step, now = stretch.size_at(time), self.instant()
        if not step * now.load <= self._most_load:
            raise RuntimeError(
                f"the step size {step:g} is too large for forecast by step "
                f"{stretch.step_at(time)}, where it must be below {self._most_load / now.load:.2g}"
                ", and SGD may well run away: use a smaller schedule, or sgd"
            )
        self._resolution.refine(now)

    def _first_kick(self, step: float) -> None:
        """Part neurons that start with equal coordinates, by about as much as one example does."""
        theta, deviations = self.state.theta, np.sqrt(step * self.instant().diffusion(step))
        theta = theta + deviations * self._rng.standard_normal(theta.shape)
        theta[self._radii] = np.abs(theta[self._radii])
        self.state = self.state._replace(theta=theta)

    def _to_rows(self, state: State) -> Array:
        """Return the stepper's array. Its errors are relative, so the small unknowns are offset."""
        rows = _stacked(state)
        rows[len(state.theta) :] += self._offsets
        rows[self._radii] **= 2
        return rows

    def _from_rows(self, rows: Array) -> State:
        theta, others = rows[: -len(self._offsets)].copy(), rows[-len(self._offsets) :, :1]
        others = (others - self._offsets).ravel()
        theta[self._radii] = np.sqrt(np.maximum(theta[self._radii], gaussian.TINY**2))
        return State(theta, others[:-1], others[-1])


def _most_load(equations: Equations) -> float:
    if not equations.geometry.problem.activation.is_bounded():
        return _MOST_LOAD_UNBOUNDED
    return _MOST_LOAD_OUTPUT_WEIGHTS if equations.rates.a else _MOST_LOAD_BOUNDED


def _stacked(state: State) -> Array:
    others = np.append(state.alignment, state.jitter)[:, None]
    return np.concatenate([state.theta, others.repeat(state.theta.shape[1], axis=1)])


def _check_times(stretch: Clock) -> Array:
    """Return times in a stretch that grow by a steady factor, from its first piece to its end."""
    first, end = stretch.times[[1, -1]]
    return end / _CHECK_EVERY ** np.arange(1 + int(math.log(end / first, _CHECK_EVERY)))


def _diverged(stretch: Clock, time: float) -> RuntimeError:
    return RuntimeError(
        f"the forecast is that SGD diverges by step {stretch.step_at(time)}, where the step size "
        f"is {stretch.size_at(time):g}: use a smaller schedule"
    )
