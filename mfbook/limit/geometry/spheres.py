r"""Isotropic Gaussians with no bias: particles (r, a), and features by quadrature over ‖x‖.

Averaged over its direction, a neuron of radius r answers an example x with
a · g(r ‖x‖ / √d), where g(t) = E σ(t √d u₁) and u is uniform on the unit sphere. So there is
one feature for each class and each node of ‖x‖. At d = ∞, √d u₁ is normal and one node is left.
"""

import math
from functools import cache

import numpy as np
from scipy.optimize import newton
from scipy.special import ndtr

from ..._support import tables
from ..._support.checks import Array
from ...model import gaussian
from ...model.activations import BaseActivation, first_edges, round_reach
from ...model.data import Gaussians
from ...model.problem import Problem
from ..features import Features, Response
from .base import GROWTH
from .blocks import Blocks
from .quadrature import LAST_SCORE, chi

#: The spacing of the nodes at level 0, in the normal score of ‖x‖.
_FIRST_SPACING = 1.2
#: Each level has GROWTH times the nodes in the middle, but only this many times in the tails,
_TAIL_GROWTH = 1.15
#: where a kink's error weighs little. The middle is a bell of this standard deviation.
_MIDDLE = 1.8
#: g is tabulated to this share of the activation's size, below every solver's least tolerance.
_TABLE_TOLERANCE = 1e-12
#: The angle's range is cut into this many panels, and at the activation's kinks.
_PANELS = 10
#: g is computed at this many points at a time, so that their nodes stay in cache.
_BATCH = 256


class Spheres(Blocks):
    """Each particle is the uniform law on a sphere.

    The nodes of ‖x‖ would stop short of a heavy tail such as exp's, so that keeps the series.
    """

    @classmethod
    def takes(cls, problem: Problem, biased: bool) -> bool:
        data = problem.data
        return isinstance(data, Gaussians) and len(data.blocks) == 1 and data.d > 1 and not biased

    @property
    def default_tolerance(self) -> float:
        """With the radius as the only coordinate, two more digits cost little."""
        return super().default_tolerance if self.problem.output_weights else 1e-5

    @property
    def levels(self) -> int:
        if self.problem.activation.has_heavy_tails:
            return super().levels
        return 17  # the last is judged against 5,000 nodes a class

    def features(self, level: int) -> Features:
        if self.problem.activation.has_heavy_tails:
            return super().features(level)
        if self.infinite_d:
            d, norms, weights = math.inf, np.ones(1), np.ones(1)
        else:
            scores, weights = _scores(level)
            d, norms = self.data.d, chi(self.data.d, scores) / self.data.d**0.5
        components = self.data.components
        stretch = np.outer(components.scales, norms).ravel()  # (Q,): ‖x‖/√d

        def at(theta: Array) -> Response:
            _, r, _, a = self.coordinates.split(theta)
            curve = sphere_average(self.problem.activation, d, stretch.max() * r.max())
            value, slope = curve.at_products(stretch, r[0])  # (Q, J)

            def gradient(u: Array) -> Array:
                return self.coordinates.join(r=a * ((u * stretch) @ slope), a=u @ value)

            return Response(lambda: a * value, lambda p: value @ (a * p), gradient)

        labels = np.repeat(self.data.label_coefficients(0), len(norms))
        weights = np.outer(components.weights, weights).ravel()
        return Features(labels, weights, self.problem.loss_function, at)


@cache
def _scores(level: int) -> tuple[Array, Array]:
    """Return normal scores and their weights: a trapezoid rule in the index of the node."""
    tail, middle = (growth**level / _FIRST_SPACING for growth in (_TAIL_GROWTH, GROWTH))
    extra = (middle - tail) * math.sqrt(2 * math.pi)

    def nodes_per_unit(score: Array) -> Array:
        return tail + extra * gaussian.density(score / _MIDDLE)

    def index(score: Array) -> Array:
        return tail * score + extra * _MIDDLE * (ndtr(score / _MIDDLE) - 0.5)

    last = index(np.array([LAST_SCORE])).item() // 1
    indices = np.arange(-last, last + 1)
    scores = newton(lambda z: index(z) - indices, indices / middle, nodes_per_unit, tol=1e-12)
    weights = gaussian.density(scores) / nodes_per_unit(scores)
    return scores, weights / weights.sum()


def sphere_average(activation: BaseActivation, d: float, reach: float) -> tables.Curve:
    """Return g as a table on [0, reach] or more."""
    key = ("sphere", d, round_reach(reach))
    if key not in activation.memo:

        def g(t: Array) -> Array:
            s = np.maximum(t.ravel(), 1e-100)  # at 0 the cuts would be undefined
            if d == math.inf:
                return activation.hermite(0 * s, s, 1)[0].reshape(t.shape)
            breaks = activation.breaks(gaussian.SPAN * s.max())
            batches = np.array_split(s * math.sqrt(d), len(s) // _BATCH + 1)
            means = [_over_angles(activation, breaks, d, lengths) for lengths in batches]
            return np.concatenate(means).reshape(t.shape)

        edges = first_edges(reach)
        activation.memo[key] = tables.table(g, edges[edges >= 0], _TABLE_TOLERANCE, activation.size)
    return activation.memo[key]


def _over_angles(activation: BaseActivation, breaks: Array, d: float, lengths: Array) -> Array:
    """Return E σ(length · u₁). With u₁ = sin α, the density of α is smooth: cos^(d−2) α."""
    widest = min(math.pi / 2, gaussian.SPAN / math.sqrt(d))
    cuts = np.arcsin(np.clip(breaks[:, None], -lengths, lengths) / lengths)
    angles, weights = gaussian.panels(np.linspace(-widest, widest, _PANELS + 1), cuts)
    sines = np.sin(angles)
    weights *= np.exp((d - 2) / 2 * np.log1p(-np.minimum(sines**2, np.nextafter(1, 0))))
    return (weights * activation(lengths * sines)).sum(axis=0) / weights.sum(axis=0)
