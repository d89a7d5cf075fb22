"""Ratings, and the scale that they are on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from latentfit.data.arrays import Bools, Floats
from latentfit.data.errors import Remedy
from latentfit.data.read_options import ReadOptions
from latentfit.data.series import LEVELS_COLUMN, NO_SCALE, SLIDER_LEVELS
from latentfit.reading.cells import Cells, TextColumn
from latentfit.reading.findings import (
    HAS_NO_SCALE,
    KEEP_TRIALS,
    STATE_SCALE,
    Findings,
    declare_missing,
    name_column,
    named,
    quoted,
)
from latentfit.reading.numbers import (
    code_of,
    maybe_thousands,
    missing_codes,
    to_numbers,
)
from latentfit.wording import counted

Scale = tuple[float, float]

_UNIT: Scale = (0.0, 1.0)
_PERCENT: Scale = (0.0, 100.0)
_LIKERT_TOP = 11
_MANY = 20
"""So many ratings on 0..100 would not all lie in its lowest quarter."""
_LIKERT_MISSING = (77, 88, 97, 98, 99)
_FEW_CODES = 3
"""More distinct values than this are not codes for a missing rating."""
_USUAL_CODES = [
    -1,
    *(sign * int(digit * n) for sign in (1, -1) for digit in "789" for n in range(1, 7)),
]
_ARE_OPTIONS = Remedy(
    "If they are two options, with the chosen one's outcome, say so", "outcome_of", "chosen", True
)
_STEPS = 1e12
_STRAY_SHARE = 0.002
"""More ratings than this outside a stated scale suggest that the scale is the wrong one."""


@dataclass(frozen=True)
class Ratings:
    values: Floats
    """0..1, or amplitudes as they were written. NaN where absent."""
    scale: Scale
    levels: int


def read_ratings(cells: Cells, options: ReadOptions, findings: Findings) -> Ratings:
    if options.outcome_of == "chosen" and options.rating_scale is None:
        column, missing = cells.role("rating"), missing_codes(options.missing)
        codes = [code_of(label) for label in column.labels]
        # Which of two options is the high end changes no likelihood.
        if len(ends := sorted({*codes} - missing, key=lambda c: (isinstance(c, str), c))) == 2:
            places = np.array([ends.index(code) if code in ends else np.nan for code in codes])
            low, high = ends
            scale = (low, high) if isinstance(low, float) and isinstance(high, float) else _UNIT
            return Ratings(places.astype(float)[column.codes], scale, 2)
    values, percent, declared = _numbers(cells, options, findings)
    if options.rating_scale == "amplitude" or (
        options.rating_scale is None and _recorded(cells) == NO_SCALE
    ):
        given = values[~np.isnan(values)]
        span = (given.min(), given.max()) if len(given) else _UNIT
        _note_declared(cells, declared, span, options, findings)
        _check_amplitudes(cells, values, findings)
        return Ratings(values, _UNIT, NO_SCALE)
    if options.rating_scale is None:
        scale = _recognise(cells, values, percent, findings)
    else:
        scale = options.rating_scale
        _check_stated(cells, values, percent, scale, findings)
    low, high = scale
    _note_declared(cells, declared, scale, options, findings)
    with np.errstate(over="ignore"):
        normal = _rounded(np.where(percent, values / 100, (values - low) / (high - low)))
    column = cells.role("rating")
    outside = (normal < 0) | (normal > 1)
    if options.rating_scale and 0 < outside.sum() <= _STRAY_SHARE * np.isfinite(values).sum():
        first = column.text(int(outside.argmax()))
        findings.warn(
            f"{counted(outside.sum(), 'stray rating')} outside {low:g}..{high:g}, such as "
            f"{quoted(first)}, left unrated.",
            declare_missing(first, "rating"),
            place=cells.place(outside),
        )
        normal[outside] = values[outside] = np.nan
    outside = (normal < 0) | (normal > 1)
    findings.problems += cells.problems(
        outside,
        column,
        lambda row: f"the rating {quoted(column.text(row))} is outside {low:g}..{high:g}.",
        *_if_codes(column, outside),
        STATE_SCALE,
        *_if_measured(values),
    )
    answers = np.concatenate([scale, values[~np.isnan(values)]])
    whole = options.rating_scale is not None and not percent.any() and (answers % 1 == 0).all()
    levels = int(min(abs(high - low) + 1, SLIDER_LEVELS)) if whole else SLIDER_LEVELS
    if options.rating_scale is None:
        levels = _recorded_levels(cells, normal) or levels
    return Ratings(normal, scale, levels)


def _if_measured(values: Floats) -> list[Remedy]:
    """A measurement is seldom a whole number, unless its unit is small."""
    given = values[~np.isnan(values) & (values != 0)]
    return [HAS_NO_SCALE] if 2 * ((given % 1 != 0) | (given > 100)).sum() > len(given) else []


def _recorded(cells: Cells) -> float:
    labels = next((column.labels for column in cells.others if column.name == LEVELS_COLUMN), [])
    return float(to_numbers(labels)[0]) if len(labels) == 1 else np.nan


def _recorded_levels(cells: Cells, ratings: Floats) -> int | None:
    if (levels := _recorded(cells)) not in range(2, SLIDER_LEVELS):
        return None
    steps = ratings[~np.isnan(ratings)] * (levels - 1)
    return int(levels) if np.allclose(steps, steps.round()) else None


def _rounded(ratings: Floats) -> Floats:
    """To 12 decimals, so that 62.3 of 100 is the same float as 0.623 and gets the same seed.

    The halfway point is set where no number of up to 15 decimals lies, or a last bit would decide.
    """
    return np.floor(ratings * _STEPS + 0.5005) / _STEPS


def _if_codes(column: TextColumn, rows: Bools) -> list[Remedy]:
    """Declaring many values missing would hide a wrong column or scale, so that is not offered."""
    texts = column.take(rows).labels
    return [declare_missing(text, "rating") for text in texts] if len(texts) <= _FEW_CODES else []


def _numbers(cells: Cells, options: ReadOptions, findings: Findings) -> tuple[Floats, Bools, Bools]:
    """Each row's rating as written, and whether it has a percent sign or a declared code."""
    column = cells.role("rating")
    labels, percent = column.labels, np.zeros(len(cells), bool)
    if "%" in "".join(labels):
        labels = [label.removesuffix("%").rstrip() for label in labels]
        percent = column.where(lambda label: label.endswith("%"))
    by_label = to_numbers(labels)
    values = by_label[column.codes]
    missing = missing_codes(options.missing)
    words = np.flatnonzero(np.isnan(by_label)).tolist()
    absent = np.isin(column.codes, [at for at in words if code_of(column.labels[at]) in missing])
    absent |= np.isin(values, [code for code in missing if isinstance(code, float)])
    if (faulty := np.isnan(values) & ~absent).any():
        if np.isnan(values[~absent]).mean() > 0.5:
            as_numbers = "If they are answers, give each its number"
            remedies = [
                Remedy(as_numbers, "recode", {"rating": {"OLD": "NEW"}}),
                *[_ARE_OPTIONS] * (len(column.take(faulty).labels) == 2),
                name_column("rating"),
            ]
        else:
            remedies = _if_codes(column, faulty)
        findings.problems += cells.problems(
            faulty,
            column,
            lambda row: f"the rating {quoted(column.text(row))} is not a number.",
            *remedies,
            KEEP_TRIALS,
        )
    values[absent] = np.nan
    return values, percent & ~absent, absent & column.given() if options.missing else absent & False


def _note_declared(
    cells: Cells, declared: Bools, scale: Scale, options: ReadOptions, findings: Findings
) -> None:
    column = cells.role("rating")
    numbers = np.full(len(cells), np.nan)
    codes = column.take(declared)
    numbers[declared] = to_numbers(codes.labels)[codes.codes]
    inside = (min(scale) <= numbers) & (numbers <= max(scale))
    for code in np.unique(numbers[inside]):
        findings.warn(
            f"the missing code {code:g} lies inside the scale {scale[0]:g}..{scale[1]:g}, and "
            f"blanked {counted((numbers == code).sum(), 'rating')}. If they are real answers, "
            "take it off the missing codes.",
            place=cells.place(numbers == code),
        )
    if (rest := declared & ~inside).any():
        fault = f"{counted(rest.sum(), 'rating')} with a declared missing code, left unrated."
        findings.warn(fault, place=cells.place(rest))
    met = set(map(code_of, codes.labels))
    if joined := [code for code in options.missing if "," in code and code_of(code) not in met]:
        findings.warn(f"No rating is {named(joined)}. If these are several codes, give each alone.")


def _recognise(cells: Cells, values: Floats, percent: Bools, findings: Findings) -> Scale:
    """0..1 or 0..100. Where another scale is as likely, the user is asked."""
    # Values outside 0..100 are reported one by one, and must not sway the choice.
    plain = np.where(~percent & (values >= 0) & (values <= 100 + 1e-10), values, np.nan)
    given = plain[~np.isnan(plain)]
    top = given.max(initial=0)
    if top == 0:
        return _PERCENT if percent.any() else _UNIT
    if top <= 1 + 1e-13 and not percent.any():
        if (
            len(given) >= _MANY
            and np.isin(given, _UNIT).all()
            and not _recorded_levels(cells, given)
        ):
            findings.warn(
                "Every rating is 0 or 1. Check that this is the column of ratings. For yes-or-no "
                "answers, use the choice response."
            )
        return _UNIT
    if doubt := _doubt_about_percent(cells, plain, percent):
        row, reason, may_be_code = doubt
        column = cells.role("rating")
        remedies = [STATE_SCALE, *[declare_missing(column.text(row), "rating")] * may_be_code]
        remedies += _if_measured(values)
        fault = f"the rating scale is unclear: {reason}."
        findings.problems.append(cells.problem(row, column, fault, *remedies))
    elif top <= 50 and len(given) >= _MANY and given.min() < top:
        findings.warn(f"No rating is above {top:g}, and they were read on 0..100.", STATE_SCALE)
    return _PERCENT


def _doubt_about_percent(
    cells: Cells, plain: Floats, percent: Bools
) -> tuple[int, str, bool] | None:
    """A row that speaks against 0..100, why, and whether its rating may be a missing code."""
    given = plain[~np.isnan(plain)]
    highest, top = int(np.nanargmax(plain)), given.max()
    if percent.any() and top <= 1:
        return highest, f"{top:g} has no percent sign, but other ratings have one", False
    if not percent.any() and top <= (25 if len(given) >= _MANY else _LIKERT_TOP):
        reason = f"the ratings run from {given.min():g} to {top:g}"
        fractions = ((given > 0) & (given < 1)).mean() > 0.5
        return highest, reason, bool(fractions)
    small, large = given[(given > 0) & (given <= _LIKERT_TOP)], given[given > _LIKERT_TOP]
    rare = len(small) >= max(5, 3 * (len(large) + percent.sum()))
    coded = len(small) >= 3 and not percent.any() and np.isin(large, _LIKERT_MISSING).all()
    if (rare or coded) and small.min() < small.max():
        reason = f"most ratings are at most {small.max():g}, but this one is {top:g}"
        return highest, reason, True
    if (low := _on_a_smaller_scale(cells, np.where(percent, 100, plain))).any():
        who = named(cells.role("participant").take(low).labels)
        reason = (
            f"the ratings reach {top:g}, but those of {who} stay at or below "
            f"{np.nanmax(plain[low]):g} for a whole session. If they are on another scale, "
            "convert them"
        )
        return int(low.argmax()), reason, False
    return None


def _on_a_smaller_scale(cells: Cells, values: Floats) -> Bools:
    """The rated rows of sessions that look like 0..1 or a Likert scale."""
    sessions = cells.groups("participant", "session")
    each = pd.Series(values).groupby(sessions).agg(["min", "max", "count"])
    has_fraction = np.bincount(sessions, (values > 0) & (values < 1)) > 0
    unit = (each["max"] <= 1) & has_fraction
    likert = (each["max"] <= _LIKERT_TOP) & (each["min"] < each["max"]) & (each["count"] >= 5)
    smaller: Bools = (unit | likert).to_numpy()[sessions] & ~np.isnan(values)
    return smaller


def _check_stated(
    cells: Cells, values: Floats, percent: Bools, scale: Scale, findings: Findings
) -> None:
    column = cells.role("rating")
    if percent.any() and scale not in (_UNIT, _PERCENT):
        fault = "a percentage, which suits only the scale 0..100."
        findings.problems.append(cells.problem(int(percent.argmax()), column, fault, STATE_SCALE))
    if max(scale) >= 1000 and (doubtful := maybe_thousands(column.labels)):
        findings.problems += cells.problems(
            column.where(doubtful.__contains__),
            column,
            lambda row: f"{quoted(column.text(row))} may have a thousands separator. Remove it.",
        )
    if scale == _PERCENT and (low := _on_a_smaller_scale(cells, values)).any():
        findings.warn(
            f"The ratings of {named(cells.role('participant').take(low).labels)} stay at or below "
            f"{values[low].max():g} for a whole session. They were read on 0..100, as stated."
        )


def _check_amplitudes(cells: Cells, values: Floats, findings: Findings) -> None:
    column = cells.role("rating")
    for code in _far_codes(values):
        rows = values == code
        text = column.text(int(rows.argmax()))
        findings.warn(
            f"{quoted(text)} lies far from the other amplitudes, and looks like a code. It was "
            f"read as a measurement in {counted(rows.sum(), 'row')}.",
            declare_missing(text, "rating"),
            place=cells.place(rows),
        )
    if doubtful := maybe_thousands(column.labels):
        marked = column.where(doubtful.__contains__)
        plain = values[~marked & ~np.isnan(values)]
        if len(plain) and np.median(plain) >= 100 > np.median(values[marked]):
            findings.problems += cells.problems(
                marked,
                column,
                lambda row: (
                    f"{quoted(column.text(row))} may have a thousands separator. Remove it."
                ),
            )


def _far_codes(values: Floats) -> list[float]:
    coded = np.isin(values, _USUAL_CODES)
    others = values[~coded & ~np.isnan(values)]
    if not len(others):
        return []
    low, high = others.min(), others.max()
    return [
        code
        for code in np.unique(values[coded]).tolist()
        if code < 0 <= low or not 2 * low - high <= code <= 2 * high - low
    ]
