r"""The forecast's equations, for N neurons up to rotation and a few numbers for their directions.

A network's risk is exactly R(ρ) + V, where the *scatter* V is the mean square of what averaging
over rotations would remove. With ⟨·⟩ the mean over neurons and ψ·ψ′ a mean over nodes,

    V = Σ_μ v_μ (1 − invariant share) ⟨ψ_μ·ψ_μ⟩ / N.

Independent directions have an *alignment* v_μ of 1, which is Proposition 1. Training lowers it, as
neurons turn to cancel each other's errors, and raises it, as each example *kicks* them all the same
way. The kicks also shake the invariant part of the network, which adds a *jitter* to the risk.

V bears on a neuron in two ways. Most of it is the sum of the neurons' own terms, and each feels its
own. But in degree 1 the kicks sustain a *common* move of them all, which each feels as much as it
has taken part.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...._support.checks import Array
from ....model.rates import Rates
from ...features import Features
from ...geometry import Rotations
from .harmonics import Degrees, Nodes, amplitudes
from .spreading import Groups

#: Added to a denominator that vanishes with its numerator.
_GUARD = 1e-100
#: A degree with less than this share of all the followed amplitude is too faint to be measured by.
_FAINT = 1e-4


class State(NamedTuple):
    """What is followed in time, or its velocity."""

    theta: Array  # (rows, N)
    alignment: Array  # (followed degrees,)
    jitter: float


@dataclass(frozen=True)
class Equations:
    """A problem and a way to train it, on given features and nodes."""

    geometry: Rotations
    features: Features
    nodes: Nodes
    degrees: Degrees
    groups: Groups
    rates: Rates
    weight_decay: float


class Balance(NamedTuple):
    """The terms of dv/dτ for one degree, or for each. Those of the kicks are for a step of 1."""

    #: The rate at which v falls by turning, and by changes of θ.
    turning: Array
    moving: Array
    #: The growth of v from the kicks that all neurons share.
    common: Array
    #: The rate at which v returns to 1, as the rest of the kicks scramble the directions.
    scrambling: Array


class Instant:
    """The terms of the equations in one state."""

    def __init__(self, equations: Equations, state: State):
        self.equations, self.state = equations, state
        self.nodes, self.degrees = equations.nodes, equations.degrees
        self.coordinates = equations.geometry.coordinates
        self.rates = self.coordinates.per_row(*equations.rates)
        self.width = state.theta.shape[1]
        self.radii = state.theta[self.coordinates.radii]
        self.own = amplitudes(equations.geometry, self.degrees, self.nodes, state.theta)
        self.limit_risk, self._limit_gradient = equations.features.field(
            state.theta, np.full(self.width, 1 / self.width)
        )

    @cached_property
    def scatter(self) -> float:
        """All of the risk beyond R(ρ)."""
        return max(float(self.nodes.weights @ self._scatter_at_nodes), 0)

    @property
    def risk(self) -> float:
        """The network's risk."""
        return self.limit_risk + self.scatter

    @property
    def load(self) -> float:
        """A cautious E‖∇σ*‖². Least mean squares diverges once the step times this is above 1.

        Neurons that align make their errors just where σ′ is large. For ReLU that doubles E σ′²,
        which is to add twice Var σ′.
        """
        weights, own, rates = self.nodes.weights, self.own, self.equations.rates
        inputs = (self.nodes.z**2).sum(axis=1) + self.coordinates.blocks @ self.nodes.scales**2
        slope_square = own.slope_square + 2 * own.slope_variance
        through_slope = (weights * (rates.w * inputs + rates.b)) @ slope_square
        return float(np.mean(through_slope + rates.a * weights @ own.activation_square))

    def velocity(self, step: float) -> State:
        """Return the state's derivative in τ, at this step size."""
        theta, gradient = self.state.theta, self._limit_gradient + self._scatter_gradient(step)
        moves = -2 * self.rates[:, None] * (gradient + self.equations.weight_decay * theta)
        moves += self.equations.groups.spreading(theta, self.diffusion(step), step)
        # A kick adds its square to r² in each of the n − 1 directions across w.
        across = np.array(self.coordinates.blocks)[:, None] - 1
        growth = step * across * self._kicks(self.own.slope_square)
        moves[self.coordinates.radii] += growth / (2 * self.radii)
        return State(moves, self._alignment_velocity(step), self._jitter_velocity(step))

    def diffusion(self, step: float) -> Array:
        """(rows, N): the variance with which the kicks part the neurons, in a unit of time.

        Cancellation takes back what they do through the invariant part, and most of degree 1.
        """
        lasting = step * (1 - self.degrees.invariant) - self._taken_back(step)
        through_slope = self._errors[:, None] * self.own.slope_square
        of_all_degrees = self.coordinates.join(
            m=self.nodes.z.T**2 @ through_slope,
            r=0,  # along w, the higher degrees add little to the growth across it
            b=through_slope.sum(axis=0),
            a=self._errors @ self.own.activation_square,
        )
        higher = np.maximum(of_all_degrees - self._kicked.sum(axis=1), 0)
        return 4 * self.rates[:, None] ** 2 * (lasting @ self._kicked + step * higher)

    @cached_property
    def balance(self) -> Balance:
        """The terms of dv/dτ for the degrees that are followed."""
        weights, followed = self.nodes.weights, self.degrees.followed
        psi, harmonics = self.own.psi[followed], self.degrees.harmonics[followed]
        turning, moving = self._turning_kernels(), self._moving_kernels(followed)
        covariance = np.outer(weights, weights) * (psi @ psi.mT) / self.width
        squares = self._squares[followed]
        power = squares.mean(axis=1)
        power += _FAINT * power.sum() + _GUARD
        # The part of a kick that all neurons share does not scramble their directions.
        angles = self._kicks(self.own.slope_variance) / self.radii**2
        return Balance(
            turning=4 * (turning * covariance).sum(axis=(1, 2)) / (harmonics * power),
            moving=4 * (moving * covariance).sum(axis=(1, 2)) / (harmonics * power),
            common=self.width * self._injection(turning + moving) / (harmonics * power),
            scrambling=(self.degrees.eigenvalues[followed] @ angles * squares).mean(axis=1) / power,
        )

    @cached_property
    def _squares(self) -> Array:
        """(T, N): ψ·ψ."""
        return self.nodes.weights @ self.own.psi**2

    @cached_property
    def _corrections(self) -> Array:
        """(T,): N·V is the neurons' mean square, plus ⟨ψ·ψ⟩ of each degree times this."""
        alignment = np.ones(len(self.degrees.invariant))
        alignment[self.degrees.followed] = self.state.alignment
        return alignment * (1 - self.degrees.invariant) - 1

    @cached_property
    def _scatter_at_nodes(self) -> Array:
        psi = self.own.psi
        sums = self.own.square.sum(axis=1) + self._corrections @ np.einsum("tqn,tqn->tq", psi, psi)
        return sums / self.width**2 + self.state.jitter

    @cached_property
    def _errors(self) -> Array:
        """(Q,): each node's part of the risk. The nodes share it out, and ``risk`` sets the sum."""
        residuals = self.own.psi.mean(axis=2)
        residuals[0] -= self.nodes.labels
        squares = self.degrees.invariant @ residuals**2 + self.equations.geometry.data.noise**2
        parts = self.nodes.weights * (squares + np.maximum(self._scatter_at_nodes, 0))
        return parts * self.risk / (parts.sum() + _GUARD)

    @cached_property
    def _stiffness(self) -> Array:
        """(T, N): how readily each neuron's term turns."""
        return self.equations.rates.w * self.degrees.eigenvalues @ self.radii**-2

    @cached_property
    def _kicked(self) -> Array:
        """(rows, T, N): the square of ∇ψ, weighted by the errors."""
        gradient = self.own.psi_gradient
        return np.einsum("q,ctqn,ctqn->ctn", self._errors, gradient, gradient)

    @cached_property
    def _settled(self) -> Array:
        """(T,): the alignment at which kicks and cancellation would settle, for a step of 1."""
        turning = self._stiffness * (self._errors @ self.own.psi**2)
        traces = turning.sum(axis=1) + self.rates @ self._kicked.sum(axis=2)
        return traces / (self._squares.mean(axis=1) + _GUARD) + _GUARD

    def _taken_back(self, step: float) -> Array:
        """(T,): the part of the step whose kicks are cancelled before they can be scrambled.

        The move that they leave is no more than the degree holds. Only in degree 1 do the neurons
        answer linearly, and so fast that this part need not be followed in time.
        """
        balance, followed = self.balance, self.degrees.followed
        cancelling = balance.turning + balance.moving
        part = np.zeros(len(self._settled))
        part[followed] = step * cancelling / (cancelling + step * balance.scrambling + _GUARD)
        most = np.maximum(self._corrections + 1, 0) / self._settled
        return np.minimum(part, most) * (self.degrees.powers.sum(axis=1) == 1)

    def _scatter_gradient(self, step: float) -> Array:
        """(rows, N): what V adds to ∇Ψ. That is ∇ψ times the scatter along the neuron's term."""
        weights, psi, common = self.nodes.weights, self.own.psi, self._taken_back(step)
        own = (self._corrections - common * self._settled) / self.width
        # No part of the scatter exceeds the whole. That bound keeps r from collapsing.
        whole = np.maximum(self._corrections + 1, 0) * self._squares.mean(axis=1) / self.width
        most = np.sqrt(whole[:, None] / ((self._errors**2 / weights) @ psi**2 + _GUARD))
        moved = np.minimum(common[:, None] * self._stiffness, most)
        factors = np.outer(own, weights)[:, :, None] + moved[:, None] * self._errors[:, None]
        of_degrees = np.einsum("ctqn,tqn->cn", self.own.psi_gradient, factors * psi)
        return weights @ self.own.square_gradient / (2 * self.width) + of_degrees

    def _kicks(self, slope_square: Array) -> Array:
        """(B, N): the variance of the kicks to one weight of each block, for a step of 1."""
        return 4 * self.equations.rates.w**2 * (self.nodes.scales**2 * self._errors) @ slope_square

    def _turning_kernels(self) -> Array:
        """(followed, Q, Q): the part of each degree's tangent kernel that comes from turning."""
        psi, stiffness = self.own.psi[self.degrees.followed], self._stiffness[self.degrees.followed]
        return (psi * stiffness[:, None]) @ psi.mT / self.width

    def _moving_kernels(self, terms: slice) -> Array:
        """(terms, Q, Q): the part that comes from changes of θ."""
        rows = zip(self.rates, self.own.psi_gradient[:, terms], strict=True)
        kernels = [rate * (slope @ slope.mT) for rate, slope in rows if rate]
        return np.sum(kernels, axis=0) / self.width

    def _injection(self, kernels: Array) -> Array:
        """Return how fast the kicks add to the risk, through a single harmonic's kernel."""
        return 4 * self.nodes.weights @ kernels**2 @ self._errors

    def _jitter_velocity(self, step: float) -> float:
        """The kicks feed the jitter, and it decays at its kernel's typical eigenvalue."""
        weights, [kernel] = self.nodes.weights, self._moving_kernels(slice(1))
        eigenvalue = weights @ kernel**2 @ weights / (weights @ kernel.diagonal() + _GUARD)
        return float(step * self._injection(kernel) - 4 * eigenvalue * self.state.jitter)

    def _alignment_velocity(self, step: float) -> Array:
        """Each degree is cancelled, is fed by the common kicks, and returns to independence."""
        v, balance = self.state.alignment, self.balance
        unknowns = self.width * np.count_nonzero(self.rates)  # each can cancel one harmonic
        movable = unknowns / self.degrees.harmonics[self.degrees.followed]
        cancelled = balance.turning * _above_floor(v, self._turnable())
        cancelled += balance.moving * np.maximum(_above_floor(v, movable), 0)
        return step * (balance.common - balance.scrambling * (v - 1)) - cancelled

    def _turnable(self) -> Array:
        """(followed,): the share of a degree that turning can cancel, or more if it can all.

        Degree 2 within a block of n is Σ ψᵢ uᵢuᵢᵀ less its trace. Fewer than n neurons of one sign
        can do no better than to be orthogonal, which cancels the share (N − 1)/n. The amplitudes'
        skewness corrects N, for neurons that are idle or of both signs.
        """
        followed = self.degrees.followed
        powers, squares = self.degrees.powers[followed], self._squares[followed]
        third_moments = np.einsum("tqn,tn->tq", self.own.psi[followed], squares) / self.width
        skewness_squared = (
            third_moments**2 @ self.nodes.weights / (squares.mean(axis=1) ** 3 + _GUARD)
        )
        sizes = (powers == 2) @ self.coordinates.blocks * (powers.sum(axis=1) == 2)
        return (self.width - 1) / (sizes * skewness_squared + _GUARD)


def _above_floor(alignment: Array, reach: Array) -> Array:
    """Return the alignment, rescaled to be 0 once the share ``reach`` of it is cancelled."""
    return 1 + (alignment - 1) / np.clip(reach, _GUARD, 1)
