import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from latentfit.analysis.group_selection import random_effects
from latentfit.data.errors import InputError


def decisive(*wins):
    """Evidence that leaves no doubt about anyone's model, so that the posterior is exact."""
    return np.repeat(1e6 * np.eye(len(wins)), wins, axis=0)


@st.composite
def evidences(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.sampled_from([1, 2, 3, 20, 300, 5000])), draw(st.integers(1, 10))
    scale = draw(st.sampled_from([1e-6, 0.01, 0.3, 3, 1e5]))
    return scale * (rng.normal(size=shape) + rng.normal(size=shape[1]))


@pytest.mark.parametrize("people", [3, 4, 10, 37, 100, 300, 700, 2000, 5000])
@pytest.mark.parametrize("share", [0, 0.45, 0.5, 0.51, 0.6, 1])
def test_two_model_exceedance_is_the_beta_tail(people, share):
    wins = round(share * people)
    result = random_effects(decisive(wins, people - wins))
    tail = stats.beta.sf(0.5, 1 + wins, 1 + people - wins)
    assert result.exceedance == pytest.approx([tail, 1 - tail], abs=1e-10)
    assert result.expected_frequency[0] == pytest.approx((1 + wins) / (2 + people))


@pytest.mark.parametrize("wins", [(3, 0), (14, 6), (2560, 2440), (5, 1, 0, 9)])
def test_omnibus_risk_is_exact_when_everyones_model_is_known(wins):
    models, people = len(wins), sum(wins)
    free = stats.dirichlet_multinomial.logpmf(wins, np.ones(models), people)
    equal = stats.multinomial.logpmf(wins, people, np.full(models, 1 / models))
    risk = special.expit(equal - free)
    result = random_effects(decisive(*wins))
    assert result.omnibus_risk == pytest.approx(risk, rel=1e-8)
    assert result.protected_exceedance == pytest.approx(
        result.exceedance * (1 - risk) + risk / models
    )


def test_three_people_and_five_models_agree_with_sampling():
    result = random_effects(decisive(2, 0, 1, 0, 0))
    draws = np.random.default_rng(0).dirichlet([3, 1, 2, 1, 1], 200_000)
    assert result.expected_frequency == pytest.approx(np.array([3, 1, 2, 1, 1]) / 8)
    assert result.exceedance == pytest.approx(np.bincount(draws.argmax(axis=1)) / 2e5, abs=0.004)
    assert result.protected_exceedance.sum() == pytest.approx(1)


def test_weak_evidence_gives_the_limit_of_the_plain_iteration():
    evidence = np.random.default_rng(1).normal([0, 0.02, -0.05], 0.1, (150, 3))
    counts = np.ones(3)
    for _ in range(6000):
        counts = 1 + special.softmax(evidence + special.digamma(counts), axis=1).sum(axis=0)
    assert random_effects(evidence).expected_frequency == pytest.approx(counts / 153, abs=1e-8)


def test_equal_evidence_favours_no_model():
    result = random_effects(np.full((5000, 4), -321.0))
    assert result.protected_exceedance == pytest.approx([0.25] * 4)
    assert result.omnibus_risk > 0.5


@given(evidences())
def test_results_are_probabilities_at_the_variational_fixed_point(evidence):
    result = random_effects(evidence)
    for probabilities in result[:3]:
        assert probabilities.min() >= 0
        assert probabilities.sum() == pytest.approx(1)
    counts = result.expected_frequency * sum(evidence.shape)
    assigned = special.softmax(evidence + special.digamma(counts), axis=1).sum(axis=0)
    assert counts == pytest.approx(1 + assigned, abs=1e-7)
    assert result.exceedance[counts.argmax()] == pytest.approx(result.exceedance.max())


@given(evidences())
def test_order_and_each_persons_offset_do_not_matter(evidence):
    offsets = np.linspace(-500, 500, len(evidence))[:, None]
    result, mirrored = random_effects(evidence), random_effects((evidence + offsets)[::-1, ::-1])
    assert mirrored.exceedance[::-1] == pytest.approx(result.exceedance, abs=1e-6)
    assert mirrored.omnibus_risk == pytest.approx(result.omnibus_risk, abs=1e-6)


@pytest.mark.parametrize("evidence", [np.empty((0, 2)), [[0, np.nan]], [[0, -np.inf]], [1, 2]])
def test_unusable_evidence_is_refused(evidence):
    with pytest.raises(InputError, match="finite evidence"):
        random_effects(evidence)
