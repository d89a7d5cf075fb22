"""Whether `latentfit study` finds what is true, and holds nothing that is not."""

from collections import Counter

import latentfit
from benchmarks._population import MODEL, study
from benchmarks._whole_studies import SMALL, resting_on_one_person

NULL_STUDIES, PEOPLE, TRIALS = 100, 12, 30
TRUTHS = [
    (MODEL, "anchored", "rate_shock"),
    (MODEL, "gaussian", "rate_shock"),
    ("one-state", "correlated", "tau_shock"),
]
QUICK = ["rescorla-wagner", "one-state", "pearce-hall", "volatile-kalman", "hgf"]


def main() -> None:
    known_answers()
    one_person()
    no_effect()


def known_answers() -> None:
    print("| Simulated | Response found | Model found | Verdict | Estimate |\n" + "|---" * 5 + "|")
    for model, response, parameter in TRUTHS:
        trials = study(model + response, 20, 120, {parameter: 1.0}, model=model, response=response)
        result = latentfit.study(trials, f"{parameter} ~ arm", models=QUICK, simulations=4)
        (row,) = result.table("hypotheses").to_dict("records")
        print(
            f"| {model}, {response} | {row['response']}{', rescaled' * row['rescale']} | "
            f"{result.table('4-model/models')['model'][0]} | {row['verdict']} | "
            f"{row['mean']:.2f} [{row['lower']:.2f}, {row['upper']:.2f}] |",
            flush=True,
        )


def one_person() -> None:
    result = latentfit.study(resting_on_one_person(0), "rate_shock ~ anxiety", **SMALL)
    print("\nAn effect that rests on the participant `odd`:")
    print(next(iter(result.reported_parts[0].section.findings())), flush=True)


def no_effect(studies: int = NULL_STUDIES) -> None:
    """With no other response or model to disagree, `holds` is as easy as it can be."""
    verdicts: Counter[str] = Counter()
    settings = SMALL | {"models": [MODEL], "responses": ["anchored"], "effort": 0.25}
    for seed in range(studies):
        trials = study(("null", seed), PEOPLE, TRIALS)
        result = latentfit.study(trials, "rate_shock ~ arm", seed=seed, **settings)
        verdicts.update(result.table("hypotheses")["verdict"])
        if (seed + 1) % 10 == 0:
            print(f"Of {seed + 1} studies with no effect: {dict(verdicts)}", flush=True)
