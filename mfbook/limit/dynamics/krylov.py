"""One step of a gradient flow whose stiffness lies in a few directions, by an exponential method.

A flow is stiff because its particles correct the network's output together, and a few features
take most of that. A small Krylov space finds those directions, however stiff they are, and within
it the linearised ODE is solved exactly. The rest of the velocity is taken to grow like the square
of the time. This is an exponential Rosenbrock method (Hochbruck, Ostermann and Schweitzer, 2009).
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import expm

from ..._support.checks import Array
from .methods import Point, Step, Velocity

#: The space's dimension. With fewer, it may miss the stiffest direction. With more, Chebyshev wins.
_FEWEST, _MOST = 3, 12
#: It grows until the linearised step errs by this share of what the whole step may.
_SHARE = 0.3
#: It is closed if no more than this share of a product with the Jacobian lies outside it.
_CLOSED = 1e-8
#: Such a product is a difference over this share of the state's size, a little above √ε.
_NUDGE = 1e-7
#: The rest of the velocity is measured at this share of the step, where a cubic term cancels.
_STAGE = 3 / 4
#: Below this length times stiffness, the Runge–Kutta methods are stable in as few evaluations.
_STIFF = 4


class Krylov:
    """Order 4, for a smooth path with a few stiff directions. Time must not enter the velocity."""

    order = 4

    def __init__(self, weights: Array, relative: Callable[[Array], float], accuracy: float):
        """``relative`` gives the size of a move of the particles, as a share of their own."""
        self._roots, self._relative, self._accuracy = np.sqrt(weights), relative, accuracy
        self._evaluations = 2 * _FEWEST  # of the last step

    def length_at(self, pace: float, stiffness: float) -> float | None:
        """Return the length of a step that covers ``pace`` per evaluation, or None if not stiff."""
        length = pace * self._evaluations
        return length if length * stiffness > _STIFF else None

    def longest(self, stiffness: float) -> float:
        """Return the longest step to try. Any is stable."""
        return math.inf

    def step(self, velocity: Velocity, start: Point, length: float, stiffness: float) -> Step:
        """Take a step. Moves are flat vectors, scaled so that the Jacobian is symmetric."""

        def unscaled(move: Array) -> Array:
            return move.reshape(start.state.shape) / self._roots

        def change(moved: Array) -> Array:
            return ((moved - start.velocity) * self._roots).ravel()

        def change_after(move: Array) -> Array:
            return change(velocity(start.time, start.state + unscaled(move)))

        first = (start.velocity * self._roots).ravel()
        if not np.linalg.norm(first):  # at rest, there is no space to span
            rest_point = start._replace(time=start.time + length)
            return Step(rest_point, np.zeros(start.state.shape), lambda _: start.state)
        space = _Space(first)
        while not space.is_full:
            size = self._relative(unscaled(space.next))
            if space.dimension >= _FEWEST and size * space.leak(length) <= _SHARE * self._accuracy:
                break
            space.extend(change_after(_NUDGE / size * space.next) * (size / _NUDGE))
        self._evaluations = space.dimension + 2

        stage = space.integral(first, _STAGE * length, power=0)
        rest = (change_after(stage) - space.times_jacobian(stage)) / _STAGE**2

        def move_by(share: float) -> Array:
            linear = space.integral(first, share * length, power=0)
            return linear + share**2 * space.integral(rest, share * length, power=2)

        move = move_by(1)
        time, state = start.time + length, start.state + unscaled(move)
        end = Point(time, state, velocity(time, state))
        # Taken at the end, the rest would give a step of order 3. The error is the difference.
        rest_at_end = change(end.velocity) - space.times_jacobian(move)
        error = space.integral(rest_at_end - rest, length, power=2)
        return Step(end, unscaled(error), lambda share: start.state + unscaled(move_by(share)))


class _Space:
    """The span of a vector and its products with the Jacobian, by Arnoldi's method."""

    def __init__(self, first: Array):
        self.dimension, self._speed = 0, float(np.linalg.norm(first))
        self._basis = np.empty((_MOST + 1, len(first)))  # orthonormal rows
        self._basis[0] = first / self._speed
        self._jacobian = np.zeros((_MOST + 1, _MOST))  # in that basis
        self.is_full = False

    @property
    def next(self) -> Array:
        """The vector that would join the space next."""
        return self._basis[self.dimension]

    def extend(self, product: Array) -> None:
        """Add ``next``, given its product with the Jacobian."""
        n = self.dimension = self.dimension + 1
        basis, inside, outside = self._basis[:n], np.zeros(n), product
        for _ in range(2):  # a stiff product is so long that one pass leaves much of it inside
            found = basis @ outside
            inside, outside = inside + found, outside - found @ basis
        norm = np.linalg.norm(outside)
        self._jacobian[: n + 1, n - 1], self._basis[n] = [*inside, norm], outside / norm
        self.is_full = n == _MOST or not norm > _CLOSED * np.linalg.norm(inside)

    def leak(self, length: float) -> float:
        """Return how far the linearised path may leave the space, along ``next``."""
        n = self.dimension
        last = self._inside(self._speed * np.eye(n)[0], length, power=0)[-1]
        return float(length * self._jacobian[n, n - 1] * abs(last))

    def times_jacobian(self, vector: Array) -> Array:
        """Return the part in the space of the Jacobian's product with a vector in it."""
        n = self.dimension
        return self._jacobian[:n, :n] @ (self._basis[:n] @ vector) @ self._basis[:n]

    def integral(self, force: Array, length: float, power: int) -> Array:
        """Return y(length), where y(0) = 0 and y′ = Jacobian · y + force · (t/length)^power.

        Outside the space the Jacobian is taken as 0.
        """
        basis = self._basis[: self.dimension]
        inside, plain = basis @ force, length / (power + 1)
        return plain * force + (self._inside(inside, length, power) - plain * inside) @ basis

    def _inside(self, force: Array, length: float, power: int) -> Array:
        """As ``integral``, in the basis. The powers of t/length join y as further unknowns."""
        n = self.dimension
        system = np.diag(np.append(np.zeros(n), np.arange(power, 0, -1)), 1)
        system[:n, :n], system[:n, n] = length * self._jacobian[:n, :n], force / self._speed
        return length * self._speed * expm(system)[:n, -1]
