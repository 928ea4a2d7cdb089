"""Fit a function by polynomial pieces, and evaluate pieces or hinges in compiled code.

A table turns any Python function into something that compiled code can call, supplies its
derivative, and shows where its kinks are: they end up at the edges of pieces.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import lanes
from .checks import Array
from .compiler import compiled, inlined
from .lanes import LANES, Lanes, load, store

Function = Callable[[Array], Array]

#: The degree of a table's pieces. Their eight coefficients fill one cache line.
DEGREE = 7
#: A function that needs more pieces than this is taken to be noise.
_MOST_PIECES = 50_000
#: A table's cells cover |t| up to this, or its reach if that is less.
_NEAR = 64.0
#: The numbers of cells to a unit of t that are tried in turn.
_CELLS_PER_UNIT = 2 ** np.arange(2, 10)
#: Cells are fine enough once those that need a search add up to this length.
_SEARCHED_LENGTH = 1 / 64
#: A piece on which f is partly NaN is halved until its width is this share of 1 + |t|.
_GAP_RESOLUTION = 1e-3
#: A piece this narrow, as a share of |t| or of 1/100, has too few floats in it to be halved.
_NARROWEST = 1e-15
#: Rounding t moves f by up to this much of |t f′|, over the steps of a short formula.
_ROUNDING = 2e-15
#: No slope above this many times f's size counts towards rounding, or a jump would pass as that.
_STEEPEST = 1e6
#: At a probe, an error of this many tolerances shows a missed feature. Less may be rounding.
_MISSED = 1000
#: Points are evaluated this many at a time, so that they stay in cache.
_CHUNK = 512


class Curve(NamedTuple):
    """A function as compiled code holds it: a table if it has rows, else a sum of hinges.

    A table is NaN on the pieces where its function is.
    """

    constant: float  # the hinges' value left of the first knot
    knots: Array  # (hinges,)
    jumps: Array  # (hinges,): the change of slope at each knot
    rows: Array  # (pieces, DEGREE + 3): right edge, centre, coefficients from the highest
    cells: Array  # (cells + 1, DEGREE + 1): the coefficients again, found without a search
    reach: float  # the curve is valid for |t| <= reach

    def at(self, t: Array) -> tuple[Array, Array]:
        """Return the values and slopes, each of the shape of t."""
        value, slope = self.at_products(np.ones(1), t.ravel())
        return value.reshape(t.shape), slope.reshape(t.shape)

    def at_products(self, factors: Array, t: Array) -> tuple[Array, Array]:
        """Return the values and slopes at each factor times each t, of shape (factors, t)."""
        factors, t = (np.require(x, np.float64, ["C", "W"]) for x in (factors, t))
        # One allocation: several large ones go back to the system, and return as page faults.
        value, slope = np.empty((2, len(factors), lanes.rounded_up(len(t))))
        _fill(self, factors, t, value, slope, np.zeros(_CHUNK))
        return value[:, : len(t)], slope[:, : len(t)]

    def edges(self) -> Array:
        """Return the edges of a table's pieces."""
        right, centre = self.rows[:, 0], self.rows[:, 1]
        return np.concatenate([[2 * centre[0] - right[0]], right[:-1], [self.reach]])

    def gaps(self) -> Array:
        """Return the centres of the pieces on which a table is NaN."""
        return self.rows[np.isnan(self.rows[:, -1]), 1] if len(self.rows) else np.empty(0)


def hinges(constant: float, knots: Array, jumps: Array) -> Curve:
    """Return the curve constant + Σ jump · (t − knot)₊."""
    nothing = np.empty((0, 0))
    return Curve(float(constant), np.array(knots), np.array(jumps), nothing, nothing, np.inf)


def table(
    f: Function, edges: Array, tolerance: float, size: float, probes: Array | None = None
) -> Curve:
    """Return ``f`` as a curve on the range of ``edges``, to within tolerance · (size + |f|).

    A piece is tested at a dozen points, between which a narrow feature can hide. So the pieces
    are halved further until the curve also matches f at all the ``probes``.
    """
    curve = _from_edges(f, refine(f, edges, tolerance, size))
    if probes is None:
        return curve
    exact = f(probes)
    while True:
        value, slope = curve.at(probes)
        allowed = _MISSED * tolerance * (size + np.abs(exact) + np.abs(probes * slope))
        missed, edges = probes[np.abs(value - exact) > allowed], curve.edges()
        if not len(missed):
            return curve
        ends = np.unique(np.searchsorted(edges, missed))
        _check_can_halve(edges[ends - 1], edges[ends])
        edges = np.union1d(edges, (edges[ends - 1] + edges[ends]) / 2)
        curve = _from_edges(f, refine(f, edges, tolerance, size))


def _from_edges(f: Function, edges: Array) -> Curve:
    """Return the table with one polynomial between each two edges."""
    left, right = edges[:-1], edges[1:]
    half_widths = (right - left)[:, None] / 2
    coefficients = _fit(f, left, right, DEGREE) * half_widths ** -np.arange(DEGREE + 1)
    columns = [np.append(right[:-1], np.inf), (left + right) / 2, coefficients[:, ::-1]]
    rows = np.ascontiguousarray(np.column_stack(columns))
    return Curve(0.0, np.empty(0), np.empty(0), rows, _cells(rows, edges), float(edges[-1]))


def _cells(rows: Array, edges: Array) -> Array:
    """Return a row of NaN, and then the pieces' coefficients about the centres of equal cells.

    A cell that no one piece covers has NaN too. The cells are as wide as leaves few of those.
    """
    near = min(_NEAR, edges[-1])
    for per_unit in _CELLS_PER_UNIT:
        grid = np.arange(-near * per_unit, near * per_unit + 1) / per_unit
        piece = np.searchsorted(edges, grid[:-1], side="right") - 1
        is_split = (piece >= 0) & (edges[piece + 1] < grid[1:])
        if is_split.sum() <= per_unit * _SEARCHED_LENGTH:
            break
    cells = lanes.aligned(len(grid), DEGREE + 1)
    cells[1:] = rows[piece, 2:]
    cells[np.append(True, is_split | (piece < 0))] = np.nan
    shift = (grid[:-1] + grid[1:]) / 2 - rows[piece, 1]
    for last in range(DEGREE, 0, -1):  # Taylor's shift, from the piece's centre to the cell's
        for j in range(last):
            cells[1:, j + 1] += shift * cells[1:, j]
    return cells


def refine(f: Function, edges: Array, tolerance: float, size: float) -> Array:
    """Halve the pieces between ``edges`` until a polynomial fits ``f`` on each."""
    left, right, found = edges[:-1], edges[1:], [edges]
    while True:
        halve = _needs_halving(f, left, right, tolerance, size)
        if not halve.any():
            return np.sort(np.concatenate(found))
        left, right = left[halve], right[halve]
        middle = (left + right) / 2
        found.append(middle)
        if sum(map(len, found)) > _MOST_PIECES:
            raise ValueError(
                f"the activation is too rough to tabulate on [{edges[0]:g}, {edges[-1]:g}]: "
                "it oscillates too often there, or is not computed in float64"
            )
        _check_can_halve(left, right)
        left, right = np.append(left, middle), np.append(middle, right)


def _needs_halving(
    f: Function, left: Array, right: Array, tolerance: float, size: float
) -> NDArray[np.bool_]:
    """Tell which pieces miss the tolerance, or hold the edge of a gap where f is NaN."""
    error, exact = _misfit(f, left, (left + right) / 2, right, DEGREE)
    width, distance = right - left, np.maximum(-left, right)
    scale = size + np.abs(exact).max(axis=1)
    slope = np.minimum(np.ptp(exact, axis=1) / width, _STEEPEST * scale)
    misses = error.max(axis=1) > tolerance * scale + _ROUNDING * slope * distance
    partly_nan = np.isnan(error).any(axis=1) & ~np.isnan(exact).all(axis=1)
    return misses | (partly_nan & (width > _GAP_RESOLUTION * (1 + distance)))


def _check_can_halve(left: Array, right: Array) -> None:
    stuck = left[right - left < _NARROWEST * (1e-2 + np.abs(left))]
    if len(stuck):
        raise ValueError(
            f"the activation jumps or has an infinite slope near t = {stuck[0]:z.6f}, "
            "so it has no gradient to follow"
        )


def merge(f: Function, edges: Array, degree: int, tolerance: float, size: float) -> Array:
    """Drop each edge across which one polynomial of this degree fits ``f``. Kinks remain."""
    idle_passes, first = 0, 1
    while idle_passes < 2:  # passes take the odd and the even edges in turn
        inner = np.arange(first, len(edges) - 1, 2)
        error, exact = _misfit(f, edges[inner - 1], edges[inner], edges[inner + 1], degree)
        # Point by point, or a long piece's large values would excuse a kink at its near end.
        spare = np.all(error <= tolerance * (size + np.abs(exact)), axis=1)
        edges = np.delete(edges, inner[spare])
        idle_passes = 0 if spare.any() else idle_passes + 1
        first = 2 if first == 1 else 1
    return edges


def _nodes(left: Array, right: Array, degree: int) -> Array:
    """Return each piece's Chebyshev points, which include its ends, as (pieces, degree + 1)."""
    share = (1 - np.cos(np.pi * np.arange(degree + 1) / degree)) / 2
    return left[:, None] * (1 - share) + right[:, None] * share


def _fit(f: Function, left: Array, right: Array, degree: int) -> Array:
    """Interpolate f on each piece, in rising powers of a variable that runs from −1 to 1."""
    unit = _nodes(np.array([-1.0]), np.array([1.0]), degree)[0]
    return np.linalg.solve(np.vander(unit, increasing=True), f(_nodes(left, right, degree)).T).T


def _misfit(
    f: Function, left: Array, inner: Array, right: Array, degree: int
) -> tuple[Array, Array]:
    """Return the error of one polynomial on [left, right], and f, on both sides of ``inner``.

    Each has a row for each piece.
    """
    t = np.hstack([_nodes(left, inner, degree)[:, 1:], _nodes(inner, right, degree)[:, 1:-1]])
    x = (2 * t - (left + right)[:, None]) / (right - left)[:, None]
    fitted = np.polynomial.polynomial.polyval(x.T, _fit(f, left, right, degree).T, tensor=False).T
    exact = f(t)
    return np.abs(fitted - exact), exact


@compiled(allocates=False)
def _fill(
    curve: Curve, factors: Array, t: Array, value: Array, slope: Array, padded: Array
) -> None:
    """Fill a row of ``value`` and ``slope`` for each factor. LANES must divide a row's length.

    ``padded`` is room for a chunk of points.
    """
    for row in range(len(factors)):
        for start in range(0, len(t), _CHUNK):
            part = slice(start, start + _CHUNK)
            points, values = t[part], value[row][part]
            for i in range(len(points)):
                padded[i] = factors[row] * points[i]
            evaluate(curve, padded[: len(values)], values, slope[row][part])


@inlined
def evaluate(curve: Curve, t: Array, value: Array, slope: Array) -> float:
    """Fill ``value`` and ``slope`` at each t. Return the largest |t| past the reach, or 0.

    LANES must divide the length.
    """
    if len(curve.rows):
        return _search(curve, t, value, slope) if _look_up(curve, t, value, slope) else 0.0
    for h in range(0, len(curve.knots), 2):
        pair, constant = hinge_pair(curve, h), curve.constant
        for i in range(0, len(t), LANES):
            v, s = two_hinges(pair, load(t, i))
            store(value, i, v + load(value, i) if h else v + constant)
            store(slope, i, s + load(slope, i) if h else s)
    return 0.0


@inlined
def hinge_pair(curve: Curve, h: int) -> tuple[float, float, float, float]:
    """Return the knots and jumps of hinges h and h + 1, for a loop to keep in registers."""
    other = min(h + 1, len(curve.knots) - 1)  # a hinge that is absent has no jump
    return curve.knots[h], curve.knots[other], curve.jumps[h], curve.jumps[other] * (other - h)


@inlined
def two_hinges(pair: tuple[float, float, float, float], t: Lanes) -> tuple[Lanes, Lanes]:
    """Return the sum of a pair of hinges, and its slope."""
    knot0, knot1, jump0, jump1 = pair
    rise0, rise1 = lanes.if_above(t, knot0, jump0), lanes.if_above(t, knot1, jump1)
    return rise0 * (t - knot0) + rise1 * (t - knot1), rise0 + rise1


@inlined
def _look_up(curve: Curve, t: Array, value: Array, slope: Array) -> bool:
    """Evaluate from the cells. Tell whether any value is left as NaN."""
    cells, near = curve.cells, min(_NEAR, curve.reach)
    half = (len(cells) - 1) / 2  # the cells on each side of zero
    per_unit, width = half / near, near / half
    starts = slope  # where each cell's coefficients start; slope is free until the second loop
    # Two short loops keep the processor busier than one long chain of lookups.
    for i in range(0, len(t), LANES):
        x = load(t, i)
        right = lanes.ceil(x * per_unit)  # so that an edge belongs to the cell on its left
        row = lanes.if_above(near * near, x * x, right + half)  # row 0 is NaN
        store(starts, i, row * (DEGREE + 1) + lanes.AS_INDEX)
        store(value, i, x - (right - 0.5) * width)
    total = lanes.repeat(0)
    for i in range(0, len(t), LANES):
        z = load(value, i)
        s, second = lanes.gather_pairs(cells, starts, i, 0)
        v = s * z + second
        for power in range(2, DEGREE, 2):
            first, second = lanes.gather_pairs(cells, starts, i, power)
            v, s = _horner(*_horner(v, s, z, first), z, second)
        store(value, i, v)
        store(slope, i, s)
        total = total + v
    return math.isnan(lanes.total(total))


@compiled(allocates=False)
def _search(curve: Curve, t: Array, value: Array, slope: Array) -> float:
    """Replace each NaN from the piece itself. Return the largest |t| past the reach, or 0."""
    rows, beyond = curve.rows, 0.0
    for first in range(0, len(t), LANES):
        if not math.isnan(lanes.total(load(value, first))):
            continue
        for i in range(first, first + LANES):
            if math.isnan(value[i]):
                # Find the first right edge at or past t. np.searchsorted is slow to compile.
                low, high = 0, len(rows) - 1
                while low < high:
                    middle = (low + high) // 2
                    low, high = (middle + 1, high) if rows[middle, 0] < t[i] else (low, middle)
                row = rows[low]
                v, s = row[2], 0.0
                for power in range(DEGREE):
                    v, s = _horner(v, s, t[i] - row[1], row[3 + power])
                value[i], slope[i] = v, s
                if abs(t[i]) > curve.reach:
                    beyond = max(beyond, abs(t[i]))
    return beyond


@inlined
def _horner(value: Lanes, slope: Lanes, z: Lanes, coefficient: Lanes) -> tuple[Lanes, Lanes]:
    return value * z + coefficient, slope * z + value
