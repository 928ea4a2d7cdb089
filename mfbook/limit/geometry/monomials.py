"""Sum a Hermite series over particles, and find its gradient, with no array of terms by particles.

A term is hₙ times a monomial in the shares u, as series.py says. Each monomial is an earlier one
times one variable: a u along a hidden direction, or a u² in a block. So a table of all T of them,
for a few particles at a time, costs T products and stays in cache.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._support import lanes
from ..._support.checks import Array
from ..._support.compiler import compiled, inlined
from ..._support.lanes import LANES, Lanes, load, store

Indices = NDArray[np.intp]


class Monomials(NamedTuple):
    """T monomials in the variables of A axes. Term 0 is the constant."""

    parents: Indices  # (T,): the earlier term of which each is a multiple
    axes: Indices  # (T,): the variable by which it is multiplied
    orders: Indices  # (T,): n
    hidden: int  # the number of leading axes whose variable is u, and not u²

    @classmethod
    def of(cls, exponents: Indices, orders: Indices, hidden: int) -> "Monomials":
        """Take exponents of shape (T, A), in which every divisor of a term comes before it."""
        rows = [tuple(row) for row in exponents.tolist()]
        index = {row: t for t, row in enumerate(rows)}
        parents, axes = np.zeros((2, len(rows)), np.intp)
        for t, row in enumerate(rows[1:], start=1):
            axis = next(i for i, power in enumerate(row) if power)
            parents[t], axes[t] = index[(*row[:axis], row[axis] - 1, *row[axis + 1 :])], axis
        return cls(parents, axes, orders, hidden)


class Arguments(NamedTuple):
    """J neurons' arguments c + sG in each of C components. LANES must divide J."""

    u: Array  # (A, C, J)
    s: Array  # (C, J)
    mean: Array  # (C·J,): h₀
    #: (orders, C·J): the coefficients of σ′. By Stein's lemma, hₙ = s · slopes[n − 1] / √n.
    slopes: Array


@inlined
def _tabulate(terms: Monomials, at: Arguments, first: int, table: Array) -> None:
    """Fill the table for LANES arguments, from the ``first`` in a flattened (C, J)."""
    store(table, 0, lanes.repeat(1.0))
    for t in range(1, len(terms.orders)):
        variable = _variable(terms, at, terms.axes[t], first)
        store(table, t * LANES, load(table, terms.parents[t] * LANES) * variable)


@inlined
def _variable(terms: Monomials, at: Arguments, axis: int, first: int) -> Lanes:
    u = load(at.u, axis * at.s.size + first)
    return u if axis < terms.hidden else u * u


@compiled(allocates=False)
def add_up(terms: Monomials, at: Arguments, masses: Array, sums: Array, scratch: Array) -> None:
    """Fill ``sums``, (C, T), with each term's sum over particles of these ``masses``, (J,).

    ``scratch`` is zeros, of shape (2, T·LANES).
    """
    (components, count), table, totals = at.s.shape, scratch[0], scratch[1]
    for c in range(components):
        for j in range(0, count, LANES):
            first, mass = c * count + j, load(masses, j)
            _tabulate(terms, at, first, table)
            store(totals, 0, load(totals, 0) + mass * load(at.mean, first))
            mass = mass * load(at.s, first)
            for t in range(1, len(terms.orders)):
                term = load(table, t * LANES) * load(at.slopes[terms.orders[t] - 1], first)
                store(totals, t * LANES, load(totals, t * LANES) + mass * term)
        for t in range(len(terms.orders)):
            sums[c, t] = lanes.total(load(totals, t * LANES)) / math.sqrt(max(terms.orders[t], 1))
            store(totals, t * LANES, lanes.repeat(0.0))


@compiled(allocates=False)
def differentiate(
    terms: Monomials, at: Arguments, coefficients: Array, roots: Array, out: Array, scratch: Array
) -> None:
    """Evaluate the series with these ``coefficients``, (C, T), and its derivatives.

    ``out`` is zeros, of shape (A + 2, C, J). It receives the derivatives in each deviation s·u and
    in the centre c, and then the value. ``roots[n]`` is √n, and ``scratch`` is as in ``add_up``.
    The derivatives go in reverse: each term hands its own, the adjoint, on to its parent.
    """
    size, axes, table, adjoints = at.s.size, len(at.u), scratch[0], scratch[1]
    for first in range(0, size, LANES):
        _tabulate(terms, at, first, table)
        own, over_s = coefficients[first // at.s.shape[1]], lanes.repeat(0.0)
        along_c, along_s = own[0] * load(at.slopes[0], first), own[0] * load(at.slopes[1], first)
        for t in range(len(terms.orders) - 1, 0, -1):
            n, axis, parent = terms.orders[t], terms.axes[t], terms.parents[t] * LANES
            monomial = load(table, t * LANES)
            factor = own[t] / roots[n] * load(at.slopes[n - 1], first)
            over_s = over_s + factor * monomial
            along_c = along_c + own[t] * load(at.slopes[n], first) * monomial
            # With s·u held, hₙ/sⁿ grows with s at the rate √(n + 1) · slopes[n + 1] / sⁿ.
            along_s = along_s + own[t] * roots[n + 1] * load(at.slopes[n + 1], first) * monomial

            adjoint, here = load(adjoints, t * LANES) + factor, axis * size + first
            store(adjoints, t * LANES, lanes.repeat(0.0))
            variable = _variable(terms, at, axis, first)
            store(adjoints, parent, load(adjoints, parent) + adjoint * variable)
            store(out, here, load(out, here) + adjoint * load(table, parent))
        for axis in range(axes):
            here = axis * size + first
            u, along = load(at.u, here), load(out, here)
            store(out, here, (along if axis < terms.hidden else 2 * u * along) + u * along_s)
        store(out, axes * size + first, along_c)
        value = own[0] * load(at.mean, first) + load(at.s, first) * over_s
        store(out, (axes + 1) * size + first, value)
