"""The evidence for each model, as the section of any job that sampled it tells of it."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from latentfit.analysis.comparison import CONVINCING, OVERALL, SERIES, SeriesKey, comparable_scores
from latentfit.data.selection import Selection
from latentfit.data.units import ALL_CUES
from latentfit.inference.flags import FLAG_MEANINGS
from latentfit.inference.records import Record
from latentfit.inference.sampling.importance import MOST_PARETO_K
from latentfit.inference.sampling.sampler import RUNS
from latentfit.jobs.evidence.sampling import FEW_PARTICLES, UNSETTLED
from latentfit.jobs.evidence.verdicts import (
    ODDS,
    UNDECIDED,
    People,
    bayes_factors,
    comparable_groups,
    favoured,
    flagged,
    group_table,
    level_units,
)
from latentfit.jobs.spec import JobSpec
from latentfit.jobs.table_layout import (
    GROUP,
    HUNDREDTHS,
    LABELS,
    MODEL,
    PEOPLE,
    PROBABILITY,
    TENTHS,
    WHOLE,
    Column,
    Layout,
    Tables,
)
from latentfit.wording import MOST_LISTED, counted, joined, probability

FLAGS = {
    "failed": "The sampling failed, which leaves those people out of the comparison,",
    UNSETTLED: "The sampling did not settle, so that no claim should rest on its evidence or "
    "intervals,",
    FEW_PARTICLES: "Twice the particles move the evidence by more than its error, so that a close "
    "verdict could turn,",
    "skipped": "There was no rating to score",
    **FLAG_MEANINGS,
}

SOURCES = {
    "Sequential Monte Carlo": (
        "Del Moral, P., Doucet, A., & Jasra, A. (2006). Sequential Monte Carlo samplers. Journal "
        "of the Royal Statistical Society B, 68, 411-436.",
    )
}
BY_GROUP = Layout(
    "evidence_comparison",
    "Evidence by group",
    "Each person's log evidence is added over the group's series. A model is favoured for a "
    "person if it beats every other at odds of 3 to 1 or more, and by two standard errors. "
    "Protected exceedance is the probability that it is the most common in the population, "
    "allowing that all may be equally common.",
    {
        **GROUP, **MODEL, **PEOPLE,
        "favoured": Column("Favoured", WHOLE),
        "undecided": Column("Undecided", WHOLE),
        "lowest_bic": Column("Lowest BIC", WHOLE),
        "sum_log_evidence": Column("Summed log evidence", TENTHS),
        "expected_frequency": Column("Expected frequency", PROBABILITY),
        "protected_exceedance": Column("Protected exceedance", PROBABILITY),
        UNSETTLED: Column("Unsettled", WHOLE),
    },
)  # fmt: skip
BAYES_FACTORS = Layout(
    "bayes_factors",
    "Bayes factors",
    "Both the log Bayes factor and the BIC difference are positive where they favour the "
    "model over the one that it stands against.",
    {
        **LABELS, **MODEL,
        "against": Column("Against"),
        "log_bayes_factor": Column("Log Bayes factor", HUNDREDTHS),
        "log_bayes_factor_se": Column("SE", HUNDREDTHS),
        "verdict": Column("Verdict"),
        "bic_difference": Column("BIC difference", TENTHS),
        "flags": Column("Flags"),
    },
    detail="series",
)  # fmt: skip
BY_SERIES = Layout(
    "evidence",
    "Evidence by series",
    "The standard error (SE) is that of the sampling, which can be trusted where independent "
    "runs agree and no few draws outweigh the rest. Variance explained "
    "is that of the learner alone, without any drift. It is negative where the series' mean "
    "rating does better.",
    {
        **LABELS, **MODEL,
        "log_evidence": Column("Log evidence", HUNDREDTHS),
        "log_evidence_se": Column("SE", HUNDREDTHS),
        "variance_explained": Column("Variance explained", HUNDREDTHS),
        "sampling": Column("Sampling"),
        "effective_draws": Column("Effective draws", WHOLE),
        "doubled_log_evidence": Column("With twice the particles", HUNDREDTHS),
        "warnings": Column("Warnings"),
    },
    detail="series",
)  # fmt: skip


def _worded_verdicts(
    groups: Mapping[tuple[str, str, str], People], table: pd.DataFrame, bic_response: str
) -> Iterator[str]:
    """Overall, and then for each session and each cue."""
    main = {name: people for (name, *labels), people in groups.items() if not all(labels)}
    if overall := main.pop(OVERALL, None):
        opening = "With each person's series taken together, the" if main else "The"
        yield f"{opening} {_tally(overall)}"
        yield from _population(table[table["group"] == OVERALL])
        yield from _against_bic(overall, bic_response)
    for name, people in list(main.items())[:MOST_LISTED]:
        yield f"For {name}, the {_tally(people)}"


def _tally(people: People) -> str:
    count, wins = len(people.names), people.favoured.sum(axis=0)
    unsettled = int(people.unsettled.any(axis=1).sum())
    doubt = f" The sampling did not settle for {unsettled:,} of {count:,}." if unsettled else ""
    if count == 1:
        totals = people.log_evidence[0]
        first, second = np.argsort(-totals, kind="stable")[:2]
        leader, rival = people.models[first], people.models[second]
        said = f"favours {leader} over" if wins.any() else f"cannot tell {leader} from"
        lead = totals[first] - totals[second]
        error = np.sqrt(people.variance[0, [first, second]].sum())
        return f"evidence {said} {rival} (log Bayes factor {lead:.2f}, SE {error:.2f}).{doubt}"
    undecided = count - int(wins.sum())
    if undecided == count:
        return (
            f"evidence favours no model for any of {count:,} participants: no lead is surely "
            f"above {ODDS} to 1.{doubt}"
        )
    decided = np.sort(people.log_evidence[people.favoured.any(axis=1)], axis=1)
    leads = decided[:, -1] - decided[:, -2]
    least, most = _odds(leads.min()), _odds(leads.max())
    odds = f"are {least}" if least == most else f"lie between {least} and {most}"
    rest = f", and cannot tell for {undecided:,}" if undecided else ""
    return (
        f"evidence on {count:,} participants favours {_counts(people, wins)}{rest}. The winner's "
        f"odds {odds}.{doubt}"
    )


def _odds(log_odds: float) -> str:
    if log_odds > np.log(1e6):
        return "over a million to 1"
    return f"{float(f'{np.exp(log_odds):.2g}'):,g} to 1".replace("1e+06", "a million")


def _counts(people: People, wins: np.ndarray) -> str:
    order = np.argsort(-wins, kind="stable")
    return joined(f"{people.models[k]} for {wins[k]:,}" for k in order if wins[k])


def _population(rows: pd.DataFrame) -> Iterator[str]:
    best = max(rows.to_dict("records"), key=lambda row: row["protected_exceedance"])
    if best["n_participants"] == 1:
        return
    chance = f"protected exceedance probability {probability(best['protected_exceedance'])}"
    if best["protected_exceedance"] >= CONVINCING:
        yield f"In the population, {best['model']} is likely the most common model ({chance})."
    else:
        yield (
            f"Which model is the most common in the population stays open: {best['model']} leads "
            f"({chance}, where {CONVINCING} would convince)."
        )


def _against_bic(people: People, response: str) -> Iterator[str]:
    called, decided = people.lowest_bic.any(axis=1), people.favoured.any(axis=1)
    if not called.any():
        return
    agreed = (people.lowest_bic & people.favoured).any(axis=1)
    opening = (
        f"BIC, under the {response} response, is lowest for "
        f"{_counts(people, people.lowest_bic.sum(axis=0))}."
    )
    reversed_ = [
        name for name, so in zip(people.names, called & decided & ~agreed, strict=True) if so
    ]
    clauses = {
        "agrees for {:,}": agreed.sum(),
        "leaves {:,} undecided": (called & ~decided).sum(),
        "favours another model for {:,}": len(reversed_),
    }
    named = f" ({joined(reversed_)})" if reversed_ else ""
    said = joined(clause.format(count) for clause, count in clauses.items() if count)
    yield f"{opening} The evidence {said}{named}."


def flag_caveats(evidence: pd.DataFrame) -> Iterator[str]:
    raised = set(" ".join(evidence["flags"]).split())
    for code in [*filter(raised.__contains__, FLAGS), *sorted(raised - set(FLAGS))]:
        fits = evidence[flagged(evidence, code)]
        meaning = FLAGS.get(code, f"The flag {code} is raised")
        who = joined(dict.fromkeys(f"{row.participant} ({row.model})" for row in fits.itertuples()))
        yield f"{meaning} in {len(fits):,} of {counted(len(evidence), 'posterior')}: {who}."


def priors(table: pd.DataFrame) -> Iterator[str]:
    """Each prior once, with the models that have it where they differ."""
    owners: dict[tuple[str, str], list[str]] = {}
    for row in table.to_dict("records"):
        owners.setdefault((row["parameter"], row["prior"]), []).append(row["model"])
    varied = table.groupby("parameter")["prior"].nunique() > 1
    alike: dict[str, list[str]] = {}
    for (name, prior), models in owners.items():
        alike.setdefault(prior, []).append(f"{name} of {joined(models)}" if varied[name] else name)
    if alike:
        stated = "; ".join(f"{', '.join(names)}: {prior}" for prior, names in alike.items())
        yield f"The priors were independent ({stated})."


class Weighed:
    """A stored table of evidence, beside the BICs of `fits`, for a part of the study."""

    def __init__(
        self, stored: pd.DataFrame, fits: Sequence[Record], bic_response: str, selection: Selection
    ) -> None:
        self._stored, self._bic_response = stored, bic_response
        self.units = selection.apply_to_part(level_units(stored, comparable_scores(fits)))
        self.groups = comparable_groups(self.units)
        self.tables: Tables = {
            "evidence": selection.apply_to_part(stored),
            "bayes_factors": bayes_factors(self.units, bic_response),
            "evidence_comparison": group_table(self.groups),
        }

    def findings(self) -> Iterator[str]:
        if self.groups:
            table = self.tables["evidence_comparison"]
            yield from _worded_verdicts(self.groups, table, self._bic_response)
        else:
            yield "No participant has an evidence for every model, so none can be compared."

    def remarks(self) -> dict[SeriesKey, list[str]]:
        found: dict[SeriesKey, list[str]] = {}
        for key, rows in self.units.groupby(SERIES, sort=False):
            said = found[str(key[0]), str(key[1]), str(key[2])] = []
            scores = rows[["log_evidence", "variance"]].to_numpy(float).T[:, None]
            if len(rows) > 1 and rows["log_evidence"].notna().all():
                best = rows["model"][favoured(*scores)[0]].tolist()
                said.append(f"Evidence: {best[0] if best else UNDECIDED}")
            for model, flags in zip(rows["model"], rows["flags"], strict=True):
                said += [
                    f"{code.replace('_', ' ').capitalize()}: {model}" for code in flags.split()
                ]
        return found

    def methods(self, spec: JobSpec) -> Iterator[str]:
        yield (
            "Each posterior was located by tempered sequential Monte Carlo (Del Moral et al., "
            "2006) and a global search, and drawn by importance sampling from mixtures of t "
            f"distributions, at an effort of {spec.effort:g} (seed {spec.seed}). The log evidence "
            f"has its standard error from {RUNS} runs, which were enlarged where they disagreed "
            f"or their weights' Pareto k passed {MOST_PARETO_K}."
        )
        evidence = self.tables["evidence"]
        for model, rows in evidence.dropna(subset="particles").groupby("model", sort=False):
            moved = (rows["doubled_log_evidence"] - rows["log_evidence"]).abs()
            usual = rows["particles"].min()
            more = rows.loc[rows["particles"] > usual, "particles"]
            others = f", or {more.max():,} for {len(more):,} series" if len(more) else ""
            yield (
                f"The evidence of {model} is that of a learner who runs a filter of "
                f"{usual:,} particles{others}. Twice as many moved it by a median of "
                f"{moved.median():.2f}, and at most {moved.max():.2f}."
            )
        if not self.groups:
            return
        yield (
            f"A comparison counted as undecided under a Bayes factor of {ODDS}, or within "
            "two standard errors. Groups were compared by random-effects model selection on each "
            "participant's summed log evidence (Stephan et al., 2009; Rigoux et al., 2014)."
        )
        if set(self._stored["cue"] == ALL_CUES) == {True, False}:
            yield "To face a model of all cues, a per-cue model's log evidences were added up."
