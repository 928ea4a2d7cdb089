"""Averages of a function of a few normal variables, with kinks or jumps anywhere.

The variables are integrated one inside another. Along each line, a panel is halved until a
polynomial fits the integrand on it, so panels crowd at a kink whichever way the kink runs.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import NDArray
from scipy.special import chdtrc

from .._support.checks import Array
from .._support.compiler import compiled
from . import gaussian

#: The misfit allowed in one panel, as a share of the function's size, for 1, 2 and 3 variables.
#: A coefficient's error is about as large at a jump, and far less where the function is smooth.
#: A tighter one would chase the rounding errors of a function that works in float32.
_TOLERANCES = {1: 1e-9, 2: 1e-8, 3: 1e-5}
#: The most variables that can be integrated in about a second.
MOST_VARIABLES = max(_TOLERANCES)
#: The function's size is its mean absolute value at this many random points.
_TRIAL_POINTS = 4096
#: The largest share of a mean square that may lie beyond the rules.
_BEYOND = 1e-6
#: The nodes in a panel, and the phase of a wave, in radians, that they integrate to about 10⁻¹⁰.
_NODES, _PHASE = 12, 13.0
#: A panel's end nodes are moved in by this share of its width.
_HAIR = 1e-14
#: The widest panel. It is a power of 2, so that panels end at the round numbers where kinks lie.
_WIDEST = 2.0
#: An outer line is refined on the inner coefficients below this degree. They show every kink.
_WATCHED = 3
#: The most numbers held for one batch of panels.
_BATCH = 2**19
#: A line that needs more panels than this at once is given up.
_MOST_PANELS = 2**13

#: Maps points of shape (n, k) to values of shape (C, n).
Function = Callable[[Array], Array]


def hermite_coefficients(f: Function, k: int, degree: int) -> Array:
    """Return E f(G) ∏ᵢ He_αᵢ(Gᵢ)/√αᵢ! for each αᵢ ≤ degree, where G is standard normal in ℝᵏ.

    ``f`` maps points of shape (n, k) to values of shape (C, n). The result has the shape
    (C, degree + 1, ..., degree + 1).
    """
    if k > MOST_VARIABLES:
        raise ValueError(f"k must be at most {MOST_VARIABLES} for an exact average, not {k}")
    coefficients = _expanding(f, k, degree).integrate(np.empty((1, 0)))[0]
    return coefficients.T[(slice(None),) + (slice(degree + 1),) * k].copy()


def panel_edges(f: Function) -> Array:
    """Return points between which a function of one variable is as good as a polynomial."""
    edges: list[Array] = []
    _expanding(f, k=1, degree=0).integrate(np.empty((1, 0)), edges.append)
    return np.unique(np.concatenate(edges))


def _expanding(f: Function, k: int, degree: int) -> "_Nest":
    trial = f(_trial_points(k))
    tolerance = _TOLERANCES[k] * _size(trial)
    # The density times any He_m/√m! is below exp(−g²/4).
    return _Nest(f, len(trial), k, max(degree, _WATCHED - 1), tolerance, gaussian.SPAN, decay=1 / 4)


def mean_squares(f: Function, k: int) -> Array:
    """Return E f(G)², of shape (C,). Refuse a function that still matters where the rules end."""
    points = _trial_points(k)
    rim = gaussian.SPAN * points / np.linalg.norm(points, axis=1, keepdims=True)
    beyond = np.mean(f(rim) ** 2) * chdtrc(k, gaussian.SPAN**2)
    if beyond > _BEYOND * _size(f(points) ** 2):
        raise ValueError(
            f"the target grows too fast: E y² depends on inputs over {gaussian.SPAN:g} standard "
            "deviations out, which no run would meet"
        )
    return hermite_coefficients(lambda g: f(g) ** 2, k, 0).ravel()


def _trial_points(k: int) -> Array:
    return np.random.default_rng(0).standard_normal((_TRIAL_POINTS, k))


def _size(values: Array) -> float:
    return float(np.abs(values).mean()) or 1.0


def rough_mean(f: Callable[[Array], Array], k: int, tolerance: float, span: float) -> float:
    """Return E f(G) over ‖G‖ < span, allowing the misfit ``tolerance`` in each panel."""
    nest = _Nest(lambda g: f(g)[None], 1, k, 0, tolerance, span, decay=1 / 2)
    return float(nest.integrate(np.empty((1, 0))).item())


@dataclass(frozen=True)
class _Nest:
    """One nested integration of the C = ``outputs`` values of ``f``, over the ball of radius span.

    A panel at distance ρ from the origin is halved while its misfit, times its width and
    exp(−decay·ρ²), is above the tolerance.
    """

    f: Function
    outputs: int
    k: int
    degree: int
    tolerance: float
    span: float
    decay: float

    def integrate(self, fixed: Array, tell: Callable[[Array], None] | None = None) -> Array:
        """Integrate over the later variables, given each row of the first j in ``fixed``, (n, j).

        The result has the shape (n, degree + 1, ..., degree + 1, C), with k − j middle axes,
        the last variable's first. ``tell`` is given the left ends of the panels that are tried.
        """
        inner = self._inner_shape(fixed)
        sums = np.zeros((len(fixed), self.degree + 1, math.prod(inner)))
        line, left, width = self._first_panels(fixed)
        batch = max(1, _BATCH // (_NODES * max(sums.shape[1:])))
        while len(line):
            if np.bincount(line).max() > _MOST_PANELS or width < np.finfo(float).eps:
                raise ValueError("the target is too rough to integrate, or is not bounded")
            if tell:
                tell(left)
            batches = [slice(start, start + batch) for start in range(0, len(line), batch)]
            rough = np.concatenate(
                [self._add(sums, fixed, line[i], left[i], width) for i in batches]
            )
            width /= 2
            line, left = np.repeat(line[rough], 2), (left[rough, None] + [0, width]).ravel()
        return np.moveaxis(sums.reshape(len(fixed), -1, *inner), 1, -2)

    def _inner_shape(self, fixed: Array) -> tuple[int, ...]:
        """Return the shape of the integrand along a line, which is what the inner lines give."""
        return (self.degree + 1,) * (self.k - fixed.shape[1] - 1) + (self.outputs,)

    def _first_panels(self, fixed: Array) -> tuple[NDArray[np.intp], Array, float]:
        """Return the line and left end of each panel that meets the ball, and their width."""
        frequency = math.sqrt(self.degree or 1)  # that of He_degree, in radians a unit
        width = min(_WIDEST, 2.0 ** math.floor(math.log2(_PHASE / frequency)))
        count = math.ceil(self.span / width)
        ends = width * np.arange(-count, count, dtype=np.float64)
        nearest = (fixed**2).sum(axis=1)[:, None] + np.minimum(ends**2, (ends + width) ** 2)
        line, panel = np.nonzero(nearest < self.span**2)
        return line, ends[panel], width

    def _add(
        self, sums: Array, fixed: Array, line: NDArray[np.intp], left: Array, width: float
    ) -> NDArray[np.bool_]:
        """Add to ``sums`` the panels on which a polynomial fits. Tell which the others are."""
        nodes, weights, last_terms = _lobatto()
        distinct, which = np.unique(left, return_inverse=True)  # the lines share most panels
        g = distinct[:, None] + width * nodes
        points = np.column_stack([np.repeat(fixed[line], _NODES, axis=0), g[which].ravel()])
        values = self.f(points).T if points.shape[1] == self.k else self.integrate(points)
        values = values.reshape(len(line), _NODES, *self._inner_shape(fixed))

        watched = values[(slice(None),) * 2 + (slice(_WATCHED),) * (values.ndim - 3)]
        misfit = np.abs(np.tensordot(last_terms, watched, (1, 1))).reshape(2, len(line), -1)
        distance = (fixed[line] ** 2).sum(axis=1) + (g**2).min(axis=1)[which]
        rough = misfit.max(axis=(0, 2)) * width * np.exp(-self.decay * distance) > self.tolerance

        basis = _hermite_values(g, width * weights * gaussian.density(g), self.degree)
        terms = basis[which[~rough]] @ values.reshape(len(line), _NODES, -1)[~rough]
        lines, starts = np.unique(line[~rough], return_index=True)
        sums[lines] += np.add.reduceat(terms, starts)
        return rough


@cache
def _lobatto() -> tuple[Array, Array, Array]:
    """Return nodes and weights on (0, 1), and the rows that give a fit's last two terms.

    Lobatto's nodes include the ends, so no kink can hide beside one. Here the ends are moved in
    by a hair, so that a jump which lies exactly between two panels troubles neither.
    """
    last = legendre.Legendre.basis(_NODES - 1)
    x = np.concatenate([[-1], last.deriv().roots().real, [1]])
    weights = 1 / (_NODES * (_NODES - 1) * last(x) ** 2)
    last_terms = np.linalg.inv(legendre.legvander(x, _NODES - 1))[-2:]
    return np.clip((x + 1) / 2, _HAIR, 1 - _HAIR), weights, last_terms


@compiled()
def _hermite_values(g: Array, weights: Array, degree: int) -> Array:
    """Return weights · He_m(g)/√m!, as (panels, degree + 1, nodes), for g of (panels, nodes)."""
    h = np.empty((len(g), degree + 1, g.shape[1]))
    for panel in range(len(g)):
        for node in range(g.shape[1]):
            h[panel, 0, node] = weights[panel, node]
        for m in range(degree):
            down, up = math.sqrt(m), 1 / math.sqrt(m + 1)
            for node in range(g.shape[1]):
                before = h[panel, max(m - 1, 0), node]
                h[panel, m + 1, node] = (g[panel, node] * h[panel, m, node] - down * before) * up
    return h
