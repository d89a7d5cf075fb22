"""A REML fit with random intercepts by `mixedlm`, and Satterthwaite tests of any contrast."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import linalg, stats

from latentfit.analysis.permutation_tests import CONFIDENCE
from latentfit.data.arrays import Floats, Ints

SINGULAR = 1e-4
"""A random intercept's SD, relative to the residual's, below which it counts as 0."""


class MixedFit:
    """The design has full rank, and its first column is the intercept."""

    def __init__(self, response: Floats, design: Floats, groupings: Sequence[Ints]) -> None:
        import mixedlm

        # The library sees only standardised numbers under made-up names, never a user's text.
        column_scale = np.sqrt((design**2).mean(axis=0))
        fixed = {f"x{index}": column for index, column in enumerate((design / column_scale).T)}
        random = {f"g{index}": codes for index, codes in enumerate(groupings)}
        self._result = mixedlm.lmer(
            " + ".join(["y ~ 0", *fixed, *(f"(1 | {name})" for name in random)]),
            pd.DataFrame({"y": stats.zscore(response), **fixed, **random}),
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
        margin = se * stats.t.ppf((1 + CONFIDENCE) / 2, df)
        return pd.DataFrame(
            {
                "estimate": estimate,
                "se": se,
                "df": df,
                "t": estimate / se,
                "p_value": 2 * stats.t.sf(np.abs(estimate / se), df),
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
        df_denominator = 2 + stats.hmean(df - 2) if df.min() > 2 else df.min()
        f = float((uncorrelated["t"] ** 2).mean())
        return {
            "df_numerator": len(df),
            "df_denominator": df_denominator,
            "f": f,
            "p_value": stats.f.sf(f, len(df), df_denominator),
        }

    def _degrees_of_freedom(self, contrast: Floats) -> Floats:
        """The library serves only coefficients, so change basis until the rows are coefficients."""
        import mixedlm

        rows = contrast * self._units
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        basis = np.vstack([rows, linalg.null_space(rows).T])
        matrices = replace(self._result.matrices, X=self._result.matrices.X @ np.linalg.inv(basis))
        rebased = replace(self._result, matrices=matrices, beta=basis @ self._result.beta)
        return np.asarray(mixedlm.satterthwaite_df(rebased).df[: len(rows)], dtype=np.float64)
