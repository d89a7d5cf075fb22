"""The model `result ~ covariate * factors + (1 | participant)`, and when it cannot be had."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod

import numpy as np
import pandas as pd
import scipy

from latentfit.analysis import mixed_design
from latentfit.analysis.mixed_design import Factorial, Predictor
from latentfit.analysis.permutation_tests import CONFIDENCE, holm, is_constant
from latentfit.data.arrays import Floats, Ints
from latentfit.data.selection import listed

SINGULAR = 1e-4
"""A random intercept's SD, relative to the residual's, below which it counts as 0."""

MOST_COEFFICIENTS = 200
FEW_LEVELS = 5
LARGEST_SD_RATIO = 500
"""Of a random intercept to the residual. Past it, rounding spoils mixedlm's degrees of freedom."""


class MixedFit:
    """A REML fit with random intercepts by `mixedlm`, and Satterthwaite tests of any contrast.

    The design has full rank, and its first column is the intercept.
    """

    def __init__(self, response: Floats, design: Floats, groupings: Sequence[Ints]) -> None:
        import mixedlm

        # The library sees only standardised numbers under made-up names, never a user's text.
        column_scale = np.sqrt((design**2).mean(axis=0))
        fixed = {f"x{index}": column for index, column in enumerate((design / column_scale).T)}
        random = {f"g{index}": codes for index, codes in enumerate(groupings)}
        self._result = mixedlm.lmer(
            " + ".join(["y ~ 0", *fixed, *(f"(1 | {name})" for name in random)]),
            pd.DataFrame({"y": scipy.stats.zscore(response), **fixed, **random}),
            control=mixedlm.LmerControl(
                check_conv=False,
                check_singular=False,
                check_nlev_gtreq_5="ignore",
                check_scaleX="ignore",
                check_rankX="stop",
            ),
        )
        self._units = response.std() / column_scale
        self._estimates = self._result.beta * self._units
        self._estimates[0] += response.mean()
        self._covariance = self._result.vcov() * np.outer(self._units, self._units)

        order = [structure.grouping_factor for structure in self._result.matrices.random_structures]
        relative_sd = np.abs([self._result.theta[order.index(name)] for name in random])
        relative_sd[relative_sd < SINGULAR] = 0
        self.converged = bool(self._result.converged)
        self.variances: Floats = (
            np.append(relative_sd, 1) * self._result.sigma * response.std()
        ) ** 2
        """Of each grouping, and then of the residual."""

    def t_tests(self, contrast: Floats) -> pd.DataFrame:
        """A row for each of the contrast's rows, which are linearly independent."""
        estimate = contrast @ self._estimates
        se = np.sqrt(np.diag(contrast @ self._covariance @ contrast.T))
        df = self._degrees_of_freedom(contrast)
        margin = se * scipy.stats.t.ppf((1 + CONFIDENCE) / 2, df)
        return pd.DataFrame(
            {
                "estimate": estimate,
                "se": se,
                "df": df,
                "t": estimate / se,
                "p_value": 2 * scipy.stats.t.sf(np.abs(estimate / se), df),
                "ci_low": estimate - margin,
                "ci_high": estimate + margin,
            }
        )

    def f_test(self, contrast: Floats) -> dict[str, float]:
        """Test all rows at once, with Fai and Cornelius's degrees of freedom, as lmerTest does.

        `mixedlm.anova_type3` will not do: it takes the plain mean of the coefficients' degrees of
        freedom, and tests a main effect at the other factors' base levels.
        """
        _, axes = np.linalg.eigh(contrast @ self._covariance @ contrast.T)
        uncorrelated = self.t_tests(axes.T @ contrast)
        df = uncorrelated["df"].to_numpy()
        # Match the mean of F to that of the squared t's. At 2 df or fewer they have none.
        df_denominator = 2 + scipy.stats.hmean(df - 2) if df.min() > 2 else df.min()
        f = float((uncorrelated["t"] ** 2).mean())
        return {
            "df_numerator": len(df),
            "df_denominator": df_denominator,
            "f": f,
            "p_value": scipy.stats.f.sf(f, len(df), df_denominator),
        }

    def _degrees_of_freedom(self, contrast: Floats) -> Floats:
        """The library serves only coefficients, so change basis until the rows are coefficients."""
        import mixedlm

        rows = contrast * self._units
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        basis = np.vstack([rows, scipy.linalg.null_space(rows).T])
        matrices = replace(self._result.matrices, X=self._result.matrices.X @ np.linalg.inv(basis))
        rebased = replace(self._result, matrices=matrices, beta=basis @ self._result.beta)
        return np.asarray(mixedlm.satterthwaite_df(rebased).df[: len(rows)], dtype=np.float64)


class UnfittableError(Exception):
    """Why the data cannot support the model."""


def mixed_model(
    rows: pd.DataFrame,
    covariate: str,
    factors: Sequence[str],
    grouping: str | None,
    reference: Mapping[str, str],
) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """Fit complete rows of `participant`, `result_value`, `covariate_value`, the factors and,
    if one is named, `grouping`. The two names only label the output. `reference` has base
    levels by column.
    """
    response = rows["result_value"].to_numpy(np.float64)
    people = pd.factorize(rows["participant"])[0]
    sets = mixed_design.crossed_sets(rows, factors)
    notes = [
        f"Some combinations of {' and '.join(names)} never occur, so the mixed model takes those "
        "that do as the levels of one factor."
        for names in sets
        if len(names) > 1
    ]
    try:
        variables = _variables(rows, covariate, sets, reference)
        model = Factorial(variables)
        design = model.matrix
        _require_estimable(response, design, people)
        groupings = [("participant", people)]
        if grouping is not None:
            codes = pd.factorize(rows["grouping"])[0]
            if _adds_nothing(codes, design, people):
                notes.append(
                    f"{grouping!r} is left out of the mixed model: it has one level, or cannot be "
                    "told apart from the participants or the fixed effects."
                )
            else:
                groupings.append((grouping, codes))
        fit = MixedFit(response, design, [codes for _, codes in groupings])
        if not fit.converged:
            raise UnfittableError("the fit did not converge")
        if fit.variances.max() > LARGEST_SD_RATIO**2 * fit.variances[-1]:
            raise UnfittableError("the result hardly varies within participants")
    except UnfittableError as reason:
        return {}, [f"No mixed model: {reason}."]

    variances = pd.DataFrame(
        {
            "component": [*(name for name, _ in groupings), "residual"],
            "n": [*(codes.max() + 1 for _, codes in groupings), len(rows)],
            "variance": fit.variances,
        }
    )
    tables = {
        "mixed_coefficients": _coefficients(fit, model),
        "mixed_tests": _tests(fit, model),
        "mixed_slopes": _slopes(fit, model),
        "mixed_variances": variances,
    }
    described = _description(rows, variables, [name for name, _ in groupings])
    return tables, [described, *notes, *_variance_notes(variances), *_row_notes(rows, factors)]


def _variables(
    rows: pd.DataFrame, covariate: str, sets: list[list[str]], reference: Mapping[str, str]
) -> list[Predictor]:
    values = rows["covariate_value"]
    numeric = pd.api.types.is_numeric_dtype(values)
    if is_constant(values.to_numpy(np.float64)) if numeric else values.nunique() == 1:
        raise UnfittableError("the covariate does not vary")
    cells = prod(len(rows[names].drop_duplicates()) for names in sets)
    if (count := cells * (2 if numeric else values.nunique())) > MOST_COEFFICIENTS:
        raise UnfittableError(
            f"it would have {count} coefficients, and {MOST_COEFFICIENTS} is the limit. "
            "Use fewer factors"
        )
    return [
        mixed_design.number(covariate, values.to_numpy(np.float64))
        if numeric
        else mixed_design.factor(covariate, values.to_frame(), reference),
        *(mixed_design.factor(" and ".join(names), rows[names], reference) for names in sets),
    ]


def _require_estimable(response: Floats, design: Floats, people: Ints) -> None:
    if is_constant(response):
        raise UnfittableError("the result does not vary")
    if _rank(design) < design.shape[1]:
        raise UnfittableError(
            "in some combination of the factors' levels the covariate has only one value, or a "
            "group has nobody. Use fewer factors, or select other levels"
        )
    within = _rank(design, apart_from=people)
    participants = people.max() + 1
    if participants <= design.shape[1] - within or len(people) <= participants + within:
        raise UnfittableError("there are too few participants, or too few with repeated measures")
    if _rank(np.column_stack([design, response - response.mean()]), apart_from=people) == within:
        raise UnfittableError("the result has no residual variation within participants")


def _adds_nothing(codes: Ints, design: Floats, people: Ints) -> bool:
    levels = codes.max() + 1
    same_as_people = levels == people.max() + 1 == len(set(zip(codes, people, strict=True)))
    in_fixed_effects = levels + _rank(design, apart_from=codes) == design.shape[1]
    return bool(same_as_people or in_fixed_effects or levels == len(codes))


def _rank(columns: Floats, apart_from: Ints | None = None) -> int:
    """The rank, whatever the columns' units, of what is left once each group's mean is gone."""
    norms = np.linalg.norm(columns, axis=0)
    columns = columns / np.where(norms > 0, norms, 1)
    if apart_from is not None:
        columns = columns - pd.DataFrame(columns).groupby(apart_from).transform("mean").to_numpy()
    return int(np.linalg.matrix_rank(columns, tol=1e-6))


def _coefficients(fit: MixedFit, model: Factorial) -> pd.DataFrame:
    names, picks = mixed_design.coefficients(model)
    return pd.DataFrame({"term": names}).join(fit.t_tests(picks))


def _tests(fit: MixedFit, model: Factorial) -> pd.DataFrame:
    rows = []
    for term in mixed_design.terms(model.variables):
        contrast = model.contrast({part: part.effect for part in term})
        rows.append({"term": ":".join(part.name for part in term), **fit.f_test(contrast)})
    return pd.DataFrame(rows)


def _slopes(fit: MixedFit, model: Factorial) -> pd.DataFrame:
    covariate, *factors = model.variables

    def family(name: str, levels: list[str], chosen: dict[Predictor, Floats]) -> pd.DataFrame:
        tests = fit.t_tests(model.contrast({covariate: covariate.effect} | chosen))
        labels = [(term, name, level) for term in covariate.labels for level in levels]
        table = pd.DataFrame(labels, columns=["term", "factor", "level"]).join(tests)
        return table.assign(p_holm=holm(tests["p_value"]))

    families = [family(part.name, part.levels, {part: part.at_each_level}) for part in factors]
    return pd.concat(families or [family("", [""], {})], ignore_index=True)


def _description(rows: pd.DataFrame, variables: list[Predictor], groupings: list[str]) -> str:
    references = [
        f"the base level of {variable.name} is {variable.levels[0]!r}"
        if variable.levels
        else f"{variable.name} is centred on {rows['covariate_value'].mean():.6g}"
        for variable in variables
    ]
    return (
        f"The mixed model (REML) has {' * '.join(variable.name for variable in variables)}, with "
        f"an intercept for each {' and each '.join(groupings)}; {'; '.join(references)}."
    )


def _variance_notes(variances: pd.DataFrame) -> list[str]:
    random, notes = variances[:-1], []
    if singular := list(random["component"][random["variance"] == 0]):
        notes.append(
            f"The mixed model is singular: the variance of {listed(singular)} is estimated as 0, "
            "so the tests are those of a model without it."
        )
    if few := list(random["component"][random["n"] < FEW_LEVELS]):
        notes.append(f"With under {FEW_LEVELS} levels, the variance of {listed(few)} is imprecise.")
    return notes


def _row_notes(rows: pd.DataFrame, factors: Sequence[str]) -> list[str]:
    notes = []
    if factors and rows.duplicated(["participant", *factors]).any():
        notes.append(
            "Some participants have several rows in one cell of the mixed model. It takes them as "
            "independent, so the factors' p-values are too small if their effects vary by person."
        )
    if (rows.groupby("participant")["covariate_value"].nunique() > 1).any():
        notes.append(
            "The covariate varies within participants, so its effect in the mixed model blends "
            "differences between people with changes within them."
        )
    return notes
