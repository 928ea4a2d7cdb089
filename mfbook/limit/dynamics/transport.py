"""Move weighted particles at the velocity −2∇Ψ_λ. Every noiseless flow is this one ODE."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..._support.checks import Array
from ..._support.threads import in_parallel
from ...model.rates import Rates
from ..features import Features, Response
from ..landscape import Landscape
from .cusps import Cusps
from .stepping import Ode, path

#: Particles are taken about this many at a time. Fewer do not pay for waking a thread.
_GROUP = 4096


def in_groups(features: Features) -> Features:
    """Return the same features, computed for groups of particles on all cores."""

    def at(theta: Array) -> Response:
        count = theta.shape[1] // _GROUP
        if count < 2:
            return features.at(theta)
        groups = in_parallel(features.at, np.array_split(theta, count, axis=1))

        def means(weights: Array) -> Array:
            pairs = list(zip(groups, np.array_split(weights, count), strict=True))
            return np.sum(in_parallel(lambda pair: pair[0].means(pair[1]), pairs), axis=0)

        return Response(
            lambda: np.hstack([group.values() for group in groups]),
            means,
            lambda u: np.hstack(in_parallel(lambda group: group.gradient(u), groups)),
        )

    return replace(features, at=at)


@dataclass
class Transport:
    """The ODE of some weighted particles: each coordinate moves at its rate times −2∇Ψ_λ."""

    landscape: Landscape
    weights: Array  # (J,)
    rates: Rates
    cusps: Cusps | None
    #: How often the velocity has been computed.
    evaluations: int = 0

    def measure(self, theta: Array) -> tuple[float, float]:
        """Return the risk, and the rate at which the objective falls."""
        risk, gradient = self._field(theta)
        coordinates = self.landscape.coordinates
        radii, rates = coordinates.radii, coordinates.per_row(*self.rates)[coordinates.trained]
        gradient[radii][(theta[radii] == 0) & (gradient[radii] > 0)] = 0  # held on a cusp
        return risk, float(4 * rates @ gradient**2 @ self.weights)

    def path(self, start: Array, times: Array, accuracy: float) -> Iterator[Array]:
        """Yield θ at each time.

        The state is the rows that move, each over the root of its rate. In those coordinates the
        flow is a plain gradient flow, whatever the rates.
        """
        coordinates = self.landscape.coordinates
        rates = coordinates.per_row(*self.rates)
        moving = rates > 0
        if not moving.any():
            return (start for _ in times)
        roots, of_trained = np.sqrt(rates[moving, None]), moving[coordinates.trained]

        def theta_of(state: Array) -> Array:
            theta = start.copy()
            theta[moving] = roots * state
            return theta

        def velocity(time: float, state: Array) -> Array:
            self.evaluations += 1
            return -2 * roots * self._field(theta_of(state))[1][of_trained]

        radii = coordinates.radii if self.rates.w else slice(0)
        ode = Ode(velocity, self.weights, radii, is_gradient=True)
        return map(theta_of, path(ode, start[moving] / roots, times, accuracy))

    def _field(self, theta: Array) -> tuple[float, Array]:
        """Return the risk, and the gradient that the particles follow."""
        risk, gradient = self.landscape.field(theta, self.weights)
        if self.cusps:
            self.cusps.slow(theta, gradient)
        return risk, gradient
