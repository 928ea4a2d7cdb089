r"""Features by Hermite series, for any mixture of Gaussians with rotation-invariant blocks.

Within a component, a neuron's argument is normal, with some mean c and deviation s. Call a Gaussian
hidden direction, or a block, an *axis*, and let uᵢ² be axis i's share of s². Averaged over its
rotations, the neuron is a series in orthonormal polynomials: Hermite's of order μᵢ along a hidden
direction, and Laguerre's of degree μᵢ/2 in a block's squared norm. Its coefficients are

    φ_μ = a hₙ(c, s) · √(n!/Π μᵢ!) Π uᵢ^μᵢ · Π_blocks √m(μᵢ/2, size),    n = Σ μᵢ,

where hₙ = E σ(c + sG) Heₙ(G)/√n! and m(j, size) = Π_{i<j} (2i + 1)/(size + 2i). The terms with no
block in them are d = ∞. For the square loss the terms are themselves the features, by Parseval.
Any other loss needs the series summed at quadrature nodes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from ..._support import lanes
from ..._support.checks import Array
from ...model import gaussian
from ...model.activations import BaseActivation
from ...model.data import Components
from ...model.losses import Loss
from ..coordinates import Coordinates
from ..features import Features, Response
from .monomials import Arguments, Indices, Monomials, add_up, differentiate
from .quadrature import chi, normal_trapezoid

#: A node that weighs less is dropped. The series is far from its sum there.
_LEAST_WEIGHT = 1e-12
#: The nodes may leave out this share of the mean square of the output and the label.
_MOST_LOST = 1e-5
#: Keeps a neuron's shares defined when it has no variance at all.
_LEAST_DEVIATION = 1e-100


def log_invariant_share(j: Indices, size: int) -> Array:
    """Return log m(j, size): the share of He₂ⱼ(x₁) that rotations within a block leave."""
    return gammaln(j + 0.5) - gammaln(0.5) - gammaln(j + size / 2) + gammaln(size / 2)


@dataclass(frozen=True, eq=False)
class Terms:
    """T terms of the series. Every divisor of a term comes before it."""

    hidden: Indices  # (T, Gaussian hidden directions): μᵢ
    radial: Indices  # (T, B): μᵢ/2
    blocks: tuple[int, ...]

    @cached_property
    def exponents(self) -> Indices:
        """(T, axes): the powers of uᵢ along a hidden direction, and of uᵢ² in a block."""
        return np.hstack([self.hidden, self.radial])

    @cached_property
    def monomials(self) -> Monomials:
        """The products Π uᵢ^μᵢ, each with its order n."""
        orders = self.hidden.sum(axis=1) + 2 * self.radial.sum(axis=1)
        return Monomials.of(self.exponents, orders, self.hidden.shape[1])

    @cached_property
    def sizes(self) -> Array:
        """(T,): the square roots in φ_μ."""
        mu = np.hstack([self.hidden, 2 * self.radial])
        logs = gammaln(self.monomials.orders + 1) - gammaln(mu + 1).sum(axis=1)
        return np.exp((logs + sum(map(log_invariant_share, self.radial.T, self.blocks))) / 2)


@dataclass(frozen=True)
class Series:
    """The coefficients φ_μ in each of C components: C·T numbers for a particle."""

    activation: BaseActivation
    components: Components
    coordinates: Coordinates
    terms: Terms

    def at(self, theta: Array) -> Response:
        """Return the coefficients at J particles."""
        count, terms, monomials = theta.shape[1], self.terms, self.terms.monomials
        m, r, b, a = self.coordinates.split(theta)
        hidden, shifts, roots = monomials.hidden, self.components.shifts, self._roots

        # From here on, the axes of an array are: order or axis, component, particle.
        u = np.zeros((*self._scales.shape[:2], lanes.rounded_up(count)))
        deviations, centre = u[..., :count], np.zeros(u.shape[1:])
        np.multiply(self._scales[:hidden], m[:hidden, None], out=deviations[:hidden])
        radii = np.maximum(r, gaussian.TINY)[:, None]
        np.multiply(self._scales[hidden:], radii, out=deviations[hidden:])
        s = np.maximum(np.sqrt(np.einsum("acj,acj->cj", u, u)), _LEAST_DEVIATION)
        u /= s
        centre[:, :count] = b + shifts @ m if len(m) else b
        at = Arguments(u, s, *self.activation.hermite(centre.ravel(), s.ravel(), len(roots) - 1))

        def values() -> Array:
            h = np.vstack([at.mean, s.ravel() * at.slopes[:-1] / roots[1:, None]])
            table = h.reshape(-1, *s.shape)[monomials.orders] * terms.sizes[:, None, None]
            variables = [*u[:hidden], *u[hidden:] ** 2]
            for variable, powers in zip(variables, terms.exponents.T, strict=True):
                table *= np.polynomial.polynomial.polyvander(variable.T, powers.max()).T[powers]
            return a * table.swapaxes(0, 1)[..., :count].reshape(-1, count)

        def means(weights: Array) -> Array:
            masses, sums = np.zeros(s.shape[1]), np.empty((len(shifts), len(terms.sizes)))
            masses[:count] = weights * a
            add_up(monomials, at, masses, sums, self._scratch())
            return (terms.sizes * sums).ravel()

        def gradient(coefficients: Array) -> Array:
            coefficients = terms.sizes * coefficients.reshape(len(shifts), -1)
            out = np.zeros((len(u) + 2, *s.shape))
            differentiate(monomials, at, coefficients, roots, out, self._scratch())
            gradient = self._to_rows @ out.reshape(-1, s.shape[1])[:, :count]
            gradient[:-1] *= a
            return gradient

        return Response(values, means, gradient)

    def _scratch(self) -> Array:
        return np.zeros((2, len(self.terms.sizes) * lanes.LANES))

    @cached_property
    def _to_rows(self) -> Array:
        """(rows, (A + 2)·C): the chain rule, from what ``differentiate`` gives to the rows of θ."""
        hidden, (axes, components, _) = self.terms.hidden.shape[1], self._scales.shape
        chain = np.zeros((len(self.coordinates.names), axes + 2, components))
        m, r, b, a = self.coordinates.split(chain)
        for axis, row in enumerate([*m[:hidden], *r]):
            row[axis] = self._scales[axis, :, 0]
        m[:, axes], b[axes], a[axes + 1] = self.components.shifts.T, 1, 1
        return chain.reshape(len(chain), -1)

    @cached_property
    def _roots(self) -> Array:
        """√n, up to one more than the highest order in use."""
        return np.sqrt(np.arange(self.terms.monomials.orders.max() + 2))

    @cached_property
    def _scales(self) -> Array:
        """(axes, C, 1): the data's standard deviation along each axis."""
        components, hidden = self.components, self.terms.hidden.shape[1]
        along_hidden = np.full((hidden, len(components.weights)), components.spread)
        return np.vstack([along_hidden, components.scales.T[: len(self.terms.blocks)]])[..., None]


class Nodes(NamedTuple):
    """A quadrature along one axis."""

    polynomials: Array  # (nodes, degrees): the axis's orthonormal polynomials
    weights: Array  # (nodes,)


def laguerre_nodes(size: int, degree: int, spacing: float) -> Nodes:
    """Return a trapezoid rule in the normal score of a block's norm.

    Gauss's rule would need the square of as many nodes to follow a kink in the loss.
    """
    scores, weights = normal_trapezoid(spacing if degree else math.inf)
    x, shape = chi(size, scores) ** 2 / 2, size / 2  # x has the gamma law of this shape
    polynomials = [np.zeros(len(x)), np.ones(len(x))]
    for i in range(degree):
        down, up = math.sqrt(i * max(i + shape - 1, 0)), math.sqrt((i + 1) * (i + shape))
        polynomials.append(((x - 2 * i - shape) * polynomials[-1] - down * polynomials[-2]) / up)
    return Nodes(np.array(polynomials[1:]).T, weights)


def summed_at_nodes(series: Series, axes: Sequence[Nodes], labels: Array, loss: Loss) -> Features:
    """Return a feature for each component and each node of a product of quadratures.

    ``axes`` are those of the series, and last the label's noise. ``labels``
    broadcasts to (C, nodes of the first axis, nodes of the second, …).
    """
    weights = series.components.weights
    for axis in axes:
        weights = np.multiply.outer(weights, axis.weights)
    kept = weights > _LEAST_WEIGHT
    shape = (len(weights), *(axis.polynomials.shape[1] for axis in axes))
    terms = (slice(None), *np.pad(series.terms.exponents, [(0, 0), (0, 1)]).T)

    def along_each_axis(table: Array, transposed: bool) -> Array:
        # The first axis is the longest, so it goes while the others hold degrees, which are few.
        numbered = list(enumerate(axes, start=1))
        for i, axis in reversed(numbered) if transposed else numbered:
            matrix = axis.polynomials.T if transposed else axis.polynomials
            table = np.moveaxis(np.tensordot(matrix, table, (1, i)), 0, i)
        return table

    def to_nodes(coefficients: Array) -> Array:
        table = np.zeros(shape + coefficients.shape[1:])
        table[terms] = coefficients.reshape(len(weights), -1, *coefficients.shape[1:])
        return along_each_axis(table, transposed=False)[kept]

    def from_nodes(u: Array) -> Array:
        table = np.zeros(kept.shape)
        table[kept] = u
        return along_each_axis(table, transposed=True)[terms].ravel()

    def output_at_nodes(coefficients: Array) -> Array:
        output = to_nodes(coefficients)
        if series.activation.has_heavy_tails:  # Parseval's identity shows what the nodes leave out
            square = series.components.weights @ (coefficients**2).reshape(len(weights), -1).sum(1)
            if square - weights[kept] @ output**2 > _MOST_LOST * (square + np.max(labels**2)):
                raise RuntimeError(
                    "the activation grows so fast that the output comes from very rare examples, "
                    "which only the square loss can follow: use that, or smaller weights"
                )
        return output

    def at(theta: Array) -> Response:
        own = series.at(theta)
        return Response(
            lambda: to_nodes(own.values()),
            lambda weights: output_at_nodes(own.means(weights)),
            lambda u: own.gradient(from_nodes(u)),
        )

    return Features(np.broadcast_to(labels, kept.shape)[kept], weights[kept], loss, at)
