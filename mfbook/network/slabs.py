"""The arithmetic of SGD on a thread's slabs of neurons.

One step is a matrix–vector product and a rank-one update, which wait on memory. But step k adds
x_k C_k to W, for a row C_k with a number for each neuron, and a later example x sees that only
through ⟨x, x_k⟩. So the very same iterates come from taking the steps in blocks:

1. one pass over W adds the last block's updates, and projects this block's examples: P = X W;
2. the steps follow in order: step k sees P_k + Σ_j ⟨x_k, x_j⟩ C_j, over the updates still pending.

A *slab* is a share of the neurons that one thread trains. A *panel* is LANES of its neurons, whose
weights lie together in memory. A *group* is the steps that share one reading of a weight, and a
*block* is one or several groups.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .._support import lanes
from .._support.checks import Array
from .._support.compiler import compiled, inlined
from .._support.lanes import LANES, Lanes, load, store
from .._support.tables import Curve, evaluate, two_hinges
from ..model.neurons import Neurons

#: The steps in a group, and the panels (1 or 2) treated side by side. A pass holds a row of C and
#: one of P for each step and panel in vector registers, and these are the best shapes that fit.
GROUP, PANELS = (4, 2) if lanes.has_avx512() else (3, 1)
#: More weights than this outgrow the caches, and the block is then _LONG_BLOCK steps, not a group.
_CACHED_WEIGHTS, _LONG_BLOCK = 3 * 10**6, 12
#: In a long block, about this many weights stay in the fastest cache from one group to the next.
_TILE_WEIGHTS = 2048


class Network(NamedTuple):
    """The parameters, by slab. Each slab is padded to ``size`` neurons, a multiple of LANES."""

    w: Array  # (slabs, panels, d, LANES)
    b: Array  # (slabs, size)
    a: Array  # (slabs, size), 0 in the padding
    live: Array  # (slabs, size): 1 for a neuron, 0 in the padding

    @classmethod
    def of(cls, neurons: Neurons, slabs: int) -> Network:
        """Cut neurons into slabs."""
        width, d = neurons.w.shape
        size = lanes.rounded_up(width / slabs)

        def by_slab(values: Array) -> Array:
            padded = lanes.aligned(slabs * size, *values.shape[1:])
            padded[:width] = values
            return padded.reshape(slabs, size, *values.shape[1:])

        w = lanes.aligned(slabs, size // LANES, d, LANES)
        w[:] = by_slab(neurons.w).reshape(slabs, -1, LANES, d).swapaxes(2, 3)
        return cls(w, by_slab(neurons.b), by_slab(neurons.a), by_slab(np.ones(width)))

    def parameters(self, width: int) -> tuple[Array, Array, Array]:
        """Join the slabs again, into w of shape (width, d), and b and a of length ``width``."""
        w = self.w.swapaxes(2, 3).reshape(-1, self.w.shape[2])
        return w[:width], self.b.ravel()[:width], self.a.ravel()[:width]


class Workspace(NamedTuple):
    """One thread's scratch. Each step of a block has a row, and C_k is factors[k] · slopes[k]."""

    first_slab: int  # the thread trains len(projections) slabs from this one on
    projections: Array  # (its slabs, block, size): P
    slopes: Array  # (its slabs, block, size): a σ′(u)
    factors: Array  # (block,): −step size · ∂₂ℓ, in the units of W
    gram: Array  # (block,): factors[j] ⟨x_k, x_j⟩ for each pending step j, the latest first
    u: Array  # (size,): the pre-activations of one slab
    values: Array  # (its slabs, size): σ(u)

    @classmethod
    def of(cls, net: Network, slabs: range) -> Workspace:
        """Make room for some of the network's slabs."""
        block = GROUP if net.w.size < _CACHED_WEIGHTS else _LONG_BLOCK
        size = net.b.shape[1]
        projections = lanes.aligned(len(slabs), block, size)
        # With one group to a block, each row of P is used up just as its row of slopes is made,
        # and the other way round. One array then holds both, which spares the cache.
        slopes = projections if block == GROUP else lanes.aligned(*projections.shape)
        factors, gram = np.zeros((2, block))
        u, values = lanes.aligned(size), lanes.aligned(len(slabs), size)
        return cls(slabs.start, projections, slopes, factors, gram, u, values)


class Hinges(NamedTuple):
    """An activation that is a constant plus two terms jump · (t − knot)₊."""

    constant: float
    pair: tuple[float, float, float, float]  # the knots, and then the jumps


def activation_parts(curve: Curve) -> tuple[Hinges, Curve | None]:
    """Return an activation as its hinges and None, or if it needs more than two, as the curve.

    The ramp and ReLU are then evaluated in passing, which saves two trips through a slab. And Numba
    leaves out all code for a curve that is None, which shortens the first run's wait.
    """
    if len(curve.rows) or len(curve.knots) > 2:
        return Hinges(0.0, (0.0, 0.0, 0.0, 0.0)), curve
    knots, jumps = np.append(curve.knots, [0, 0]), np.append(curve.jumps, [0, 0])  # absent ones
    return Hinges(curve.constant, (knots[0], knots[1], jumps[0], jumps[1])), None


@inlined
def update_and_project(w: Array, x: Array, k: int, p: Array, slopes: Array, factors: Array) -> None:
    """Add to a slab's W the updates of the block before step k, and project the block from k.

    Each group is projected as soon as the matching group of updates is added, so that a weight is
    read once for 2 · GROUP multiply-adds. A step outside ``x`` must have a factor of 0.

    ``w`` is (panels, d, LANES) and ``x`` is (steps, d). The rest are the slab's, from Workspace.
    """
    panels, d = len(w), x.shape[1]
    tile = PANELS * math.ceil(_TILE_WEIGHTS / (PANELS * d * LANES))
    for first_panel in range(0, panels, tile):
        for row in range(0, len(factors), GROUP):
            for panel in range(first_panel, min(first_panel + tile, panels), PANELS):
                # The count must be a constant: for any count, a pass is four times as slow. But
                # Numba would read _pass anew for each literal.
                if PANELS == 1 or panel + PANELS <= panels:
                    _pass(w, x, k, p, slopes, factors, row, panel, np.intp(PANELS))
                else:
                    _pass(w, x, k, p, slopes, factors, row, panel, np.intp(1))


@inlined
def _pass(
    w: Array,
    x: Array,
    k: int,
    p: Array,
    slopes: Array,
    factors: Array,
    row: int,
    first: int,
    n: int,
) -> None:
    """Update and project ``n`` panels from the ``first``, for the group that starts at ``row``.

    The loops over g and h unroll, and leave C and P in registers while j runs.
    """
    block, d, last = len(factors), x.shape[1], len(x) - 1
    updates, sums, weights = lanes.registers(), lanes.registers(), lanes.registers()
    for g in range(GROUP):
        for h in range(n):
            updates[g * n + h] = factors[row + g] * load(slopes[row + g], (first + h) * LANES)
            sums[g * n + h] = lanes.repeat(0.0)
    for j in range(d):
        for h in range(n):
            weights[h] = load(w, ((first + h) * d + j) * LANES)
        for g in range(GROUP):
            old = x[_clamp(k - block + row + g, last), j]
            for h in range(n):
                weights[h] = weights[h] + old * updates[g * n + h]
        for g in range(GROUP):
            new = x[_clamp(k + row + g, last), j]
            for h in range(n):
                sums[g * n + h] = sums[g * n + h] + new * weights[h]
        for h in range(n):
            store(w, ((first + h) * d + j) * LANES, weights[h])
    for g in range(GROUP):
        for h in range(n):
            store(p[row + g], (first + h) * LANES, sums[g * n + h])


@inlined
def _clamp(k: int, last: int) -> int:
    """Let the nearest example stand in for one that does not exist."""
    return 0 if k < 0 else min(k, last)


@compiled(allocates=False, reorders=True, inlined=True)
def fill_gram(x: Array, k: int, row: int, factors: Array, gram: Array) -> int:
    """Return how many updates are pending at step k, in ``row`` of its block, and fill ``gram``.

    In a long block these reach back into the last one: an early group is projected before the
    updates of the later groups are added.
    """
    pending = min(k, len(factors) - GROUP + row % GROUP)
    for back in range(GROUP - 1):
        gram[back] = 0.0
    for back in range(pending):
        product = 0.0
        for j in range(x.shape[1]):
            product += x[k, j] * x[k - 1 - back, j]
        gram[back] = factors[row - 1 - back] * product
    return pending


@inlined
def forward(
    hinges: Hinges,
    curve: Curve | None,
    b: Array,
    a: Array,
    work: Workspace,
    own: int,
    row: int,
    pending: int,
    shrink: float,
    keep_values: bool,
) -> tuple[float, float]:
    """Pass the example in ``row`` through the thread's slab number ``own``, which has b and a.

    This fills the row's slopes and, if ``keep_values``, the slab's values. The weights are
    ``shrink`` times W with its ``pending`` updates. Returns the slab's part of N ŷ, and the largest
    |u| past the activation's table, or 0. ``hinges`` and ``curve`` are from ``activation_parts``.
    """
    p, slopes = work.projections[own, row], work.slopes[own]
    slope, value = slopes[row], work.values[own if keep_values else 0]
    # A short block has at most GROUP − 1 pending updates, which are added on the way.
    for back in range(GROUP - 1, pending):
        add(p, work.gram[back], slopes[row - 1 - back])
    gram = lanes.registers()
    for back in range(GROUP - 1):
        gram[back] = lanes.repeat(work.gram[back])

    def preactivation(j: int) -> Lanes:
        projection = load(p, j)
        for back in range(GROUP - 1):
            projection = projection + gram[back] * load(slopes[row - min(back + 1, pending)], j)
        return shrink * projection + load(b, j)

    beyond = 0.0
    if curve is not None:
        for j in range(0, len(a), LANES):
            store(work.u, j, preactivation(j))
        beyond = evaluate(curve, work.u, value, slope)
    output = lanes.repeat(0.0)
    for j in range(0, len(a), LANES):
        if curve is None:
            sigma, sigma_prime = two_hinges(hinges.pair, preactivation(j))
            sigma = sigma + hinges.constant
            if keep_values:
                store(value, j, sigma)
        else:
            sigma, sigma_prime = load(value, j), load(slope, j)
        output = output + load(a, j) * sigma
        store(slope, j, load(a, j) * sigma_prime)
    return lanes.total(output), beyond


@inlined
def add(target: Array, factor: float, extra: Array) -> None:
    """Add a multiple of a row to another."""
    for j in range(0, len(extra), LANES):
        store(target, j, load(target, j) + factor * load(extra, j))


@inlined
def descend(target: Array, keep: float, factor: float, direction: Array, live: Array) -> None:
    """Set a slab's b or a to keep · target + factor · direction. The padding does not move."""
    for j in range(0, len(target), LANES):
        store(target, j, keep * load(target, j) + factor * load(direction, j) * load(live, j))


@inlined
def apply_noise_and_decay(w: Array, walk: Array, shrink: float) -> None:
    """Set a slab's W to shrink · (W + walk). ``walk`` is (d, size), or empty without noise."""
    size, d = len(w) * LANES, w.shape[1]
    for panel in range(len(w)):
        for j in range(d):
            at = (panel * d + j) * LANES
            noise = load(walk, j * size + panel * LANES) if walk.size else lanes.repeat(0.0)
            store(w, at, shrink * (load(w, at) + noise))
