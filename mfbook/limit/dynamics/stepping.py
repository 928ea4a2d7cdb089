"""Follow weighted particles along a gradient flow, choosing each step's length and method.

Every decision rests on ratios of like quantities, so it is the same in any units.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._support.checks import Array
from ..._support.progress import reach
from ...model.activations import ActivationOverflowError
from .krylov import Krylov
from .methods import Chebyshev, DormandPrince, Point, Step, Velocity

Method = DormandPrince | Chebyshev | Krylov

#: The next step is this share of the longest that the error allows, so that few steps fail,
_SAFETY = 0.85
#: and within these factors of the last.
_LEAST_FACTOR, _MOST_FACTOR = 0.2, 5.0
#: A path has diverged once a coordinate passes this,
_HUGE = 1e20
#: or once it needs a step shorter than this share of the time so far.
_SHORTEST = 1e-14
#: Rounding may move the particles by this share of their size.
_ROUNDING = 1e-13

#: A coordinate's size is taken as no less than this share of the most that it has been,
_MEMORY = 1e-2
#: nor than this share of the distance covered. One that starts from 0 has no size of its own.
_LEAST_SIZE = 1e-4
#: However light a particle is, its error counts as if it had this share of the mean weight.
_LEAST_WEIGHT = 1e-3

#: The stiffness is measured over this share of the particles' size, about √ε,
_NUDGE = 1e-8
#: until it grows by less than this factor,
_SETTLED = 1.05
#: and is then raised by this one, since the power method approaches it from below.
_STIFFNESS_MARGIN = 1.15
#: It is measured again after this many evaluations.
_EVALUATIONS_PER_MEASUREMENT = 30

#: Idle methods are tried after this many steps. Each failure doubles the wait, up to the longest.
_FIRST_WAIT, _LONGEST_WAIT = 4, 64
#: One takes over if it can go this many times as fast.
_ADVANTAGE = 1.3

#: Steps lengthen as a flow slows down, so the work grows about like this power of the time.
_WORK_POWER = 2 / 3
#: A path may take this many evaluations. Its pace is judged once it has had a share of them.
_MOST_EVALUATIONS, _JUDGED_AFTER = 1_000_000, 1 / 50


def check_pace(steps: int, reached: float, end: float, most: int) -> None:
    """Stop a solver that, at its pace so far, would need more than ``most`` steps."""
    if reached / end < steps / most:
        raise RuntimeError(
            f"times up to {end:g} are out of reach: {steps} steps have only reached {reached:g}. "
            "Ask for earlier times"
        )


class Ode(NamedTuple):
    """The motion of J particles. Its Jacobian's eigenvalues must be real, or nearly."""

    #: Maps a time and a state, of shape (coordinates, J), to an array of that shape.
    velocity: Velocity
    weights: Array  # (J,)
    #: The rows of the state that stop at 0.
    radii: slice
    #: Whether the velocity is a gradient under these weights, and the same at all times.
    is_gradient: bool = False


def path(ode: Ode, start: Array, times: Array, accuracy: float) -> Iterator[Array]:
    """Yield the state at each time. Each coordinate errs by about ``accuracy`` times its size."""
    stepper = _Stepper(ode, start, times[-1], accuracy)
    for time in times:
        while stepper.here.time < time:
            stepper.advance()
        yield stepper.state_at(time)


class _Stepper:
    """A path so far, and what has been learned on it."""

    def __init__(self, ode: Ode, start: Array, end: float, accuracy: float):
        self.ode, self.end, self.accuracy = ode, end, accuracy
        self.evaluations = 0
        self.here = Point(0.0, start, self.velocity(0.0, start))
        if not np.isfinite(self.here.velocity).all():
            raise RuntimeError("the flow diverged at time 0: the first velocity is not finite")
        self.weights = np.maximum(ode.weights, _LEAST_WEIGHT / len(ode.weights))
        self.largest, self.distance = self._sizes(start), 0.0

        self.stiffest = np.random.default_rng(0).standard_normal(start.shape)
        self.stiffness, self.measured_at = 0.0, 0
        self._measure_stiffness()
        # The first step shrinks with the accuracy, so two paths never take the same steps.
        self.length = accuracy**0.2 * min(end, 1 / self.stiffness if self.stiffness else end)

        self.methods: list[Method] = [DormandPrince(), Chebyshev()]
        if ode.is_gradient:
            self.methods.insert(1, Krylov(self.weights, self._relative_size, accuracy))
        self.method = self.methods[0]
        self.wait = _FIRST_WAIT
        self._start_stint()

    def velocity(self, time: float, state: Array) -> Array:
        """Return the velocity, or NaN where there is none. A shorter step is then tried."""
        self.evaluations += 1
        if np.abs(state).max() < _HUGE:
            try:
                return self.ode.velocity(time, self._stopped(state))
            except ActivationOverflowError:
                pass
        return np.full(state.shape, np.nan)

    def state_at(self, time: float) -> Array:
        """Return the state at a time within the last step."""
        if time == self.here.time:
            return self.here.state
        return self._stopped(self.between((time - self.before) / (self.here.time - self.before)))

    def advance(self) -> None:
        """Take one step."""
        if self.evaluations >= self.measured_at + _EVALUATIONS_PER_MEASUREMENT:
            self._measure_stiffness()
        if not (self.stint_steps >= self.wait and self._rival_takes_over()):
            while not self._try(self.method, self.length):
                if not self.length > _SHORTEST * self.here.time:
                    raise RuntimeError(f"the flow diverged at time {self.here.time:g}")
        self.stint_steps += 1
        done = (self.here.time / self.end) ** _WORK_POWER
        reach(done)
        if self.evaluations > _MOST_EVALUATIONS * max(done, _JUDGED_AFTER):
            raise RuntimeError(
                f"times up to {self.end:g} are out of reach: {self.evaluations} evaluations of the "
                f"velocity have only reached {self.here.time:g}"
            )

    def _start_stint(self) -> None:
        self.stint_steps, self.stint_start = 0, (self.here.time, self.evaluations)

    def _rival_takes_over(self) -> bool:
        """Try one step of each idle method, long enough to beat the recent pace."""
        time, evaluations = self.stint_start
        pace = (self.here.time - time) / (self.evaluations - evaluations)
        method, own_length, wait = self.method, self.length, self.wait
        for rival in self.methods:
            length = rival.length_at(_ADVANTAGE * pace, self.stiffness)
            if rival is method or length is None:
                continue
            if self._try(rival, length):
                self.method, self.wait = rival, _FIRST_WAIT
                break
            self.length, self.wait = own_length, min(2 * wait, _LONGEST_WAIT)
        self._start_stint()
        return self.method is not method

    def _try(self, method: Method, length: float) -> bool:
        """Take a step if its error allows, and tell whether it did. Set the next one's length."""
        here = self.here
        length = min(length, method.longest(self.stiffness), self.end - here.time)
        with np.errstate(all="ignore"):
            step = method.step(self.velocity, here, length, self.stiffness)
            state = self._stopped(step.end.state)
            error = self._relative_error(step, state) / self.accuracy
        factor = _SAFETY * error ** (-1 / method.order) if error else math.inf
        self.length = length * min(_MOST_FACTOR, max(_LEAST_FACTOR, factor))  # least, for NaN
        if not error <= 1:
            if isinstance(method, Chebyshev) and method is self.method:
                self._measure_stiffness(step.error)
            return False
        time = self.end if length == self.end - here.time else step.end.time
        self.here = Point(time, state, step.end.velocity)
        self.before, self.between = here.time, step.between
        self.largest = np.maximum(self.largest, self._sizes(state))
        self.distance += self._sizes(state - here.state).max()
        return True

    def _relative_error(self, step: Step, state: Array) -> float:
        """Return a step's error, as a share of the lengths that matter. It ends at ``state``.

        Only averages reach the risk, so this is a mean over particles, in which the few that
        cross a kink count for little.
        """
        rests = (state != step.end.state) & (
            self.here.state == 0
        )  # on a cusp, all through the step
        error = step.error * ~rests
        move, sizes = state - self.here.state, self._sizes(state)
        errors = np.maximum(self._sizes(error) - _ROUNDING * sizes.max(), 0)
        relative = errors / self._scales(sizes, self.distance + self._sizes(move).max())
        # Particles that speed up are leaving a saddle. An error then grows as their distance from
        # it does, however small that still is. The distance is the speed over its rate of growth.
        moved = self._dot(move, move)
        gain = self._dot(move, step.end.velocity - self.here.velocity)
        growth = (step.end.time - self.here.time) * gain / moved if gain > 0 else 0
        of_distance = growth * np.linalg.norm(errors) / math.sqrt(moved) if growth else 0
        return float(np.maximum(np.sqrt(np.mean(relative**2)), of_distance))

    def _scales(self, sizes: Array, distance: float) -> Array:
        """Return the length against which each coordinate's error is measured."""
        least = _LEAST_SIZE * distance + np.finfo(float).tiny
        return np.maximum(np.maximum(sizes, _MEMORY * self.largest), least)

    def _relative_size(self, move: Array) -> float:
        """Return the size of a move from here, as a share of the lengths that matter."""
        scales = self._scales(self._sizes(self.here.state), self.distance)
        return float(np.sqrt(np.mean((self._sizes(move) / scales) ** 2)))

    def _measure_stiffness(self, suspect: Array | None = None) -> None:
        """Estimate the Jacobian's largest eigenvalue in size, by the power method.

        It goes on from the last estimate's direction, and from any in which a step has failed.
        """
        time, state, velocity = self.here
        if suspect is not None and 0 < (size := np.linalg.norm(suspect)) < math.inf:
            sign = math.copysign(1, np.vdot(suspect, self.stiffest))
            self.stiffest = self.stiffest + sign * suspect / size
        nudge = _NUDGE * float(np.linalg.norm(state) or 1)
        free = np.ones(state.shape)  # a radius that rests on a cusp is not stiff
        free[self.ode.radii] = state[self.ode.radii] > nudge
        last, estimate = -1.0, self.stiffness / _STIFFNESS_MARGIN
        while estimate > _SETTLED * last:
            direction = self.stiffest / np.linalg.norm(self.stiffest)
            change = free * (velocity - self.velocity(time, state + nudge * free * direction))
            if not 0 < (size := np.linalg.norm(change)) < math.inf:
                break
            last, estimate, self.stiffest = estimate, float(size) / nudge, change / size
        self.stiffness, self.measured_at = _STIFFNESS_MARGIN * estimate, self.evaluations

    def _stopped(self, state: Array) -> Array:
        """Return the state with no radius below 0.

        On a cusp a particle reaches r = 0 at full speed, and a velocity that dropped to zero
        there would make the steps chatter. So within a step the particle runs on past 0, with
        the velocity that it has at 0, and after the step it is put back.
        """
        if not state[self.ode.radii].min(initial=0) < 0:
            return state
        state = state.copy()
        np.maximum(state[self.ode.radii], 0, out=state[self.ode.radii])
        return state

    def _sizes(self, array: Array) -> Array:
        """Return the mean size of each coordinate, over the particles."""
        return np.abs(array) @ self.weights

    def _dot(self, first: Array, second: Array) -> float:
        return float((first * second).sum(axis=0) @ self.weights)
