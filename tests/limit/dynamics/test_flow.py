import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.integrate import simpson, solve_ivp

import mfbook as mf
from mfbook.limit.geometry import particles
from mfbook.limit.geometry.quadrature import Grid
from plain import LOSSES, REFERENCE, dip, ramp, ramp_lambda, random_neurons, tanh

PROBLEM, INIT = mf.Problem(mf.Gaussians(40, 0.4), ramp), mf.GaussianInit(0.8)


@pytest.mark.parametrize("row", REFERENCE["flow"])
def test_reference_values(row):
    full = row["bias_and_output_weights"]
    activation = mf.relu if row["activation"] == "relu" else mf.PiecewiseLinear(*row["activation"])
    data = mf.Gaussians(row["d"], row["delta"], row["s0"])
    problem = mf.Problem(data, activation, bias=full, output_weights=full)
    pde = mf.flow(
        problem, mf.GaussianInit(row["init_scale"]), row["times"], infinite_d=row["infinite_d"]
    )
    own = 1e-5 if row["s0"] is None else 1e-3
    assert_array_equal(pde.times, row["times"])
    assert_allclose(pde.risk, row["risk"], rtol=0, atol=max(row["tolerance"], own))
    assert pde.error <= own


@pytest.mark.parametrize("case", range(16))
def test_descent_at_the_rate_of_the_dissipation(case):
    rng, (split, bias, outer, decays) = np.random.default_rng(case), np.unravel_index(case, [2] * 4)
    d, scale, decay = rng.integers(8, 200), rng.uniform(0.4, 1.5), 0.1 * decays
    data = mf.Gaussians(d, rng.uniform(), d // 2 if split else None)
    problem = mf.Problem(data, dip, bias=bias, output_weights=outer)
    times = np.linspace(0, 0.5, 301) ** 2
    pde = mf.flow(problem, mf.GaussianInit(scale), times, weight_decay=decay)
    size = [law.weights @ (law["r"] ** 2 + bias * law.b**2 + outer * law.a**2) for law in pde.laws]
    objective = pde.risk + decay * np.array(size)
    assert np.diff(objective).max() < 1e-5
    assert objective[0] - objective[-1] == pytest.approx(
        simpson(pde.dissipation, x=times), rel=5e-3, abs=1e-3
    )


@pytest.mark.parametrize("s0", [None, 15])
def test_ramp_as_a_lambda_reproduces_the_ramp(s0):
    first, second = (
        mf.flow(mf.Problem(mf.Gaussians(40, 0.4, s0), sigma), INIT, [0.1, 0.5])
        for sigma in (ramp, ramp_lambda)
    )
    assert_allclose(first.risk, second.risk, atol=1e-7)


def test_weight_decay_alone_shrinks_every_trained_parameter():
    problem = mf.Problem(mf.Gaussians(9, 0.4, 3), mf.PiecewiseLinear([0], [0]), bias=True)
    pde = mf.flow(problem, mf.Law([[1, 2]], b=3, a=4), [1], weight_decay=0.25, tolerance=1e-7)
    means = [pde.mean(name)[0] for name in ("r1", "r2", "b", "a")]
    assert_allclose(means, [*np.exp(-0.5) * np.array([1, 2, 3]), 4], rtol=1e-6)


@pytest.mark.parametrize("s0", [None, 100])
def test_particles_reach_a_cusp_and_stay(s0):
    pde = mf.flow(mf.Problem(mf.Gaussians(320, 0.5, s0), dip), mf.GaussianInit(0.1), [0.1, 100])
    assert_allclose(pde.risk, 7.25, atol=1e-5)
    assert_allclose(pde.mean("r"), 0, atol=1e-6)
    assert_allclose(pde.dissipation, 0, atol=1e-4)


def test_particles_leave_a_cusp_that_stops_attracting():
    # While ŷ is too high on both classes the dip's slope at 0 pushes outwards.
    pde = mf.flow(mf.Problem(mf.Gaussians(40, 0.5), dip), mf.Law([0, 30], [0.1, 0.9]), [0.1])
    assert pde.laws[0]["r"][0] > 0.01


def test_error_estimate_holds_where_the_population_tears():
    problem, init = mf.Problem(mf.Gaussians(320, 0.5), dip), mf.GaussianInit(0.19)
    rough, fine = (mf.flow(problem, init, [0.3], tolerance=t) for t in (1e-3, 1e-5))
    assert 0.1 < fine.laws[0].weights[fine.laws[0]["r"] > 0].sum() < 0.9
    assert abs(rough.risk - fine.risk) < 1e-3


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    "data", [mf.Gaussians(12, 0.5), mf.Gaussians(12, 0.5, 4), mf.Gaussians(12, 0.5).sample(50)]
)
def test_sgd_follows_the_flow(data, loss):
    problem = mf.Problem(data, dip, bias=True, output_weights=True, loss=LOSSES[loss][0])
    start = problem.initial_neurons(mf.GaussianInit(0.8, b=0.2), 1000)
    run = mf.sgd(problem, start, mf.PowerSchedule(1e-5), steps=[2000, 10000])
    pde = mf.flow(problem, start, run.times)
    assert_allclose(run.risk, pde.risk, atol=0.03)
    for name in ("r1", "r2", "a", "b"):
        assert_allclose(run.mean(name), pde.mean(name), atol=0.005)
    assert abs(pde.mean("b")[-1] - 0.2) > 0.03


def test_untrained_parameters_keep_the_values_given():
    problem = mf.Problem(mf.Gaussians(30, 0.4), ramp)
    start = random_neurons(np.random.default_rng(0), 2000, 30)
    pde = mf.flow(problem, start, [0, 0.1])
    assert_array_equal(pde.laws[1].b, start.b)
    assert_array_equal(pde.laws[1].a, start.a)
    assert pde.risk[0] == pytest.approx(problem.risk(start), abs=0.03)


def test_flow_on_rows_is_gradient_descent():
    rng = np.random.default_rng(0)
    x, y, start = rng.normal(size=(70, 3)), rng.normal(size=70), random_neurons(rng, 2000, 3)
    problem, (w, b, a) = (
        mf.Problem(mf.Dataset(x, y), tanh, bias=True, output_weights=True),
        (start.w, start.b, start.a),
    )
    for _ in range(250):
        hidden = np.tanh(x @ w.T + b)
        push = 2e-3 * (y - hidden @ a / 2000) / 70
        inner = push[:, None] * a * (1 - hidden**2)
        w, b, a = w + inner.T @ x, b + inner.sum(axis=0), a + push @ hidden
    pde = mf.flow(problem, start, [0.25], tolerance=1e-6)
    assert_allclose(pde.neurons.w, w, atol=1e-4)
    assert_allclose(pde.neurons.a, a, atol=1e-4)
    assert pde.risk[0] == pytest.approx(problem.risk(pde.neurons))


def test_memory_stays_bounded_as_rows_grow():
    problem = mf.Problem(mf.Gaussians(3, 0.5).sample(40_000), mf.relu)
    mf.flow(problem, INIT, [0], particles=1)  # whatever is done once for a process
    tracemalloc.start()
    mf.flow(problem, INIT, [1e-3], particles=200)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 40_000 * 200 / 4


@pytest.mark.parametrize("beta", [np.inf, 50])
def test_one_entry_for_each_time_asked_for(beta):
    start, repeated = (mf.flow(PROBLEM, INIT, times, beta=beta) for times in (0, [0, 0.1, 0.1]))
    assert (len(start.risk), len(repeated.laws)) == (1, 3)
    assert_allclose(repeated.risk[:2], [start.risk[0], repeated.risk[2]], atol=1e-5)


def test_divergence_is_an_error():
    concave = mf.Loss(lambda y, p: -((y - p) ** 2), lambda y, p: 2 * (y - p))
    with pytest.raises(RuntimeError, match="diverged"):
        mf.flow(mf.Problem(PROBLEM.data, mf.relu, output_weights=True, loss=concave), INIT, [100])


def test_a_tear_that_needs_too_many_nodes_is_refused_unless_the_particles_are_given(monkeypatch):
    monkeypatch.setitem(particles._MOST_NODES, Grid, 2000)
    problem, init = mf.Problem(mf.Gaussians(40, 0.5, 20), dip), mf.GaussianInit(0.2)
    with pytest.raises(RuntimeError, match="too sensitive to its start"):
        mf.flow(problem, init, [0.05], infinite_d=True, tolerance=1e-4)
    r = mf.flow(problem, problem.initial_neurons(init, 100), [0.1]).laws[0]["r"]
    assert r.min() < 1e-3 < 0.4 < r.max()


def test_a_flow_at_rest_reaches_any_time():
    found = mf.flow(PROBLEM, mf.Law([1]), [1e15], infinite_d=True)
    assert found.risk[0] == pytest.approx(mf.best_sphere(PROBLEM, infinite_d=True).risk, abs=1e-5)


@pytest.mark.parametrize("spread", [1e-3, 1e-6, 1e-9])
def test_long_steps_do_not_miss_a_slow_split(spread):
    """A tenth of the spread delays the split by log 10 over the rate of Theorem 7."""
    problem = mf.Problem(mf.Gaussians(40, 0.8), ramp)
    sphere = mf.best_sphere(problem)
    delay = np.log(1e-2 / spread) / (-2 * mf.stability(problem, sphere.law).eigenvalues.item())

    def risk(spread, delay):
        start = mf.Law(sphere.radius * (1 + spread * np.array([-1, 1])))
        return mf.flow(problem, start, delay + np.array([60, 90, 400]), tolerance=1e-4).risk

    assert risk(spread, delay) == pytest.approx(risk(1e-2, 0), abs=2e-3)


def test_a_tolerance_out_of_reach_is_an_error():
    with pytest.raises(RuntimeError, match="tolerance=1e-09 is out of reach"):
        mf.flow(
            mf.Problem(mf.Gaussians(40, 0.5, 1), ramp), mf.Law([[2, 0.01]]), [0.1], tolerance=1e-9
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"times": [1, 0.5]}, "times"),
        ({"times": [-1]}, "times"),
        ({"times": []}, "times"),
        ({"tolerance": 0}, "tolerance"),
        ({"beta": -1}, "beta"),
        ({"weight_decay": -1}, "weight_decay"),
        ({"init": mf.Law([[1, 1]])}, "init must give one radius"),
        ({"init": mf.Law([np.inf])}, "init has an infinite radius"),
        ({"particles": 10}, "particles"),
        ({"rates": {"w": -1}}, r"rates\['w'\]"),
        ({"rates": {"a": 1}}, "does not train a"),
        ({"record": {"n": len}}, "record needs whole neurons"),
        ({"problem": mf.Problem(PROBLEM.data.sample(5), ramp)}, "particles is needed"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        mf.flow(**{"problem": PROBLEM, "init": INIT, "times": [1]} | change)


def test_read_literally_the_papers_schedule_would_escape_the_cusp():
    problem, init = mf.Problem(mf.Gaussians(320, 0.5), dip), mf.GaussianInit(0.1)
    meant, literal = (
        mf.sgd(problem, init, schedule, width=100, steps=[100_000]).risk[-1]
        for schedule in (mf.PowerSchedule(1e-5, 0.25), lambda k: 1e-5 * (1e-5 * k) ** -0.25)
    )
    assert literal < 1 < 7 < meant


def rows(seed, count=40, d=3):
    x = np.random.default_rng(seed).standard_normal((count, d))
    return x, np.tanh(2 * x[:, 0] - x[:, 1]) * 1.2


def plain_risks(x, y, start, times, rates=(1, 1, 1)):
    """Gradient flow on tanh neurons, written out, and solved far more finely than flow's."""
    width = len(start)

    def parts(state):
        w, b, a = state[: -2 * width].reshape(width, -1), *state[-2 * width :].reshape(2, -1)
        hidden = np.tanh(x @ w.T + b)
        return hidden, a, y - hidden @ a / width

    def velocity(_, state):
        hidden, a, residual = parts(state)
        inner = residual[:, None] * a * (1 - hidden**2)
        moves = (inner.T @ x).ravel(), inner.sum(axis=0), residual @ hidden
        return np.concatenate([2 / len(y) * rate * move for rate, move in zip(rates, moves)])

    first = np.concatenate([start.w.ravel(), start.b, start.a])
    path = solve_ivp(velocity, (0, times[-1]), first, "DOP853", times, rtol=1e-9, atol=1e-22)
    return np.array([np.mean(parts(state)[2] ** 2) for state in path.y.T])


@pytest.mark.parametrize("size", [1, 1e-3, 1e-6, 1e-10])
@pytest.mark.parametrize("bias", [False, True])
def test_a_small_start_is_as_accurate_as_any(size, bias):
    (x, y), times = rows(0), np.linspace(0, 20, 21)
    start = mf.Neurons(size * np.random.default_rng(1).standard_normal((10, 3)), a=0)
    pde = mf.flow(mf.Problem(mf.Dataset(x, y), tanh, bias=bias, output_weights=True), start, times)
    exact = plain_risks(x, y, start, times, (1, bias, 1))
    assert exact[-1] < exact[0] / 2
    assert 0 < pde.error <= 1e-3
    assert_allclose(pde.risk, exact, rtol=0, atol=1e-3)


def test_neurons_that_are_nearly_alike_part_on_time():
    rng, times = np.random.default_rng(0), np.linspace(0, 400, 21)
    x = rng.standard_normal((60, 2))
    y = np.tanh(3 * x[:, 0]) + np.tanh(3 * x[:, 1])
    start = mf.Neurons(0.3 + 1e-8 * rng.standard_normal((4, 2)), a=2)
    exact = plain_risks(x, y, start, times, (1, 0, 0))
    assert exact[-1] < exact[1] / 10
    pde = mf.flow(mf.Problem(mf.Dataset(x, y), tanh), start, times)
    assert_allclose(pde.risk, exact, rtol=0, atol=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_units_do_not_change_the_accuracy(seed):
    rng, (x, y), times = np.random.default_rng(seed), rows(seed), np.array([0.5, 3, 20])
    start = random_neurons(rng, 8, 3)
    exact = plain_risks(x, y, start, times)
    of_x, of_y, of_sigma, of_time = 10 ** rng.uniform(-4, 4, 4)
    problem = mf.Problem(
        mf.Dataset(of_x * x, of_y * y),
        mf.Activation(lambda t: of_sigma * np.tanh(t)),
        bias=True,
        output_weights=True,
    )
    start = mf.Neurons(start.w / of_x, start.b, start.a * of_y / of_sigma)
    rates = {"w": (of_x * of_y) ** -2, "b": of_y**-2, "a": of_sigma**-2}
    pde = mf.flow(problem, start, of_time * times, rates={n: r / of_time for n, r in rates.items()})
    assert_allclose(pde.risk / of_y**2, exact, rtol=0, atol=1e-3)
    assert 1e-7 < pde.error / of_y**2 < 3.2e-3 * y.var()  # neither loose, nor slow for no gain


def test_small_labels_are_resolved_from_a_large_start():
    (x, y), times = rows(0, count=3), np.array([0.01, 1, 10, 30, 60, 100])
    start = random_neurons(np.random.default_rng(0), 30, 3)
    problem = mf.Problem(mf.Dataset(x, 1e-4 * y), tanh, bias=True, output_weights=True)
    pde, exact = mf.flow(problem, start, times), plain_risks(x, 1e-4 * y, start, times)
    assert_allclose(pde.risk, exact, rtol=1e-5, atol=1e-11)
    assert np.abs(pde.risk - exact).max() <= pde.error


@pytest.mark.parametrize("activation", [tanh, mf.relu])
def test_the_order_of_rows_and_of_neurons_does_not_matter(activation):
    rng, (x, y) = np.random.default_rng(0), rows(0)
    start = random_neurons(rng, 30, 3)
    first, second = (
        mf.flow(
            mf.Problem(mf.Dataset(x[i], y[i]), activation, bias=True, output_weights=True),
            mf.Neurons(start.w[j], start.b[j], start.a[j]),
            [1, 10],
        )
        for i, j in ((slice(None), slice(None)), (rng.permutation(40), rng.permutation(30)))
    )
    assert_allclose(first.risk, second.risk, rtol=0, atol=first.error + second.error)


def test_the_objective_falls_at_the_dissipation_whatever_the_rates():
    problem = mf.Problem(mf.Gaussians(20, 0.5, 8), tanh, bias=True, output_weights=True)
    times, rates = np.linspace(0, 1, 101), {"w": 3, "b": 0, "a": 0.2}
    pde = mf.flow(problem, INIT, times, weight_decay=0.1, rates=rates, tolerance=1e-5)
    size = [law.weights @ (law["r"] ** 2 + law.b**2 + law.a**2) for law in pde.laws]
    objective = pde.risk + 0.1 * np.array(size)
    assert objective[0] - objective[-1] == pytest.approx(simpson(pde.dissipation, x=times), 1e-3)
    assert_array_equal(pde.laws[-1].b, 1)


def test_with_every_rate_at_zero_nothing_moves():
    pde = mf.flow(PROBLEM, INIT, [0, 5], rates={"w": 0})
    assert (pde.risk[0], pde.dissipation[1]) == (pde.risk[1], 0)


def test_records_are_taken_once_for_each_time():
    problem, seen = mf.Problem(mf.Dataset(*rows(0)), tanh, output_weights=True), []
    record = {"risk": problem.risk, "w": lambda neurons: seen.append(1) or neurons.w}
    pde = mf.flow(problem, INIT, np.linspace(0, 3, 40), particles=7, record=record)
    assert len(seen) == 40
    assert_allclose(pde.recorded["risk"], pde.risk)
    assert_array_equal(
        pde.recorded["w"][[0, -1]], [problem.initial_neurons(INIT, 7).w, pde.neurons.w]
    )


def test_a_record_that_fails_is_named_and_the_flow_is_kept():
    problem = mf.Problem(mf.Dataset(*rows(0)), tanh)
    with pytest.raises(RuntimeError, match=r"record\['bad'\]") as caught:
        mf.flow(problem, INIT, [1, 2], particles=7, record={"bad": lambda neurons: 1 / 0})
    assert_array_equal(caught.value.run.risk, mf.flow(problem, INIT, [1, 2], particles=7).risk)


def test_sgd_tends_to_the_flow_with_the_same_rates_and_law():
    problem = mf.Problem(mf.Gaussians(10, 0.6), tanh, bias=True, output_weights=True)
    init = mf.GaussianInit(1, a=[-1, 2], b=stats.uniform(0, 1))
    options = {"rates": {"w": 0.5, "b": 3, "a": 0.2}, "weight_decay": 0.02}
    pde, unit_rates = mf.flow(problem, init, [2], **options), mf.flow(problem, init, [2])

    def distance(result):
        return max(abs(result.mean(name)[-1] - pde.mean(name)[-1]) for name in "rab")

    def mean_distance(width, steps):
        runs = (
            mf.sgd(problem, init, 2 / steps, width=width, steps=[steps], seed=seed, **options)
            for seed in range(4)
        )
        return np.mean([distance(run) for run in runs])

    coarse, fine = mean_distance(30, 400), mean_distance(2000, 25_000)
    assert fine < min(coarse / 3, distance(unit_rates) / 5)


def test_a_run_as_the_start_is_told_what_to_give():
    run = mf.sgd(PROBLEM, INIT, mf.PowerSchedule(1e-3), width=3, steps=[1])
    with pytest.raises(TypeError, match=r"give run\.neurons"):
        mf.flow(PROBLEM, run, [1])


HINGE = mf.Loss(lambda y, p: np.maximum(1 - y * p, 0), lambda y, p: -y * (y * p < 1))


def test_predictions_that_rest_on_the_hinge_match_short_plain_steps():
    (x, y), step = rows(0, count=20), 1e-3
    y, start = np.sign(y), random_neurons(np.random.default_rng(0), 6, 3)
    w, a = start.w, start.a
    for _ in range(8000):
        hidden = np.tanh(x @ w.T + start.b)
        push = step * y * (y * (hidden @ a) / 6 < 1) / 20
        w, a = w + (push[:, None] * a * (1 - hidden**2)).T @ x, a + push @ hidden
    problem = mf.Problem(mf.Dataset(x, y), tanh, output_weights=True, loss=HINGE)
    plain = mf.Neurons(w, start.b, a)
    assert np.abs(y * problem.predict(plain, x) - 1).min() < 1e-3
    assert mf.flow(problem, start, [8]).risk[0] == pytest.approx(problem.risk(plain), abs=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_the_large_kinks_of_a_few_rows_are_not_stepped_over(seed):
    angles, turns = np.random.default_rng(seed).uniform(0, 2 * np.pi, 12), np.arange(300) / 150
    x, w = (np.column_stack([np.cos(t), np.sin(t)]) for t in (angles, np.pi * turns))
    y, start = np.cos(2 * angles), mf.Neurons(np.vstack([w, w]), a=np.repeat([2, -2], 300))
    w, a, step = start.w, start.a, 0.01
    for _ in range(2500):
        hidden = np.maximum(x @ w.T, 0)
        push = 2 * step * (y - hidden @ a / 600) / 12
        w, a = w + (push[:, None] * a * (hidden > 0)).T @ x, a + push @ hidden
    problem = mf.Problem(mf.Dataset(x, y), mf.relu, output_weights=True)
    pde = mf.flow(problem, start, [25], tolerance=2e-4)
    assert pde.risk[0] == pytest.approx(problem.risk(mf.Neurons(w, a=a)), abs=2e-4)


def test_many_particles_move_as_a_few_with_the_same_law():
    problem = mf.Problem(mf.Gaussians(20, 0.5, 8), tanh, bias=True, output_weights=True)
    radii = np.array([[0.5, 1], [1, 0.2], [2, 1]])
    few, many = (
        mf.flow(problem, mf.Law(np.repeat(radii, copies, axis=0), b=0.3), [0.5], tolerance=1e-5)
        for copies in (1, 1500)
    )
    assert_allclose(many.laws[0].a[::1500], few.laws[0].a, atol=1e-4)
    assert_allclose(many.risk, few.risk, atol=1e-5)


def test_sgd_after_a_flow_meets_new_examples():
    problem = mf.Problem(PROBLEM.data.sample(30), tanh)
    run = mf.sgd(problem, INIT, 0.01, width=5, steps=[100])
    unmoved = mf.flow(problem, run.neurons, [0]).neurons
    after, direct = (mf.sgd(problem, n, 0.01, steps=[100]) for n in (unmoved, run.neurons))
    assert after.risk == direct.risk
