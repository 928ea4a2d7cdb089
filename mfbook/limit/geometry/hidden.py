"""Teachers and mixtures: particles (m, r₂, b, a), at a cost that does not depend on d.

A corner of the cube is a component of its own. Along a Gaussian hidden direction the features are
Hermite coefficients. Unlike values at nodes of z, these stay smooth in θ as r₂ → 0, even for a
kinked activation, and they cost one Gaussian average a particle.
"""

import math
from functools import cached_property, lru_cache

import numpy as np

from ..._support.checks import Array
from ...model import gaussian
from ...model.data import Symmetric
from ...model.expansion import panel_edges
from ...model.neurons import Law
from ...model.problem import Problem
from .base import GROWTH
from .blocks import Blocks
from .quadrature import LAST_SCORE, normal_trapezoid
from .series import Nodes, Terms, log_invariant_share

#: The cube has 2ᵏ components, and the series in k Gaussian directions has degreeᵏ/k! terms.
_MOST_ON_THE_CUBE, _MOST_GAUSSIAN = 6, 3
#: The degree of the series in the hidden directions at level 0.
_FIRST_DEGREE = 8
#: The levels for k = 1, 2 and 3, which are judged against degrees up to 692, 205 and 61.
_LEVELS = {1: 10, 2: 7, 3: 4}
#: A radial term that rotations leave a share m of needs this power of m times the degree. The tail
#: of a kink's series falls like degree⁻³ᐟ², so its tail is then smaller than the first term's.
_DEGREE_POWER = 0.25
#: Panels along each hidden direction, for each degree of the series, for k = 1, 2 and 3.
_PANELS = {1: 2, 2: 1.25, 3: 0.5}
#: The nodes in each panel.
_PANEL_NODES = 4
#: Where the label is constant, even nodes serve. Over the root of the degree, this spacing puts
#: three in each wave of the highest polynomial.
_SPACING_OF_DEGREE_ONE = 2.0


class Hidden(Blocks):
    """The series of ``Blocks``, with terms in the hidden directions too."""

    def __post_init__(self) -> None:
        k = self.data.k
        if k > _MOST_ON_THE_CUBE or self._gaussian_directions > _MOST_GAUSSIAN:
            raise ValueError(
                f"k = {k} is too many hidden directions for the limit, which takes up to "
                f"{_MOST_GAUSSIAN} Gaussian ones, or {_MOST_ON_THE_CUBE} on the cube: use sgd"
            )

    @classmethod
    def takes(cls, problem: Problem, biased: bool) -> bool:
        return isinstance(problem.data, Symmetric)

    @property
    def _gaussian_directions(self) -> int:
        return self.data.k if self.data.components.spread else 0

    @property
    def levels(self) -> int:
        return _LEVELS.get(self._gaussian_directions, super().levels)

    @cached_property
    def _label_edges(self) -> Array:
        """Points that crowd at the label's kinks and jumps, if there is a single direction."""
        return panel_edges(self.data.label_at) if self.data.k == 1 else np.empty(0)

    def law(self, theta: Array, weights: Array) -> Law:
        m, r, b, a = self.coordinates.split(theta)
        return Law(r.sum(axis=0), weights, b, a, m.T)  # with k = d there is no row of radii

    def terms(self, level: int) -> Terms:
        return _with_hidden(super().terms(level), self._gaussian_directions, level)

    def label_terms(self, terms: Terms) -> Array:
        if not self._gaussian_directions:
            return super().label_terms(terms)
        return self.data.label_coefficients(int(terms.hidden.max()))[:, *terms.hidden.T]

    def hidden_nodes(self, terms: Terms) -> tuple[list[Nodes], Array]:
        k = self._gaussian_directions
        if not k:
            return super().hidden_nodes(terms)
        degree = int(terms.hidden.max())
        if k > 1 and self.data.components.labels is not None:
            scores, weights = normal_trapezoid(_SPACING_OF_DEGREE_ONE / math.sqrt(degree))
        else:
            scores, weights = _panels(k, degree, self._label_edges)
        grid = np.array(np.meshgrid(*[scores] * k, indexing="ij"))
        labels = self.data.label_at(grid.reshape(k, -1).T).reshape(-1, *grid.shape[1:])
        return [Nodes(gaussian.hermite_polynomials(scores, degree).T, weights)] * k, labels


@lru_cache(maxsize=16)
def _with_hidden(radial: Terms, k: int, level: int) -> Terms:
    """Return each radial term times each Hermite polynomial in k directions, up to a degree."""
    if not k:
        return radial
    hidden = []
    for powers in radial.radial:
        share = math.exp(sum(map(log_invariant_share, powers, radial.blocks)))
        degree = round(_FIRST_DEGREE * GROWTH**level * share**_DEGREE_POWER)
        cube = np.indices([degree + 1] * k).reshape(k, -1).T
        cube = cube[np.argsort(cube.sum(axis=1), kind="stable")]
        hidden.append(cube[cube.sum(axis=1) <= degree])
    repeated = np.repeat(radial.radial, list(map(len, hidden)), axis=0)
    return Terms(np.vstack(hidden), repeated, radial.blocks)


def _panels(k: int, degree: int, cuts: Array) -> tuple[Array, Array]:
    """Return nodes and weights for one of k directions, on even panels that are cut further.

    One always ends at 0, where targets often kink.
    """
    edges = np.linspace(-LAST_SCORE, LAST_SCORE, 2 * math.ceil(_PANELS[k] * degree / 2) + 1)
    edges = np.union1d(edges, cuts[np.abs(cuts) < LAST_SCORE])
    scores, weights = gaussian.panels(edges, np.empty((0, 1)), _PANEL_NODES)
    weights = (weights * gaussian.density(scores)).ravel()
    return scores.ravel(), weights / weights.sum()
