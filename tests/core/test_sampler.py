import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp

from latentfit.data.errors import LatentfitError
from latentfit.data.series import Series
from latentfit.inference.sampling.importance import resample
from latentfit.inference.sampling.likelihood import to_values
from latentfit.inference.sampling.mixture import FREEDOM, Mixture
from latentfit.inference.sampling.sampler import sample_posterior
from latentfit.inference.target import Target

TRUTH = {
    "tau_shock": 1.2, "tau_noshock": 0.8, "alpha0": 2, "beta0": 2, "decay": 0.9, "eta": 3,
    "rate_shock": 0.3, "rate_noshock": 0.15, "initial": 0.5, "nu": 0.5, "s": 0.1, "m": 0.5,
    "sigma": 0.1, "persistence": 0.7, "carry_over": 0.5,
}  # fmt: skip


def learner(model, free, rows=50, response="correlated", **stated):
    """A target on ratings that the model itself gave, with all else fixed at the truth."""
    rng = np.random.default_rng(0)
    outcomes = rng.random(rows) < np.where(np.arange(rows) // 15 % 2, 0.2, 0.8)
    blank = Target(Series.of_one_cue(outcomes, np.zeros(rows)), model, response, **stated)
    truth = {p.name: TRUTH.get(p.name, np.mean(p.bounds)) for p in blank.parameters}
    series = blank.model.simulate(truth, blank.series, blank.response, rng.standard_normal(rows))
    return replace(blank, series=series, fixed={k: v for k, v in truth.items() if k not in free})


def grid(target, points):
    axis = (np.arange(points) + 0.5) / points
    return target.prior.to_values(np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2))


def assert_agrees(target, values, log_likelihood, within):
    posterior = sample_posterior(target)
    evidence = logsumexp(log_likelihood)
    weights, draws = np.exp(log_likelihood - evidence), to_values(target, posterior.z)
    mean = weights @ values
    sd = np.sqrt(weights @ (values - mean) ** 2)
    assert posterior.settled
    assert posterior.log_evidence == pytest.approx(evidence - math.log(len(values)), abs=within)
    assert (np.abs(draws.mean(axis=0) - mean) < 0.1 * sd).all()
    assert draws.std(axis=0) == pytest.approx(sd, rel=0.1)
    return posterior


@pytest.mark.parametrize(
    ("model", "free", "stated"),
    [
        ("rescorla-wagner", ["rate_shock", "sigma"], {"priors": {"rate_shock": {"beta": [2, 5]}}}),
        ("one-state", ["tau_shock", "decay"], {"response": "beta"}),
        ("n-state", ["eta", "tau_shock"], {}),
    ],
)
def test_evidence_and_moments_agree_with_quadrature(model, free, stated):
    target = learner(model, free, **stated)
    values = grid(target, 500)
    assert_agrees(target, values, -target.nll_batch(target.completed(values)).nll, 0.02)


def test_a_model_in_plain_python_agrees_with_quadrature(plugins):
    target = learner("plain", ["rate_shock", "sigma"], rows=25)
    assert not target.is_batched
    values, twin = grid(target, 300), replace(target, model_name="rescorla-wagner")
    assert_agrees(target, values, -twin.nll_batch(twin.completed(values)).nll, 0.02)


def test_a_filter_agrees_with_the_exact_model_on_a_short_series():
    target = learner("forgetting", ["nu", "sigma"], rows=6)
    values, log_likelihood, exact = grid(target, 40), [], {}
    for point in map(target.point, values):
        if point["nu"] not in exact:
            exact[point["nu"]] = target.model.exact(point, target.series)
        log_likelihood.append(-target.response.nll(exact[point["nu"]], target.series, point))
    posterior = assert_agrees(target, values, np.array(log_likelihood), 0.06)
    assert posterior.particles == target.model.particles
    assert posterior.doubled.log == pytest.approx(posterior.log_evidence, abs=0.15)


def test_with_nothing_free_the_evidence_is_the_likelihood():
    target = learner("one-state", [])
    posterior = sample_posterior(target, effort=0.1)
    assert posterior.log_evidence == -target.nll(target.fixed)
    assert (posterior.log_evidence_se, posterior.z.shape) == (0, (1000, 0))


def test_impossible_points_have_no_weight(plugins):
    target = learner("limited", ["rate_shock", "sigma"], rows=25)
    values, twin = grid(target, 300), replace(target, model_name="rescorla-wagner")
    log_likelihood = -twin.nll_batch(twin.completed(values)).nll
    assert_agrees(target, values, np.where(values[:, 0] > 0.3, -np.inf, log_likelihood), 0.05)
    with pytest.raises(LatentfitError, match="finite likelihood"):
        sample_posterior(replace(target, bounds={"rate_shock": (0.5, 1)}), effort=0.1)


def test_to_finish_is_to_spend_more_and_to_judge_the_pareto_k():
    target = replace(learner("n-state", [], rows=60), fixed={})
    brief, finished = (sample_posterior(target, effort=0.3, finish=so) for so in (False, True))
    assert not brief.settled and finished.evaluations > brief.evaluations
    assert finished.settled and finished.pareto_k <= 0.7


def test_a_seed_repeats_and_too_little_effort_does_not_settle():
    target = replace(learner("n-state", [], rows=150), fixed={})
    first, again, other = (sample_posterior(target, seed, effort=0.01) for seed in (1, 1, 2))
    assert np.array_equal(first.z, again.z) and first.log_evidence == again.log_evidence
    assert first.log_evidence != other.log_evidence
    assert not first.settled


@pytest.mark.parametrize("model", ["rescorla-wagner", "one-state", "n-state"])
def test_real_people_match_the_reference(real_data, model):
    trials = pd.read_csv(real_data / "reversal" / "trials.csv").query("cue == 'reversal'")
    known = pd.read_csv(real_data / "reversal" / "reference_posteriors.csv")
    sure = known[(known["model"] == model) & (known["difference_between_runs"] < 0.05)]
    for _, wanted in sure.iloc[::8].iterrows():
        rows = trials[trials["participant"] == wanted["participant"]]
        target = Target(Series.of_one_cue(rows["outcome"], rows["rating"]), model, "correlated")
        posterior = sample_posterior(target)
        assert posterior.log_evidence == pytest.approx(wanted["log_evidence"], abs=0.15)
        for p, mean in zip(target.free, to_values(target, posterior.z).mean(axis=0), strict=True):
            assert abs(mean - wanted[f"{p.name}_mean"]) < 0.15 * wanted[f"{p.name}_sd"]


@given(st.integers(0, 2**32), st.integers(1, 6))
def test_a_mixture_has_the_density_of_its_components(seed, axes):
    rng = np.random.default_rng(seed)
    mixture = Mixture.fit(rng.standard_normal((200, axes)) ** 3, rng, components=3).widened()
    points = mixture.draw(21, rng)
    parts = [
        math.log(weight) + stats.multivariate_t(mean, factor @ factor.T, FREEDOM).logpdf(points)
        for weight, mean, factor in zip(
            mixture.weights, mixture.means, mixture.factors, strict=True
        )
    ]
    assert mixture.log_density(points) == pytest.approx(logsumexp(parts, axis=0), abs=1e-7)


@given(st.lists(st.integers(0, 50), min_size=1, max_size=30).filter(any), st.integers(0, 99))
def test_resampling_gives_each_point_its_share_to_within_one(weights, seed):
    weights = np.array(weights, dtype=float)
    picked = resample(weights, 100, np.random.default_rng(seed))
    counts = np.bincount(picked, minlength=len(weights))
    assert (np.abs(counts - 100 * weights / weights.sum()) < 1).all()
