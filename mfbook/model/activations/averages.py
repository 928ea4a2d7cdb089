"""What the two ways of averaging an activation share: closed forms, and quadrature.

Each averages over a standard normal G at many pairs (b, s), which is the inner loop of every flow.
h_m = He_m/√m! is the orthonormal polynomial of degree m.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from ..._support import lanes
from ..._support.checks import Array
from ..._support.compiler import inlined
from ..._support.lanes import LANES, Lanes
from ..gaussian import INVERSE_FACTORIALS

ROOT_TWO_PI = math.sqrt(2 * math.pi)
#: A panel has one node in each lane. These are for the interval from 0 to 1.
NODES = (np.polynomial.legendre.leggauss(LANES)[0] + 1) / 2
WEIGHTS = np.polynomial.legendre.leggauss(LANES)[1] / 2

#: (z + _MIDDLE) Φ(−z) exp(z²/2) is smooth in t = (z − _MIDDLE)/(z + _MIDDLE), from −1 to 1.
#: A polynomial of this degree matches it to rounding.
_MIDDLE, _TAIL_DEGREE = 5.0, 22


def _scaled_tail(t: Array) -> Array:
    z = _MIDDLE * (1 + t) / (1 - t)
    return (z + _MIDDLE) * erfcx(z / math.sqrt(2)) / 2


_TAIL_COEFFICIENTS = Chebyshev.interpolate(_scaled_tail, _TAIL_DEGREE).convert(kind=Polynomial).coef


class SecondMoments(NamedTuple):
    """Averages over G, with σ and σ′ taken at b + sG. Each has one entry for each pair."""

    square: Array  # E σ²
    along_b: Array  # its derivative in b, 2 E σσ′
    along_s: Array  # its derivative in s, 2 E σσ′G
    square_slope: Array  # E σ′²


def plain(array: Array) -> Array:
    """Return the one type of array that the loops are compiled for."""
    return np.require(array, np.float64, ["C", "W"])


@inlined
def bell(g: Lanes) -> tuple[Lanes, Lanes]:
    """Return exp(−g²/2), and that less 1, for |g| ≤ UNDERFLOW: exp(x/2¹⁰) squared ten times."""
    x, less_one = g * g * (-0.5 / 2**10), lanes.repeat(0)
    for n in range(13, 0, -1):  # Taylor's series of exp(x) − 1
        less_one = (less_one + INVERSE_FACTORIALS[n]) * x
    for _ in range(4):  # squaring doubles a rounding error, so the 1 is added as late as may be
        less_one = less_one * (less_one + 2)
    power = less_one + 1
    for _ in range(6):
        power, less_one = power * power, less_one * (less_one + 2)
    return power, less_one


@inlined
def density(g: Lanes) -> Lanes:
    """Return the normal density, for |g| ≤ UNDERFLOW."""
    return bell(g)[0] * (1 / ROOT_TWO_PI)


@inlined
def tail_over_bell(z: Lanes) -> Lanes:
    """Return Φ(−z) exp(z²/2), for z ≥ 0."""
    inverse, value = 1 / (z + _MIDDLE), lanes.repeat(0)
    t = (z - _MIDDLE) * inverse
    for n in range(_TAIL_DEGREE, -1, -1):
        value = value * t + _TAIL_COEFFICIENTS[n]
    return value * inverse
