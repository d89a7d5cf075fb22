"""The real people's evidence and predictive checks under each rating response."""

import pandas as pd

import latentfit
from benchmarks._reversal import DATA
from latentfit.jobs.evidence.predictive import STATISTICS
from latentfit.kinds.posterior.tables import MISFIT

MODEL, EFFORT = "rescorla-wagner", 0.5
RESPONSES = ("gaussian", "correlated", "anchored")


def main() -> None:
    if not DATA.is_dir():
        print("This needs the real data.")
        return
    trials = pd.read_csv(DATA / "reversal" / "trials.csv").query("cue == 'reversal'")
    results = {
        response + ", rescaled" * rescale: latentfit.sample(
            trials, MODEL, response=response, rescale=rescale, effort=EFFORT
        )
        for rescale in (False, True)
        for response in RESPONSES
    }
    evidence = pd.DataFrame({k: r.table("evidence")["log_evidence"] for k, r in results.items()})
    print(
        "| Response | Mean log evidence, less gaussian's | Highest for | Beats correlated for "
        f"| Median variance explained | Unsettled | Failed checks: {' | '.join(STATISTICS)} |"
    )
    print("|---" * (6 + len(STATISTICS)) + "|")
    for name, result in results.items():
        own, checks = result.table("evidence"), result.table("predictive_checks")
        failed = (checks["p_value"] <= MISFIT).groupby(checks["statistic"]).sum()
        print(
            f"| {name} | {(evidence[name] - evidence['gaussian']).mean():.1f} "
            f"| {(evidence.idxmax(axis=1) == name).sum()} "
            f"| {(evidence[name] > evidence['correlated']).sum()} "
            f"| {own['variance_explained'].median():.2f} "
            f"| {own['flags'].str.contains('unsettled').sum()} "
            f"| {' | '.join(str(failed[statistic]) for statistic in STATISTICS)} |"
        )
