"""The evidence for every per-cue model on the real people's reversal cue."""

import latentfit
from benchmarks._reversal import DATA
from latentfit.models.registry import all_models


def main() -> None:
    if not DATA.is_dir():
        print("This needs the real data.")
        return
    models = [name for name, model in all_models().items() if not model.all_cues]
    report(latentfit.sample(DATA / "reversal" / "trials.csv", models, cues=["reversal"]))


def report(result: latentfit.Result) -> None:
    groups = result.table("evidence_comparison").drop_duplicates("model").set_index("model")
    wide = result.table("evidence").pivot(index="participant", columns="model")["log_evidence"]
    leads = wide.sub(wide["one-state"], axis=0)
    print(
        "| Model | Summed log evidence, less 1-state's | Median person | Highest for "
        "| Favoured for | Protected exceedance | Unsettled |"
    )
    print("|---" * 7 + "|")
    for model, row in groups.sort_values("sum_log_evidence", ascending=False).iterrows():
        print(
            f"| `{model}` | {leads[model].sum():+.1f} | {leads[model].median():+.1f} "
            f"| {(wide.idxmax(axis=1) == model).sum()} | {row['favoured']} "
            f"| {row['protected_exceedance']:.2f} | {row['unsettled']} |"
        )
    pairs = result.table("bayes_factors").query("against == 'one-state'")
    print(f"\nAgainst 1-state:\n{pairs.groupby('model')['verdict'].value_counts().to_string()}")
