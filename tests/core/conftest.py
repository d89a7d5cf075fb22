"""Ways to spare the work that a test does not look at."""

import pytest

from latentfit.jobs import runner
from latentfit.kinds.population.settings import FEWEST_SWEEPS, PopulationSpec


@pytest.fixture
def few_sweeps(monkeypatch):
    """A population's chains stop long before they converge."""
    monkeypatch.setattr(PopulationSpec, "most_sweeps", FEWEST_SWEEPS)


@pytest.fixture
def performed(monkeypatch):
    """The kinds of the steps that are run from here on."""
    names, perform = [], runner._perform

    def counted(packed, kind):
        names.append(kind.name)
        return perform(packed, kind)

    monkeypatch.setattr(runner, "_perform", counted)
    return names
