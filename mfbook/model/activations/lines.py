"""Gaussian averages, in closed form, of a function that is made of straight lines."""

import math
from typing import NamedTuple

import numpy as np

from ..._support import lanes
from ..._support.checks import Array
from ..._support.compiler import compiled
from ..._support.lanes import LANES, load, store
from ..gaussian import UNDERFLOW
from .averages import (
    NODES,
    ROOT_TWO_PI,
    WEIGHTS,
    SecondMoments,
    bell,
    density,
    plain,
    tail_over_bell,
)

#: On a segment narrower than this in G, differences of Φ lose their digits, and a panel is exact.
_NARROW = 0.1


class Lines(NamedTuple):
    """A continuous function made of straight lines, which meet at K ≥ 1 knots."""

    knots: Array  # (K,), increasing
    values: Array  # (K,), at the knots
    slopes: Array  # (K + 1,), from left to right


def hermite_of_lines(lines: Lines, b: Array, s: Array, order: int) -> tuple[Array, Array]:
    """Return E σ and E σ′ h_m(G) for m ≤ order, of shapes (n,) and (order + 1, n)."""
    pairs = np.ones((2, lanes.rounded_up(len(s))))
    pairs[0, : len(s)], pairs[1, : len(s)] = b, s
    mean, slopes = np.empty(pairs.shape[1]), np.zeros((order + 1, pairs.shape[1]))
    _sum_hinges(lines, pairs[0], pairs[1], np.sqrt(np.arange(order + 1.0)), mean, slopes)
    return mean[: len(s)], np.ascontiguousarray(slopes[:, : len(s)])


def second_moments_of_lines(lines: Lines, b: Array, s: Array) -> SecondMoments:
    """Return the second moments in closed form."""
    moments = np.zeros((4, len(s)))
    _sum_segments(lines, plain(b), plain(s), moments)
    return SecondMoments(*moments)


@compiled(allocates=False)
def _sum_hinges(lines: Lines, b: Array, s: Array, roots: Array, mean: Array, slopes: Array) -> None:
    """Fill ``mean`` and add to ``slopes``, with σ as its first line plus a hinge at each knot.

    For z = (b − knot)/s, the hinge (t − knot)₊ has the mean (b − knot) Φ(z) + s φ(z). Its slope
    has the coefficients Φ(z), and then φ(z) h_(m−1)(−z)/√m. ``roots[m]`` is √m, and LANES must
    divide the number of pairs.
    """
    first_slope, last_slope = lines.slopes[0], lines.slopes[-1]
    for j in range(0, len(s), LANES):
        # The hinges' terms s φ(z) cancel at large s, so their common part s φ(0) is summed apart.
        deviation, slope = load(s, j), lanes.repeat(first_slope)
        value = lines.values[0] + first_slope * (load(b, j) - lines.knots[0])
        value = value + deviation * ((last_slope - first_slope) / ROOT_TWO_PI)
        for k in range(len(lines.knots)):
            jump, above = lines.slopes[k + 1] - lines.slopes[k], load(b, j) - lines.knots[k]
            sign = lanes.if_above(above, 0, 2) - 1
            far = sign * above / deviation
            far = lanes.minimum(far, UNDERFLOW)
            height, drop = bell(far)
            cdf = (sign + 1) * 0.5 - sign * height * tail_over_bell(far)
            value = value + jump * (above * cdf + deviation * drop * (1 / ROOT_TWO_PI))
            slope = slope + jump * cdf
            z, before, now = sign * far, lanes.repeat(0), height * (jump / ROOT_TWO_PI)
            for m in range(1, len(slopes)):
                up, at = 1 / roots[m], m * len(s) + j
                store(slopes, at, load(slopes, at) + now * up)
                before, now = now, (-up * z) * now - (up * roots[m - 1]) * before
        store(mean, j, value)
        store(slopes, j, slope)


@compiled(allocates=False)
def _sum_segments(lines: Lines, b: Array, s: Array, moments: Array) -> None:
    """Add each segment's share to ``moments``, whose rows are those of ``SecondMoments``."""
    last = len(lines.knots)
    for j in range(len(s)):
        left, left_cdf, left_pdf = -UNDERFLOW, 0.0, 0.0
        for k in range(last + 1):
            right, right_cdf, right_pdf = UNDERFLOW, 1.0, 0.0
            if k < last:
                right = min(max((lines.knots[k] - b[j]) / s[j], -UNDERFLOW), UNDERFLOW)
                right_cdf = math.erfc(-right / math.sqrt(2)) / 2
                right_pdf = math.exp(-right * right / 2) / ROOT_TWO_PI

            # mass, first and second are the integrals of 1, G and G² over the segment.
            if 0 < right - left < _NARROW:
                g = left + (right - left) * load(NODES, 0)
                w = (right - left) * load(WEIGHTS, 0) * density(g)
                mass, first, second = lanes.total(w), lanes.total(w * g), lanes.total(w * g * g)
            else:
                mass, first = right_cdf - left_cdf, left_pdf - right_pdf
                second = mass + left * left_pdf - right * right_pdf

            # On the segment, σ = level + rise · G.
            knot, slope = max(k - 1, 0), lines.slopes[k]
            level, rise = lines.values[knot] + slope * (b[j] - lines.knots[knot]), slope * s[j]
            mean, mean_times_g = level * mass + rise * first, level * first + rise * second
            moments[0, j] += level * mean + rise * mean_times_g
            moments[1, j] += 2 * slope * mean
            moments[2, j] += 2 * slope * mean_times_g
            moments[3, j] += slope * slope * mass
            left, left_cdf, left_pdf = right, right_cdf, right_pdf
