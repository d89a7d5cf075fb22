"""Which per-cue models the built-in reversal cue tells apart, by evidence."""

import pandas as pd

import latentfit
from benchmarks._posteriors import posterior
from latentfit.data.series import Series
from latentfit.jobs.evidence.verdicts import is_decisive
from latentfit.models.registry import all_models

PEOPLE, EFFORT = 20, 0.5
MODELS = [name for name, model in all_models().items() if not model.all_cues]


def main() -> None:
    evidence = pd.concat({model: _evidence(model) for model in MODELS})
    truth = evidence.index.get_level_values(0)
    print(f"Of {PEOPLE} people simulated from each row's model, the highest evidence:\n")
    print(pd.crosstab(truth, evidence.idxmax(axis=1).to_numpy()).loc[MODELS].to_string())
    print("\nThose for whom the row's model beats the column's at 3 to 1:\n")
    for model in MODELS:
        leads = evidence.loc[model].rsub(evidence.loc[model][model], axis=0)
        counts = leads.map(lambda lead: is_decisive(lead, 0)).sum()
        print(f"| `{model}` | {' | '.join(map(str, counts))} |")


def _evidence(generator: str) -> pd.DataFrame:
    people = latentfit.simulate(
        "reversal",
        generator,
        participants=PEOPLE,
        response="correlated",
        seed=MODELS.index(generator),
    )
    rows = []
    for _, own in people[people["cue"] == "reversal"].groupby("participant"):
        series = Series.of_one_cue(own["outcome"].astype(float), own["rating"])
        rows.append({m: posterior(series, m, effort=EFFORT).log_evidence for m in MODELS})
    return pd.DataFrame(rows)
