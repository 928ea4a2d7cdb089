"""Each term of the forecast against a case that isolates it, and then the whole against SGD."""

from dataclasses import replace

import numpy as np
import pytest

import mfbook as mf
from mfbook import paper
from mfbook.limit.dynamics.forecast import solution
from mfbook.paper import ramp

TANH = mf.Activation(np.tanh)
LINEAR = mf.Activation(lambda t: t)
INIT = mf.GaussianInit(0.8)
SIGNED = mf.GaussianInit(1, a=[-1, 1], b=[-0.5, 0, 0.5])
RAMP = mf.Problem(mf.Gaussians(20, 0.5), ramp)


def trained(data, activation):
    return mf.Problem(data, activation, bias=True, output_weights=True)


def he2(z):
    return (z[:, 0] ** 2 - 1) / np.sqrt(2)


FAMILY = {
    "one block": (RAMP, INIT),
    "two blocks": (trained(mf.Gaussians(30, 0.5, 8), mf.relu), INIT),
    "teacher": (trained(mf.Teacher(20, he2, noise=0.3), mf.relu), SIGNED),
    "cube": (trained(mf.Teacher(20, lambda z: z[:, 0] + z.prod(1), 2, 0.3, True), TANH), SIGNED),
    "mixture": (trained(mf.Mixture(20, [1, -1], [1, -1]), TANH), SIGNED),
}


def turned(problem, neurons, seed):
    """The same neurons, in independent directions."""
    data, w = problem.data, np.random.default_rng(seed).standard_normal(neurons.w.shape)
    w *= np.repeat(data.norms(neurons.w) / data.norms(w), data.blocks, axis=1)
    w[:, : data.k] = neurons.w[:, : data.k]
    return mf.Neurons(w, neurons.b, neurons.a)


def runs(problem, init, schedule, count, width, **options):
    start = problem.initial_neurons(init, width)
    return [
        mf.sgd(problem, turned(problem, start, seed), schedule, seed=seed, **options)
        for seed in range(count)
    ]


def mean_risk(*args, **options):
    return np.mean([run.risk for run in runs(*args, **options)], axis=0)


@pytest.mark.parametrize("name", FAMILY)
def test_the_first_scatter_is_proposition_1s(name):
    """A lone neuron's risk, less that of its average over rotations, is its share of V."""
    problem, init = FAMILY[name]
    neurons = problem.initial_neurons(init, 20)
    singles = [mf.Neurons(neurons.w[[i]], neurons.b[[i]], neurons.a[[i]]) for i in range(20)]
    shares = [problem.risk(one) - mf.flow(problem, one, [0]).risk[0] for one in singles]
    found = mf.forecast(problem, init, 1e-4, width=20, steps=0)
    assert found.scatter[0] == pytest.approx(np.mean(shares) / 20, rel=0.01)
    limit = mf.flow(problem, neurons, [0]).risk[0]
    assert found.risk[0] - found.scatter[0] == pytest.approx(limit, abs=1e-3)


@pytest.mark.parametrize("name", FAMILY)
def test_it_tends_to_the_flow(name, monkeypatch):
    """By default the time steps err by more than the scatter of 500 neurons."""
    monkeypatch.setattr(solution, "_ACCURACY", 1e-5)
    problem, init = FAMILY[name]
    scatters = []
    for width in (50, 500):
        found = mf.forecast(problem, init, 0.01 / width, width=width, steps=[100 * width])
        limit = mf.flow(problem, problem.initial_neurons(init, width), found.times)
        assert abs(found.risk[0] - limit.risk[0]) < 2 * found.scatter[0] + limit.error
        scatters.append(found.scatter[0])
    assert scatters[1] == pytest.approx(scatters[0] / 10, rel=0.35)


@pytest.mark.parametrize("load", [0.05, 0.5])
def test_least_mean_squares(load):
    """Cancellation, the common kicks and the jitter: a linear network learns pure noise."""
    d, width = 20, 50
    problem = mf.Problem(mf.Teacher(d, lambda z: 0 * z[:, 0], noise=1), LINEAR)
    step = load / d
    found = mf.forecast(problem, INIT, step, width=width, steps=round(10 / step))
    start = found.risk[0] - 1
    settled, rate = load / (1 - load), 4 * (1 - load)
    expected = settled + (start - settled) * np.exp(-rate * found.times)
    # On the way, the neurons' growth is counted twice, which is of second order in the load.
    assert found.risk - 1 == pytest.approx(expected, rel=load / 2)
    assert found.risk[-1] - 1 == pytest.approx(settled, rel=0.005)


def test_few_neurons_can_do_no_better_than_to_be_orthogonal():
    """With σ = He₂, all the scatter has degree 2. Were it all cancelled, it would fall to 0."""
    problem = mf.Problem(
        mf.Teacher(80, lambda z: 0 * z[:, 0], noise=0), mf.Activation(lambda t: t**2 - 1)
    )
    given, options = (problem, mf.GaussianInit(1), 1e-4), {"width": 24, "steps": [0, 100_000]}
    found = mf.forecast(*given, **options)
    assert found.risk[-1] == pytest.approx(mean_risk(*given, 2, **options)[-1], rel=0.05)
    assert found.risk[-1] > 0.4 * found.scatter[0]


def test_the_kicks_lengthen_and_part_the_neurons():
    """With pure noise for a label, the limit leaves wide networks of both signs where they are."""
    problem = mf.Problem(mf.Teacher(30, lambda z: 0 * z[:, 0], noise=1), TANH)
    given, options = (problem, mf.GaussianInit(1, a=[-1, 1]), 2e-3), {"width": 200, "steps": [3000]}
    found, real = mf.forecast(*given, **options), runs(*given, 8, **options)
    before = problem.law(problem.initial_neurons(given[1], 200))
    growth = np.mean([run.mean("r2")[0] for run in real]) - before.mean("r2")
    assert growth > 0.05
    assert found.mean("r2")[0] - before.mean("r2") == pytest.approx(growth, rel=0.15)


def test_the_common_move_leaves_the_radii_apart():
    """In a linear network each kick is the same for all neurons, and is then taken back."""
    problem = mf.Problem(mf.Teacher(20, lambda z: 0 * z[:, 0], noise=1), LINEAR)
    start = mf.Law([[0, 1], [0, 3]], m=[[0], [0]])
    given, options = (problem, start, 0.01), {"width": 50, "steps": [5000]}
    found, real = mf.forecast(*given, **options), runs(*given, 32, **options)
    spread = np.mean([run.laws[0]["r2"].std() for run in real])
    assert spread > 0.85
    assert found.laws[0]["r2"].std() == pytest.approx(spread, rel=0.05)


def test_output_weights_take_the_temperature_of_the_kicks():
    """Saturated neurons learn noise by least mean squares in a, so ⟨a²⟩ settles at s e N."""
    problem = mf.Problem(mf.Teacher(200, lambda z: 0 * z[:, 0], noise=1), TANH, output_weights=True)
    found = mf.forecast(problem, mf.GaussianInit(30, a=[-1, 1]), 2e-3, width=40, steps=[50_000])
    assert np.mean(found.laws[0]["a"] ** 2) == pytest.approx(2e-3 * found.risk[0] * 40, rel=0.1)


def test_the_kicks_part_neurons_that_start_alike():
    """The PDE never splits a sphere. SGD does, and the forecast with it."""
    problem = mf.Problem(mf.Gaussians(20, 0.8), ramp)
    sphere = mf.best_sphere(problem)
    given, options = (problem, sphere.law, 1e-3), {"width": 100, "steps": [400_000]}
    assert mf.forecast(*given, **options).risk[0] < sphere.risk / 3
    assert mf.sgd(*given, **options).risk[0] < sphere.risk / 3


@pytest.mark.parametrize("name", FAMILY)
def test_it_predicts_the_mean_of_runs(name):
    problem, init = FAMILY[name]
    options = {"width": 50, "steps": [1000, 36_000, 38_000, 40_000]}
    step = 2e-4 if name == "one block" else 5e-4
    found = mf.forecast(problem, init, step, **options)
    assert found.risk == pytest.approx(mean_risk(problem, init, step, 12, **options), rel=0.04)


def test_weight_decay_and_rates():
    problem, init = FAMILY["mixture"]
    options = {"width": 50, "steps": [5000], "weight_decay": 0.02, "rates": {"w": 2, "b": 0}}
    found, real = (
        mf.forecast(problem, init, 1e-3, **options),
        runs(problem, init, 1e-3, 12, **options),
    )
    assert found.risk[0] == pytest.approx(np.mean([run.risk for run in real]), rel=0.02)
    assert found.mean("r")[0] == pytest.approx(np.mean([run.mean("r") for run in real]), rel=0.02)
    assert np.array_equal(found.laws[0]["b"], real[0].laws[0]["b"])


@pytest.mark.parametrize(("figure", "index"), [("1", 0), ("2", 27), ("3", 0), ("4", 1)])
def test_the_papers_runs(figure, index):
    run = paper.stored(figure)[index]
    e = run.experiment
    found = mf.forecast(e.problem, e.init, e.schedule, width=e.width, steps=run.steps)
    assert found.times == pytest.approx(run.times, rel=1e-9)
    assert found.risk[-1] == pytest.approx(run.risk[-1], rel=0.05)


def test_a_pulse_in_the_schedule_is_not_missed():
    def pulse(k):
        return np.where((k > 40_000) & (k <= 40_200), 3e-3, np.where(k > 45_000, 0, 1e-4))

    options = {"width": 50, "steps": [40_000, 40_200, 45_000, 50_000]}
    found = mf.forecast(RAMP, INIT, pulse, **options)
    assert found.times == pytest.approx([4, 4.6, 5.08, 5.08])
    assert found.risk[1] > 1.15 * found.risk[0]
    assert found.risk == pytest.approx(mean_risk(RAMP, INIT, pulse, 12, **options), rel=0.06)
    assert found.risk[3] == found.risk[2]


def test_the_number_of_steps_costs_nothing():
    found = mf.forecast(RAMP, INIT, mf.PowerSchedule(1e-9, 0.25), width=50, steps=[10**12])
    assert found.times[0] == pytest.approx(4 / 3, rel=1e-4)
    constant = mf.forecast(RAMP, INIT, 1e-8 * 4 / 3, width=50, steps=[10**8])
    assert found.risk[0] == pytest.approx(constant.risk[0], rel=2e-3)


def test_the_steps_asked_for_change_nothing():
    many = mf.forecast(RAMP, INIT, 2e-4, width=50, steps=20_000)
    few = mf.forecast(RAMP, INIT, 2e-4, width=50, steps=many.steps[[30, -10]])
    assert few.risk == pytest.approx(many.risk[[30, -10]], rel=3e-3)


def test_units_change_nothing():
    """Multiply the labels and the activation by 10, and divide the step by 100."""
    problem = mf.Problem(mf.Mixture(20, [1, -1], [1, -1]), TANH)
    scaled = mf.Problem(
        mf.Mixture(20, [1, -1], [10, -10]), mf.Activation(lambda t: 10 * np.tanh(t))
    )
    found = mf.forecast(problem, INIT, 1e-2, width=40, steps=[7, 70, 700])
    other = mf.forecast(scaled, INIT, 1e-4, width=40, steps=[7, 70, 700])
    assert other.risk == pytest.approx(100 * found.risk, rel=3e-3)


def test_it_goes_on_from_a_trained_network():
    neurons = mf.sgd(RAMP, INIT, 2e-4, width=50, steps=[10_000]).neurons
    found = mf.forecast(RAMP, neurons, 2e-4, steps=[0, 10_000])
    assert found.risk[0] == pytest.approx(RAMP.risk(neurons), rel=0.02)
    assert found.risk[1] == pytest.approx(mf.sgd(RAMP, neurons, 2e-4, steps=10**4).risk[-1], 0.04)


def test_it_is_saved_and_swept(tmp_path):
    found = mf.forecast(RAMP, INIT, 2e-4, width=20, steps=100)
    mf.save(found, tmp_path / "mean.npz")
    assert np.array_equal(mf.load(tmp_path / "mean.npz").scatter, found.scatter)
    given = {"problem": RAMP, "init": INIT, "schedule": 2e-4, "steps": 100, "width": 20}
    [swept] = mf.sweep(mf.forecast, [given], folder=tmp_path / "sweep")
    assert np.array_equal(swept.risk, found.risk)


CLONES = mf.Neurons(np.full((20, 20), 0.2))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"problem": replace(RAMP, loss="logistic")}, "logistic loss"),
        ({"problem": replace(RAMP, data=RAMP.data.sample(10))}, "Dataset"),
        (
            {
                "problem": replace(
                    RAMP, data=mf.Sampler(lambda rng, n: (rng.random((n, 20)), rng.random(n)))
                )
            },
            "Sampler",
        ),
        ({"problem": replace(RAMP, data=mf.Gaussians(5, 0.5))}, "d = 5"),
        ({"beta": 100}, "noise"),
        ({"width": 4}, "width of at least 20"),
        ({"rates": {"w": 0}}, "weights that turn"),
        ({"init": CLONES}, "same direction"),
        ({"init": mf.Law([0])}, "w is 0"),
    ],
)
def test_it_refuses_by_name(change, message):
    given = {"problem": RAMP, "init": INIT, "schedule": 1e-4, "steps": 10, "width": 20}
    with pytest.raises(ValueError, match=message):
        mf.forecast(**given | change)


def test_it_refuses_a_step_that_may_diverge():
    problem = mf.Problem(mf.Teacher(30, lambda z: np.tanh(z[:, 0]), noise=0.3), mf.relu)
    with pytest.raises(RuntimeError, match="SGD diverged"):
        mf.sgd(problem, INIT, 0.05, width=60, steps=[10**4])
    with pytest.raises(RuntimeError, match=r"0\.05 is too large for forecast"):
        mf.forecast(problem, INIT, 0.05, width=60, steps=10**4)


def test_it_refuses_a_step_that_blows_up_the_output_weights():
    problem = trained(mf.Gaussians(70, 0.6, 18), TANH)
    with pytest.raises(RuntimeError, match="too large for forecast"):
        mf.forecast(problem, SIGNED, 0.05, width=100, steps=10**4)


def test_neurons_may_start_with_no_weights_in_a_block():
    problem, init = mf.Problem(mf.Gaussians(30, 0.5, 10), ramp), mf.Law([[0.8, 0], [0.6, 0.5]])
    options = {"width": 50, "steps": [0, 10_000]}
    found = mf.forecast(problem, init, 2e-4, **options)
    assert found.risk == pytest.approx(mean_risk(problem, init, 2e-4, 12, **options), rel=0.04)
