"""How often calibration calls a gradual learner n-state, and how often it finds a real one."""

import latentfit

AUTOCORRELATION, SIMULATIONS, ALPHA = 0.55, 19, 0.05
EFFORT = 0.2  # Real and simulated series get the same search, so p is valid at any effort.
PEOPLE = {"one-state": 60, "n-state": 16}


def main() -> None:
    print("| Simulated from | Series | n-state wins by BIC | Calibrated p <= 0.05 |")
    print("|---|---|---|---|")
    for model, count in PEOPLE.items():
        people = latentfit.simulate(
            "reversal", model, participants=count, autocorrelation=AUTOCORRELATION
        )
        result = latentfit.calibrate(
            people, cues=["reversal"], simulations=SIMULATIONS, effort=EFFORT, workers=2
        )
        table = result.table("calibration").set_index("participant")
        groups = {model: table}
        if model == "n-state":
            true = people[people["cue"] == "reversal"].groupby("participant")
            groups["n-state, with a second state"] = table[true.apply(_switches)]
        for name, rows in groups.items():
            wins, called = (rows["bic_difference"] > 0).sum(), (rows["p_value"] <= ALPHA).sum()
            print(f"| {name} | {len(rows)} | {wins} | {called} ({called / len(rows):.0%}) |")


def _switches(person) -> bool:
    truth = person.filter(like="true_").iloc[0].rename(lambda name: name.removeprefix("true_"))
    return latentfit.predict("n-state", truth, person[["outcome"]])["state"].max() > 1
