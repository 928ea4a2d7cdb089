r"""The mean and variance of a finite network's output on a standard normal input, with no sampling.

Neuron i is a function of one normal variable, with Hermite coefficients hᵢₘ. If two neurons'
variables have correlation c, Mehler's formula gives their covariance as Σₘ hᵢₘ hⱼₘ cᵐ, and
Cauchy–Schwarz bounds what a truncated sum leaves out. Pairs are taken a tile at a time, so no
N × N matrix is held.
"""

import math
from contextlib import closing
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.special import gammaln

from .._support.checks import Array
from .._support.compiler import compiled
from .._support.threads import parallel_map
from . import gaussian
from .activations import BaseActivation
from .neurons import Neurons
from .outputs import outputs

Indices = NDArray[np.intp]

#: The lengths of series that are tried in turn. Most networks need only the first.
_ORDERS = (32, 256, 1000, 2048)
#: The compiled series takes this many terms at once, and then asks whether it may stop.
_STRIDE = 4
#: A tile has this many neurons a side, so that its correlations stay in cache.
_TILE = 256
#: No tolerance is below this share of the mean square output, which is what rounding costs.
_ROUNDING = 1e-12
#: Below this dimension many pairs are nearly parallel, and it pays to sort them into a few tiles.
_CROWDED = 16
#: On the line, the most kinks at which panels end.
_MOST_KINKS = 1000
#: A normal blur smooths a kink over this many of its standard deviations.
_BLUR_WIDTHS = 5
#: Pairs are integrated directly this many at a time, to bound the memory for their nodes.
_DIRECT_BATCH = 256


def output_moments(
    activation: BaseActivation, v: Array, b: Array, a: Array, tolerance: float
) -> tuple[float, float]:
    """Return the mean and variance of ŷ = meanᵢ aᵢ σ(bᵢ + ⟨vᵢ, G⟩), for G standard normal.

    ``v`` has the shape (N, d), where d may be 0. The variance is within ``tolerance``.
    """
    n, d = v.shape
    if d == 0:
        return float(np.mean(a * activation(b))), 0.0
    if d == 1:
        return _on_the_line(activation, v[:, 0], b, a)
    s = np.maximum(np.sqrt(np.einsum("ij,ij->i", v, v)), gaussian.TINY)
    unit = v / s[:, None]
    if 2 < d < _CROWDED:
        neighbours = KDTree(unit * np.sign(unit[:, :1])).indices
        unit, s, b, a = unit[neighbours], s[neighbours], b[neighbours], a[neighbours]
    squares = activation.mean_square(b, s)
    tolerance = max(tolerance, _ROUNDING * float(np.mean(a * a * squares)))
    for order in _ORDERS:
        series = Series.of(activation, b, s, a, squares, order)
        covariances, bound = _covariances(series, unit, tolerance)
        if bound <= tolerance * n * n:
            break
    return float(np.mean(a * series.means)), (float(series.variances.sum()) + covariances) / n**2


@dataclass(frozen=True, eq=False)
class Series:
    """The Hermite series of N neurons aᵢ σ(bᵢ + sᵢG), up to some order.

    Attributes
    ----------
    means : array of shape (N,)
        The means of σ, without the factor a.
    variances : array of shape (N,)
        The neurons' variances.
    terms : array of shape (order, N)
        Row m − 1 holds the neurons' coefficients of He_m/√m!.
    """

    activation: BaseActivation
    b: Array
    s: Array
    a: Array
    means: Array
    variances: Array
    terms: Array

    @classmethod
    def of(
        cls, activation: BaseActivation, b: Array, s: Array, a: Array, squares: Array, order: int
    ) -> "Series":
        """Expand neurons whose E σ², of shape (N,), is ``squares``."""
        means, terms = activation.hermite(b, s, order - 1)
        terms *= a * s  # by parts, from the coefficients of σ′ to those of σ
        terms /= np.sqrt(np.arange(1, order + 1))[:, None]
        return cls(activation, b, s, a, means, a * a * (squares - means**2), terms)

    def tails(self, stride: int) -> Array:
        """Return the norm that is left after every ``stride`` terms, as (order / stride, N)."""
        strides = self.terms.reshape(-1, stride, len(self.s))
        energy = np.einsum("mkn,mkn->mn", strides, strides).cumsum(axis=0)
        return np.sqrt(np.maximum(self.variances - energy, 0))


def _covariances(series: Series, unit: Array, tolerance: float) -> tuple[float, float]:
    """Return the sum of the covariances over i ≠ j, and a bound on its error."""
    tails = series.tails(_STRIDE)
    if unit.shape[1] == 2:
        total, bound = _in_the_plane(unit, series.terms, tails[-1])
        if bound <= tolerance * len(unit) ** 2 or len(series.terms) < _ORDERS[-1]:
            return total, bound
    return _by_tiles(series, unit, tails, tolerance)


def _by_tiles(series: Series, unit: Array, tails: Array, tolerance: float) -> tuple[float, float]:
    """Return the same, pair by pair.

    At the last order, pairs that the series cannot resolve are integrated directly. Before that,
    the work stops as soon as the bound is too large.
    """
    n, order = len(unit), len(series.terms)
    is_last = order == _ORDERS[-1]

    def row_of_tiles(top: int) -> Array:
        sums = np.zeros(2)  # the covariances, and the bound
        for left in range(0, top + 1, _TILE):
            c = unit[top : top + _TILE] @ unit[left : left + _TILE].T
            if is_last:
                i, j = _too_parallel(c, top, left, tails[-1], order, tolerance / 2)
                sums[0] += _direct_covariances(series, top + i, left + j, c[i, j])
                c[i, j] = 0
            sums += _sum_tile(c, series.terms, tails, top, left, tolerance / 2, np.empty(_TILE))
        return 2 * sums  # each pair j < i stands for i < j too

    total, bound = 0.0, 0.0
    with closing(parallel_map(row_of_tiles, range(0, n, _TILE))) as rows:
        for covariance, left_out in rows:
            total, bound = total + float(covariance), bound + float(left_out)
            if not is_last and bound > tolerance * n * n:
                return total, math.inf
    return total, bound


#: A row's series stops once it is within this share of the tolerance, to leave room for slow rows.
_ROW_SHARE = 0.1
#: Powers below this are set to zero before they become subnormal numbers, which are slow.
_NEGLIGIBLE = 1e-100


@compiled(allocates=False, reorders=True)
def _sum_tile(
    c: Array, h: Array, tails: Array, top: int, left: int, tolerance: float, power: Array
) -> tuple[float, float]:
    """Sum the series over a tile's pairs j < i. Return the sum, and a bound on its error.

    ``c`` holds the correlations of the neurons from ``top`` with those from ``left``. ``h`` and
    ``tails`` are those of all N neurons, and ``power`` is room for a row of ``c``.
    """
    total, bound = 0.0, 0.0
    for row in range(len(c)):
        i, correlations = top + row, c[row]
        pairs, rest = min(len(correlations), i - left), 0.0
        for j in range(pairs):  # assigning a slice takes seconds to compile
            power[j] = correlations[j]
        for m in range(0, len(h), _STRIDE):
            i0, i1, i2, i3 = h[m, i], h[m + 1, i], h[m + 2, i], h[m + 3, i]
            h0, h1, h2, h3 = h[m, left:], h[m + 1, left:], h[m + 2, left:], h[m + 3, left:]
            tail, rest = tails[m // _STRIDE, left:], 0.0
            for j in range(pairs):
                z = correlations[j]
                total += power[j] * (
                    i0 * h0[j] + z * (i1 * h1[j] + z * (i2 * h2[j] + z * i3 * h3[j]))
                )
                next_power = power[j] * (z * z) * (z * z)
                power[j] = next_power if abs(next_power) > _NEGLIGIBLE else 0.0
                rest += abs(next_power) * tail[j]
            rest *= tails[m // _STRIDE, i]
            if rest <= _ROW_SHARE * tolerance * pairs:
                break
        bound += rest
    return total, bound


def _too_parallel(
    c: Array, top: int, left: int, tail: Array, order: int, tolerance: float
) -> tuple[Indices, ...]:
    """Return the fewest pairs of a tile without which the series meets the tolerance."""
    rows, columns = top + np.arange(c.shape[0])[:, None], left + np.arange(c.shape[1])
    bounds = np.where(columns < rows, np.abs(c) ** (order + 1) * tail[rows] * tail[columns], 0)
    rising = np.argsort(bounds, axis=None)
    over = np.cumsum(bounds.flat[rising]) > tolerance * np.sum(columns < rows)
    return np.unravel_index(rising[over], c.shape)


def _direct_covariances(series: Series, i: Indices, j: Indices, c: Array) -> float:
    """Return the sum of the covariances of the pairs (i, j), whose correlations are c."""
    b, s, a, means = series.b, series.s, series.a, series.means
    # Copies of a neuron are common, and their correlations differ only by rounding.
    pairs = np.column_stack([b[i], s[i], b[j], s[j], np.clip(c, -1, 1).round(14)])
    distinct, which = np.unique(pairs, axis=0, return_inverse=True)
    products = np.empty(len(distinct))
    for start in range(0, len(distinct), _DIRECT_BATCH):
        batch = slice(start, start + _DIRECT_BATCH)
        products[batch] = _mean_products(series.activation, *distinct[batch].T)
    return float(np.sum(a[i] * a[j] * (products[which] - means[i] * means[j])))


def _mean_products(
    activation: BaseActivation, b1: Array, s1: Array, b2: Array, s2: Array, c: Array
) -> Array:
    """Return E σ(b₁ + s₁G) σ(b₂ + s₂G′) for correlations c, by conditioning on G."""
    b, s = np.append(b1, b2), np.append(s1, s2)
    span = activation.span(b, s)
    breaks = activation.breaks(gaussian.reach(b, s, span))[:, None]
    blur = np.maximum(s2 * np.sqrt(1 - c**2), gaussian.TINY)
    blurred = [(breaks - b2 + side * _BLUR_WIDTHS * blur) / (s2 * c) for side in (-1, 0, 1)]
    g, weights = gaussian.rule(np.vstack([(breaks - b1) / s1, *blurred]), span)
    centre, blur = np.broadcast_arrays(b2 + s2 * c * g, blur)
    second = activation.hermite(centre.ravel(), blur.ravel(), 1)[0].reshape(g.shape)
    return (weights * activation(b1 + s1 * g) * second).sum(axis=0)


def _in_the_plane(unit: Array, h: Array, tail: Array) -> tuple[float, float]:
    """Return the covariances' sum and bound for d = 2, where most pairs are slow in tiles.

    There c is the cosine of a difference of angles, so cᵐ has a binomial Fourier series, and the
    sum over pairs becomes a sum of squares. The bound is a term of the same form.
    """
    shares = _binomial_shares(len(h))
    angles = np.outer(np.arctan2(unit[:, 1], unit[:, 0]), np.arange(shares.shape[1]))
    power = sum(
        np.vstack([h @ wave, tail @ wave]) ** 2 for wave in (np.cos(angles), np.sin(angles))
    )
    sums = np.einsum("mk,mk->m", shares, power)
    return float(sums[:-1].sum() - np.vdot(h, h)), float(sums[-1] - tail @ tail)


@cache
def _binomial_shares(order: int) -> Array:
    """Return the share of cos kφ in cosᵐ φ, in row m − 1 and column k. The last row repeats."""
    orders = np.append(np.arange(1, order + 1), order)[:, None]
    fastest = 8 * math.isqrt(order)  # eight standard deviations of the binomial law
    waves = np.arange(min(order, fastest) + 1)
    heads, tails = (orders + waves) // 2, (orders - waves) // 2
    logs = gammaln(orders + 1) - gammaln(heads + 1) - gammaln(tails + 1) - orders * math.log(2)
    return np.exp(logs) * (heads + tails == orders) * np.where(waves, 2, 1)


def _on_the_line(activation: BaseActivation, v: Array, b: Array, a: Array) -> tuple[float, float]:
    """Return the mean and variance for d = 1, where all neurons are functions of one G.

    The panels end at the neurons' kinks. Of many kinks some serve, picked in proportion to their
    neurons' |a|, since those that are then left inside a panel are slight.
    """
    span = activation.span(b, np.abs(v))
    breaks = activation.breaks(gaussian.reach(b, np.abs(v), span))
    breaks = breaks[:, None] if len(breaks) else np.zeros((1, 1))  # a polynomial has none
    kinks = (breaks - b) / np.where(np.abs(v) > gaussian.TINY, v, gaussian.TINY)
    shares = np.abs(a) * (np.abs(kinks) < span) + gaussian.TINY
    evenly = np.linspace(0, 1, _MOST_KINKS)
    cuts = np.quantile(kinks, evenly, weights=shares, method="inverted_cdf")
    g, weights = gaussian.rule(np.unique(cuts)[:, None], span)
    prediction = outputs(activation, Neurons(v[:, None], b, a), g)
    mean = weights[:, 0] @ prediction
    return float(mean), float(weights[:, 0] @ (prediction - mean) ** 2)
