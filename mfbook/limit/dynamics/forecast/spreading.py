"""Part the neurons as a diffusion would, with no noise.

A normal population of covariance Σ diffuses at the rate D just as if each neuron had the velocity
D Σ⁻¹ (θ − mean)/2. A whole population is seldom normal: with a = ±1 that velocity would push two
tight clusters apart, and widen neither. So it is taken within groups of neurons that start alike.
"""

from dataclasses import dataclass

import numpy as np

from ...._support.checks import Array
from ...coordinates import Parts
from ...geometry.monomials import Indices

#: Fewer neurons than this have no covariance to speak of, in four or five coordinates.
_LEAST_GROUP = 6
#: Each variance is raised by this share, so that coordinates which move as one can be inverted.
_RIDGE = 1e-6
#: Added to a denominator that vanishes with its numerator.
_GUARD = 1e-100


@dataclass(frozen=True)
class Groups:
    """N neurons, sorted and then cut into groups."""

    order: Indices  # (N,)
    sizes: Indices  # (groups,)

    @classmethod
    def of(cls, start: Parts) -> "Groups":
        """Group the neurons by their a and b. Those with rare values make one group together."""
        _, kinds, counts = np.unique(
            [start.a, start.b], axis=1, return_inverse=True, return_counts=True
        )
        labels = np.where(counts[kinds] >= _LEAST_GROUP, kinds, -1)
        return cls(np.argsort(labels, kind="stable"), np.unique_counts(labels).counts)

    def spreading(self, theta: Array, diffusion: Array, step: float) -> Array:
        """Return the velocity that stands in for a ``diffusion``. All are shaped like θ.

        For each row, a neuron counts as much as it is kicked in that row. No group is narrower
        than the single kick of one ``step``.
        """
        kicked = np.flatnonzero(diffusion.any(axis=1))[:, None], self.order
        points, rate = theta[kicked], diffusion[kicked]
        shares = rate / (self._to_members(self._sums(rate)) + _GUARD)

        # From here on, the first axis is the row whose shares weigh the neurons.
        offsets = points - self._to_members(self._sums(shares[:, None] * points))
        covariance = self._sums((shares[:, None] * offsets)[:, :, None] * offsets[:, None])
        variances = np.einsum("wrrg->wrg", covariance)  # a view
        variances += _RIDGE * variances + step * self._sums(shares[:, None] * rate) + _GUARD
        precision = np.einsum("wgwr->wrg", np.linalg.inv(np.moveaxis(covariance, -1, 1)))

        velocity = np.zeros(theta.shape)
        velocity[kicked] = rate / 2 * (self._to_members(precision) * offsets).sum(axis=1)
        return velocity

    def _sums(self, values: Array) -> Array:
        return np.add.reduceat(values, np.cumsum(self.sizes) - self.sizes, axis=-1)

    def _to_members(self, values: Array) -> Array:
        return values.repeat(self.sizes, axis=-1)
