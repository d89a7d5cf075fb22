"""The power of a population fit for a pilot's hypotheses, in a study that is designed like it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, combinations_with_replacement, product
from math import comb
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from latentfit.analysis.hypotheses import LEARNING_RATES, Hypothesis, Quantity, terms_of
from latentfit.analysis.population_power import CellContrast, PowerCurve, SeriesPool
from latentfit.analysis.power import SEARCHED
from latentfit.data.arrays import Floats, Ints
from latentfit.data.errors import LatentfitError, SpecError
from latentfit.data.selection import require_known
from latentfit.inference.design_matrix import INTERCEPT, Label, ScaledScore, as_text
from latentfit.inference.population.hierarchy import INTERCEPT_SD
from latentfit.inference.records import Record
from latentfit.inference.request import random_stream
from latentfit.inference.target import Target
from latentfit.jobs.fits import Planned
from latentfit.jobs.pilot import Reported
from latentfit.jobs.table_layout import Tables
from latentfit.kinds.plan.pools import limit_designs
from latentfit.kinds.plan.settings import QUESTIONS, USUAL_POOL, PlanSpec
from latentfit.kinds.plan.steps import PrecisionStep
from latentfit.wording import counted

ESTIMATE, STATED, POSTERIOR = "estimate", "stated", "posterior"
CURVES = "power_curves"
"""The table `power`, with further sizes around those that are needed."""
STEP_SERIES, MOST_TRIALS = 24, 5000
MOST_COPIES, MOST_SLOW_COPIES = 8, 2
"""Of the pilot's people in the usual pool, which keeps a plan's cost near that of its pilot."""
EXACT = 1e5


@dataclass(frozen=True, eq=False)
class Setup:
    """One design: the pilot's people, each with some of the pilot's series."""

    trials: int
    sessions: int
    places: Ints
    """Among the pilot's series."""
    targets: list[Target]

    @property
    def name(self) -> str:
        return f"{counted(self.sessions, 'session')} of {counted(self.trials, 'trial')}"


class FollowUp:
    def __init__(self, spec: PlanSpec) -> None:
        assert spec.taken_over
        assert spec.taken_over.file
        self.spec, self.pilot = spec, spec.taken_over.file.populations[0]
        self.table, self.designs = self.pilot.table(), self.pilot.designs()
        self.target, self.draws = self.pilot.target(), np.array(self.pilot.coefficients)
        self.estimate = self.draws.mean(axis=0, keepdims=True)
        self.covariances = self.pilot.covariances(at_means=True)

    # The designs.

    @cached_property
    def setups(self) -> list[Setup]:
        spec, table, targets = self.spec, self.table, self.pilot.targets()
        had = list(table["session"].unique())
        if spec.sessions != self.pilot.settings.sessions:
            require_known(spec.sessions or (), had, "sessions", "session")
            had = [name for name in had if name in (spec.sessions or had)]
        limit_designs(max(1, len(spec.visits)) * max(1, len(spec.trials)), "trials")
        if not all(2 <= count <= MOST_TRIALS for count in spec.trials):
            raise SpecError(f"a session may have 2 to {MOST_TRIALS:,} trials.", field="trials")
        person, found = pd.factorize(table["participant"])[0], []
        taught = pd.Series([_taught(target) for target in targets])
        for visits in spec.visits or [len(had)]:
            if visits > len(had) and (len(had) < 2 or "session" in self._variables):
                message = (
                    f"the pilot has {counted(len(had), 'session')}, and tells nothing of more."
                )
                raise SpecError(message, field="visits")
            kept = (had + had[-1:] * visits)[:visits]
            places = np.concatenate([np.flatnonzero(table["session"] == name) for name in kept])
            places = places[np.argsort(person[places], kind="stable")]
            by_session = taught.groupby([table["participant"], table["session"]]).sum()
            usual = round(by_session[by_session.index.isin(kept, level=1)].mean())
            for count in spec.trials or [usual]:
                changed = {target: _stretched(target, count / usual) for target in set(targets)}
                found.append(Setup(count, visits, places, [changed[targets[s]] for s in places]))
        return found

    @cached_property
    def _variables(self) -> dict[str, Label | ScaledScore]:
        return {v.name: v for design in self.designs.values() for v in design.variables}

    def _rows(self, table: pd.DataFrame, parameters: Sequence[int]) -> Floats:
        """`[row, parameter, term]`, with zeros for the other parameters."""
        designs = list(self.designs.values())
        ends = [0, *accumulate(len(design.terms) for design in designs)]
        rows = np.zeros((len(table), len(designs), ends[-1]))
        for p in parameters:
            rows[:, p, ends[p] : ends[p + 1]] = designs[p].at(table)
        return rows

    # The hypotheses.

    def _quantity(self, quantity: Quantity) -> tuple[Callable[[Floats], Floats], list[int]]:
        """As a function of z, with the parameters that it depends on."""
        names, tie = list(self.designs), self.target.tie
        quantity.require_among([[*names, *(k for k in tie if tie[k] in names)]], "tests")
        of_response = {p.name for p in self.target.response.parameters}
        learned = [p for p, name in enumerate(names) if name not in of_response]

        def part(name: str) -> tuple[Callable[[Floats], Floats], list[int]]:
            if name in LEARNING_RATES:
                return self._implied(name, learned), learned
            prior, p = self.target.prior.by_name[name], names.index(name)
            return lambda z: prior.to_value(ndtr(z[..., p])), [p]

        parts, foci = zip(*(part(tie.get(name, name)) for name in quantity.names), strict=True)
        signed = list(zip(quantity.signs, parts, strict=True))
        return lambda z: np.sum([s * f(z) for s, f in signed], axis=0), sorted({*np.hstack(foci)})

    def _implied(self, name: str, learned: list[int]) -> Callable[[Floats], Floats]:
        """A quadratic through the rates that the pilot found. It is smooth where a model jumps."""
        rates = np.array(self.pilot.rates.get(name, []), dtype=np.float64)
        if (known := np.isfinite(rates)).sum() <= comb(len(learned) + 2, 2):
            raise SpecError(f"the pilot has no {name}.", field="tests")
        pairs = np.array([*combinations_with_replacement(range(len(learned) + 1), 2)])

        def features(z: Floats) -> Floats:
            factors = np.insert(ndtr(z[..., learned]), 0, 1.0, axis=-1)
            return np.asarray(factors[..., pairs[:, 0]] * factors[..., pairs[:, 1]])

        points = features(np.array(self.pilot.rate_points))
        weights = np.linalg.lstsq(points[known], rates[known])[0]
        return lambda z: features(z) @ weights

    def contrasts(self, hypothesis: Hypothesis, setup: Setup) -> dict[str, CellContrast]:
        """As a population fit forms and names them, over the levels that the design has."""
        quantity, focus = self._quantity(hypothesis.measured)
        designs, crossed = [[*self.designs.values()][p] for p in focus], hypothesis.columns
        if crossed and all({*crossed} != {*t} for d in designs for t in terms_of(d.formula)):
            raise SpecError(
                f"the pilot did not estimate {hypothesis.term}, since its formula is "
                f"{designs[0].formula.text}. Run the pilot again with this test.",
                field="tests",
            )
        table, levels = self.table.iloc[setup.places], dict[str, list[Any]]()
        for v in (v for design in designs for v in design.variables):
            if isinstance(v, Label):
                levels[v.name] = [x for x in v.levels if x in {*as_text(table[v.name])}]
            else:
                levels[v.name] = [v.mean - v.sd, v.mean + v.sd] if v.name in crossed else [v.mean]
        if single := [name for name in crossed if len(levels[name]) < 2]:
            raise SpecError(f"{hypothesis.term} needs two levels of {single[0]}.", field="visits")
        cells = pd.DataFrame(product(*levels.values()), columns=list(levels))
        averaged, weights = len(cells) / np.prod([len(levels[name]) for name in crossed]), {}
        for backwards in product(*(levels[name][1:] for name in reversed(crossed))):
            words, own = [], np.full(len(cells), 1 / averaged)
            for name, level in zip(crossed, reversed(backwards), strict=True):
                is_label = isinstance(self._variables[name], Label)
                sides = 1.0 * (cells[name] == level) - (cells[name] == levels[name][0])
                own *= sides.to_numpy() * (1 if is_label else 0.5)
                words.append(f"{name}[T.{level}]" if is_label else name)
            weights[":".join(words) or INTERCEPT] = own
        if len(weights) > 1:
            weights["mean"] = np.mean(list(weights.values()), axis=0)
        rows = self._rows(cells, focus)
        return {name: CellContrast(rows, own, quantity, focus) for name, own in weights.items()}

    def coefficients_at(self, contrast: CellContrast, effect: float) -> Floats:
        """Only the contrast's own terms change, so the reference cell stays as in the pilot."""
        own = abs(np.tensordot(contrast.weights, contrast.rows, 1)).sum(axis=0) > 1e-9
        return contrast.nearest(self.estimate, np.cov(self.draws.T) * np.outer(own, own), effect)

    @classmethod
    def check(cls, spec: PlanSpec) -> None:
        if not (spec.taken_over and spec.taken_over.file):
            message = "a hypothesis takes a finished study or population fit as its pilot."
            raise SpecError(message, field="tests")
        for name in (*QUESTIONS[1:], "task", "contingency", "ranges"):
            if getattr(spec, name):
                raise SpecError("this does not go with a pilot's hypothesis.", field=name)
        if spec.effect == 0:
            raise SpecError("every plan gives the rate for 0. State another.", field="effect")
        if spec.effect and len(spec.hypotheses) > 1:
            raise SpecError("it is of one hypothesis, so name just one.", field="effect")
        spec.taken_over.file.populations[0].require_sound()
        cls(spec)._check_hypotheses()

    def _check_hypotheses(self) -> None:
        for hypothesis, setup in product(self.spec.hypotheses, self.setups):
            contrasts, effect = self.contrasts(hypothesis, setup), self.spec.effect
            require_known(filter(None, [self.spec.contrast]), contrasts, "contrast", "contrast")
            for each in contrasts.values() if effect else ():
                assert effect
                if not np.isclose(each(self.coefficients_at(each, effect))[0], effect, rtol=0.01):
                    raise SpecError(
                        f"{effect:g} is out of reach for {hypothesis.quantity}. Give it in the "
                        f"units in which the pilot found {each(self.draws).mean():.2g}.",
                        field="effect",
                    )

    # The pools.

    def _people(self, setup: Setup) -> tuple[Ints, Floats]:
        """Each of the pool's series' person and row. The pool is some copies of the design."""
        most = MOST_COPIES if self.target.is_batched else MOST_SLOW_COPIES
        wanted = min(self.spec.pool / len(setup.places), most * self.spec.pool / USUAL_POOL)
        table = self.table.iloc[setup.places]
        person, names = pd.factorize(table["participant"])
        copies = np.arange(max(1, round(wanted)))
        rows = self._rows(table, range(len(self.designs)))
        return (person + len(names) * copies[:, None]).ravel(), np.tile(rows, (len(copies), 1, 1))

    def steps(self) -> Iterator[Planned]:
        """A series is measured given the part of its person that their other series would show."""
        of_people, *of_series = self.covariances[0]
        for setup in self.setups:
            person, rows = self._people(setup)
            unknown = (person[-1] + 1) / len(person)
            rng = random_stream(self.spec.seed, "people")
            noise = rng.standard_normal((person[-1] + 1, len(of_people)))
            known = (1 - unknown) ** 0.5 * noise @ np.linalg.cholesky(of_people).T
            centres = rows @ self.estimate[0] + known[person]
            targets = setup.targets * (len(person) // len(setup.targets))
            size = STEP_SERIES if self.target.is_batched else 1
            for first in range(0, len(person), size):
                request = {
                    "centres": centres[first : first + size],
                    "covariance": unknown * of_people + sum(of_series),
                    "seed": [self.spec.seed, first],
                }
                step = PrecisionStep(targets[first : first + size], request)
                yield Planned(model=self.pilot.title, tag={"design": setup.name}, step=step)

    def _pool(self, setup: Setup, records: Sequence[Record]) -> SeriesPool:
        own = [record for record in records if record.tag["design"] == setup.name]
        if failed := [record for record in own if record.status != "final"]:
            raise LatentfitError(f"Simulating {setup.name} failed: {failed[0].note}")
        precisions = np.concatenate([record.load_output()["precisions"] for record in own])
        (person, rows), priors = self._people(setup), self.pilot.settings
        terms = np.array([term for design in self.designs.values() for term in design.terms])
        prior_sd = np.where(terms == INTERCEPT, INTERCEPT_SD, priors.effect_prior)
        return SeriesPool(precisions, rows, person, prior_sd, priors.spread_prior)

    # The answers.

    def tables(self, records: Sequence[Record]) -> Tables:
        power, sizes, alternatives, pools = [], [], [], []
        for setup in self.setups:
            pool = self._pool(setup, records)
            exact = np.broadcast_to(EXACT * np.eye(len(self.designs)), pool.precisions.shape)
            real, ideal = (_Curves(self, each) for each in (pool, replace(pool, precisions=exact)))
            design = {"design": setup.name, "trials": setup.trials, "sessions": setup.sessions}
            pools.append(design | {"people": len(pool.starts), "series": len(pool.person)})
            for hypothesis in self.spec.hypotheses:
                contrasts = self.contrasts(hypothesis, setup)
                for name, contrast in contrasts.items():
                    main, *others = self._reported(hypothesis, name, contrast, setup)
                    asked = design | main.model_dump(include=_LABELS)
                    asked["leads"] = name == (self.spec.contrast or list(contrasts)[-1])
                    null = real.of(contrast, 0.0)
                    bases = {ESTIMATE: main.mean, STATED: self.spec.effect, POSTERIOR: main.mean}
                    for basis, effect in ((b, e) for b, e in bases.items() if e is not None):
                        given, sign = None if basis == POSTERIOR else effect, np.copysign(1, effect)
                        curve, best = real.of(contrast, given), ideal.of(contrast, given)
                        question = f"{hypothesis.text}, {name}, {basis}"
                        about = asked | {"question": question, "basis": basis, "effect": effect}
                        needed = dict(zip(_SIZES, curve.sizes(sign), strict=True))
                        about["smallest_size"] = needed["estimate"]
                        sizes.append(about | needed | {"size_if_exact": best.sizes(sign)[0]})
                        power += [
                            about | {"participants": n} | curve.at(n, sign)._asdict() | {
                                "power_if_exact": best.at(n, sign).power,
                                "false_positives": null.at(n, 1).power + null.at(n, -1).power,
                            }
                            for n in sorted({*self.spec.sizes, *_around(needed["estimate"])})
                        ]  # fmt: skip
                    for other in others:
                        # The effect that stands as far from 0, for its interval, as that one did.
                        effect = (
                            other.mean * (main.upper - main.lower) / (other.upper - other.lower)
                        )
                        needed_there = real.of(contrast, effect).sizes(np.copysign(1, main.mean))[0]
                        own = {"alternative": other.alternative, "effect": other.mean}
                        alternatives.append(asked | own | {"smallest_size": needed_there})
        whole = dict.fromkeys([*_SIZES, "smallest_size", "size_if_exact"], "Int64")
        columns = [*asked, "alternative", "effect", "smallest_size"]
        one = {"smallest_size": "Int64"}
        curves = pd.DataFrame(power).astype(one)
        return {
            "power": curves[curves["participants"].isin(self.spec.sizes)].reset_index(drop=True),
            CURVES: curves,
            "sample_sizes": pd.DataFrame(sizes).astype(whole),
            "plan_alternatives": pd.DataFrame(alternatives, columns=columns).astype(one),
            "plan_pools": pd.DataFrame(pools),
        }

    def _reported(
        self, hypothesis: Hypothesis, name: str, contrast: CellContrast, setup: Setup
    ) -> list[Reported]:
        """The pilot's estimate, and then its alternatives'. Over fewer sessions it may differ."""
        rows = [
            r for r in self.pilot.reported if (r.hypothesis, r.contrast) == (hypothesis.text, name)
        ]
        if rows and len({*setup.places}) == len(self.table):
            return rows
        draws = contrast(self.draws)
        lower, upper = np.quantile(draws, [0.025, 0.975])
        own = {"mean": draws.mean(), "lower": lower, "upper": upper}
        verdict = rows[0].verdict if rows else ""
        return [
            Reported(
                hypothesis=hypothesis.text, contrast=name, contrast_words="", verdict=verdict, **own
            )
        ]


_LABELS = {"hypothesis", "contrast", "contrast_words", "verdict"}
_SIZES = ("estimate", "lower", "upper")


class _Curves:
    def __init__(self, plan: FollowUp, pool: SeriesPool) -> None:
        self._plan, self._pool = plan, pool
        self._at_estimate = pool.information(plan.covariances)
        self._by_draw = pool.information(plan.pilot.covariances())

    def of(self, contrast: CellContrast, effect: float | None) -> PowerCurve:
        """With no effect given, it is averaged over the pilot's posterior."""
        plan = self._plan
        if effect is None:
            return PowerCurve(self._pool, contrast, plan.draws, self._by_draw, plan.covariances[0])
        true = plan.coefficients_at(contrast, effect)
        return PowerCurve(self._pool, contrast, true, self._at_estimate, plan.covariances[0])


def _around(size: int | None) -> list[int]:
    return [max(SEARCHED[0], round(size * times)) for times in (0.5, 1, 1.5)] if size else []


def _taught(target: Target) -> int:
    series = target.series
    return int((~np.isnan(series.outcomes) & (series.cues < series.n_cues)).sum())


def _stretched(target: Target, factor: float) -> Target:
    """Its schedule is cut short, or starts again. Some trial must stay rated."""
    rows = np.concatenate([np.resize(r, max(1, round(factor * len(r)))) for r, _ in target.parts])
    if not (series := target.series.take(rows)).n_ratings:
        raise SpecError("that is too few, since it leaves a series no rating.", field="trials")
    return replace(target, series=series)
