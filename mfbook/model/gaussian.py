"""The standard normal G: draws of it, and averages by a quadrature that respects kinks.

Gauss–Hermite converges slowly on a kinked function. These rules are Gauss–Legendre on panels
that end at the kinks.
"""

import math
from functools import cache

import numpy as np

from .._support.checks import Array
from .._support.compiler import compiled

#: The rules cover |G| ≤ SPAN, which leaves out a mass of 10⁻²³. Heavy tails need more.
SPAN = 10.0
#: The normal density is zero in float64 soon after this.
UNDERFLOW = 37.0
#: The least standard deviation used: a neuron with w = 0 is given this one.
TINY = 1e-12
#: Taylor's coefficients, as many as a sine needs to be exact to rounding on |t| ≤ π/2.
INVERSE_FACTORIALS = np.array([1 / math.factorial(n) for n in range(22)])
#: Normals are drawn this many at a time, to stay in cache. A seed's draws depend on it.
_PIECE = 2**15


def density(z: Array) -> Array:
    """Return the standard normal density."""
    return np.exp(-z * z / 2) / math.sqrt(2 * math.pi)


def normals(rng: np.random.Generator, out: Array) -> Array:
    """Fill a contiguous array with standard normals, nearly twice as fast as NumPy's method.

    This is the Box–Muller transform, with a sine and cosine that the compiler can vectorise.
    """
    for start in range(0, out.size, _PIECE):
        piece = out.reshape(-1)[start : start + _PIECE]
        pairs = (len(piece) + 1) // 2
        _box_muller(rng.standard_exponential(pairs), rng.random(pairs), piece)
    return out


@compiled(allocates=False)
def _box_muller(exponential: Array, uniform: Array, out: Array) -> None:
    """Make two normals of each exponential and uniform draw. This overwrites the draws."""
    for i in range(len(uniform)):
        half = math.pi * (uniform[i] - 0.5)  # half the angle, where Taylor's series is short
        cos, sin, minus_square = 0.0, 0.0, -half * half
        for n in range(20, -1, -2):
            cos = cos * minus_square + INVERSE_FACTORIALS[n]
            sin = sin * minus_square + INVERSE_FACTORIALS[n + 1]
        sin *= half
        radius = math.sqrt(2 * exponential[i])
        exponential[i] = radius * (cos * cos - sin * sin)
        uniform[i] = radius * 2 * sin * cos
    for i in range(len(out) // 2):
        out[2 * i], out[2 * i + 1] = exponential[i], uniform[i]
    if len(out) % 2:
        out[-1] = exponential[-1]


def reach(b: Array, s: Array, span: float = SPAN) -> float:
    """Return the largest |b + sG| for |G| ≤ span."""
    return float((np.abs(b) + span * s).max(initial=0))


@cache
def _legendre(nodes: int) -> tuple[Array, Array]:
    """Return the Gauss–Legendre rule on the interval from 0 to 1, as two columns."""
    x, weights = np.polynomial.legendre.leggauss(nodes)
    return (x[:, None] + 1) / 2, weights[:, None] / 2


def panels(grid: Array, cuts: Array, nodes: int = 10) -> tuple[Array, Array]:
    """Return Gauss–Legendre nodes and weights on the panels between the points of ``grid``.

    ``cuts``, of shape (cuts, n), cuts the panels further in n ways. Each way gives one column.
    """
    columns = cuts.shape[1]
    # A cut outside the grid becomes an empty panel at its end, unless no column needs that row.
    inside = np.sort(np.where((grid[0] < cuts) & (cuts < grid[-1]), cuts, grid[-1]), axis=0)
    inside = inside[(inside < grid[-1]).any(axis=1)]
    shared = np.broadcast_to(grid[:, None], (len(grid), columns))
    edges = np.sort(np.vstack([shared, inside]), axis=0)[:, None]  # (panels + 1, 1, n)
    widths = np.diff(edges, axis=0)
    x, weights = _legendre(nodes)
    return (edges[:-1] + widths * x).reshape(-1, columns), (widths * weights).reshape(-1, columns)


def rule(cuts: Array, span: float = SPAN) -> tuple[Array, Array]:
    """Return nodes and weights for E F(G) over |G| ≤ span, where F is smooth between cuts.

    Each column of ``cuts`` gives a column of nodes and one of weights.
    """
    g, weights = panels(np.linspace(-span, span, math.ceil(span) + 1), cuts)
    return g, weights * density(g)


def hermite_polynomials(g: Array, degree: int) -> Array:
    """Return the orthonormal polynomials He_m(g)/√m! for m ≤ degree, along a new first axis."""
    h = [np.zeros(g.shape), np.ones(g.shape)]
    for m in range(degree):
        h.append((g * h[-1] - math.sqrt(m) * h[-2]) / math.sqrt(m + 1))
    return np.array(h[1:])
