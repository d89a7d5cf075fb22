"""Writes a study as labs' programs do. A layout gives its tables by path, and the options."""

import io
import json
import warnings
import zipfile

import numpy as np
import pandas as pd
import pyreadstat
import rdata
import scipy.io
import xlwt

# It sets an option that pandas has deprecated.
with warnings.catch_warnings(action="ignore"):
    import matio

PHASES = ["habituation", "acquisition", "extinction"]


def random_study(seed, people=2, trials=18, missed=0.0):
    rng = np.random.default_rng(seed)
    rows = people * trials
    cues = np.concatenate([rng.permutation(np.resize(["A", "B"], trials)) for _ in range(people)])
    return pd.DataFrame(
        {
            "participant": np.repeat([f"p{number}" for number in range(people)], trials),
            "phase": np.tile(np.array(PHASES)[np.arange(trials) * 3 // trials], people),
            "trial": np.tile(np.arange(1, trials + 1), people),
            "cue": cues,
            "outcome": (rng.random(rows) < np.where(cues == "A", 0.6, 0.1)).astype(int),
            "rating": np.where(rng.random(rows) < missed, np.nan, rng.integers(0, 101, rows)),
        }
    )


def long(study):
    return {"study": study}, {}


def shuffled(study):
    return {"study": study.sample(frac=1, random_state=0)}, {}


def wide_per_cue(study):
    study = study.assign(trial=study.groupby(["participant", "cue"]).cumcount() + 1)
    table = study.pivot(index="participant", columns=["cue", "trial"], values=["rating", "outcome"])
    table.columns = [f"{role[:3]}_{cue}_{trial}" for role, cue, trial in table.columns]
    patterns = {"rating": "rat_{cue}_{trial}", "outcome": "out_{cue}_{trial}"}
    return {"study": table.sort_index(axis="columns").reset_index()}, {"wide": patterns}


def wide_per_trial(study):
    roles = ["rating", "outcome", "cue"]
    table = study.pivot(index="participant", columns="trial", values=roles).infer_objects().copy()
    table.columns = [f"t{trial}_{role}" for role, trial in table.columns]
    return {"study": table.reset_index()}, {"wide": {r: f"t{{trial}}_{r}" for r in roles}}


def file_per_phase(study):
    parts = study.groupby(["participant", "phase"])
    tables = {f"{who}_{phase}": rows[["cue", "outcome", "rating"]] for (who, phase), rows in parts}
    return tables, {"file_name": "{participant}_{phase}", "phase_order": PHASES}


def bids(study):
    tables = {}
    for (who, phase), rows in study.groupby(["participant", "phase"]):
        name = f"sub-{who}_ses-1_task-fear_run-{PHASES.index(phase) + 9}_events"
        events = rows[["cue", "outcome", "rating"]].rename(columns={"cue": "trial_type"})
        tables[f"sub-{who}/ses-1/func/{name}"] = events.assign(onset=rows["trial"] * 8.5)
    return tables, {}


def _screens(study, screens):
    rows = [screen for trial in study.itertuples() for screen in screens(trial)]
    return pd.DataFrame(rows)


def gorilla(study):
    def screens(t):
        shared = {
            "participant": t.participant,
            "Trial_Number": t.trial,
            "cue": t.cue,
            "us": t.outcome,
        }
        yield shared | {"Zone_Type": "fixation"}
        yield shared | {"Zone_Type": "slider", "Response": t.rating}
        yield shared | {"Zone_Type": "timelimit_screen"}

    return {"study": _screens(study, screens)}, {}


def gorilla_with_other_responses(study):
    table = gorilla(study)[0]["study"]
    table.loc[table["Zone_Type"] == "timelimit_screen", "Response"] = 1
    return {"study": table}, {"keep": {"Zone_Type": ["slider"]}}


def psychopy(study):
    def screens(t):
        shared = {"cue": t.cue, "shock": t.outcome, "trials.thisN": t.trial - 1}
        shared["participant"] = t.participant
        if t.outcome:
            yield shared | {"shock_loop.thisN": 0}
        yield shared | {"slider.response": t.rating}

    return {"study": _screens(study, screens)}, {}


def _jspsych(study, screens):
    table = _screens(study, lambda t: ({"subject": t.participant, **s} for s in screens(t)))
    index = table.groupby("subject").cumcount()
    return {"study": table.assign(trial_index=index, time_elapsed=index * 900)}


def jspsych_outcome_on_next_screen(study):
    def screens(t):
        yield {"trial_type": "html-keyboard-response", "stimulus": "+"}
        yield {"trial_type": "image-slider-response", "stimulus": t.cue, "response": t.rating}
        yield {"trial_type": "image-keyboard-response", "stimulus": "us.png", "shock": t.outcome}

    return _jspsych(study, screens), {"outcome_row": "next"}


def jspsych_outcome_on_every_screen(study):
    def screens(t):
        shared = {"cue": t.cue, "shock": t.outcome}
        yield shared | {"trial_type": "html-keyboard-response"}
        yield shared | {"trial_type": "html-slider-response", "response": t.rating}
        yield shared | {"trial_type": "html-keyboard-response"}

    return _jspsych(study, screens), {}


def jspsych_with_one_plugin(study):
    def screens(t):
        shared = {"trial_type": "html-keyboard-response", "cue": t.cue, "shock": t.outcome}
        return shared, shared | {"response": t.rating}

    return _jspsych(study, screens), {}


def jspsych_with_one_plugin_and_a_later_outcome(study):
    def screens(t):
        shared = {"trial_type": "html-keyboard-response"}
        yield shared | {"stimulus": "+"}
        yield shared | {"stimulus": t.cue, "response": t.rating}
        yield shared | {"stimulus": "us.png", "shock": t.outcome}

    return _jspsych(study, screens), {"outcome_row": "next"}


def jspsych_survey(study):
    def screens(t):
        answers = json.dumps({"Q0": "" if np.isnan(t.rating) else t.rating, "sure": 3})
        yield {"trial_type": "html-keyboard-response"}
        yield {"trial_type": "survey-likert", "cue": t.cue, "shock": t.outcome, "response": answers}

    return _jspsych(study, screens), {"columns": {"rating": "response.Q0"}}


def other_codes(study):
    table = study.assign(
        outcome=study["outcome"].map({1: 4.5}),
        rating=100 - study["rating"],
        cue=study["cue"].map({"A": 1, "B": 2}),
    )
    options = {"shock": "filled", "empty_outcome": "no-shock", "rating_scale": (100, 0)}
    return {"study": table}, options | {"recode": {"cue": {1: "A", 2: "B"}}}


LAYOUTS = [
    long, shuffled, wide_per_cue, wide_per_trial, file_per_phase, bids, gorilla,
    gorilla_with_other_responses, psychopy, jspsych_outcome_on_next_screen,
    jspsych_outcome_on_every_screen, jspsych_with_one_plugin,
    jspsych_with_one_plugin_and_a_later_outcome, jspsych_survey, other_codes,
]  # fmt: skip


def _plain_names(table):
    """Stata and MATLAB allow no dot in a name."""
    return table.rename(columns=lambda name: name.replace(".", "_"))


def _write_xls(table, path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("trials")
    for row, cells in enumerate([table.columns, *table.astype(object).to_numpy()]):
        for column, cell in enumerate(cells):
            if pd.notna(cell):
                sheet.write(row, column, cell)
    book.save(str(path))


def with_factors(table):
    texts = table.select_dtypes(exclude="number").columns
    factors = {name: pd.Categorical(table[name].to_numpy(object)) for name in texts}
    return table.assign(**factors).reset_index(drop=True)


def _matlab_columns(table):
    return {
        name: column.to_numpy(float)
        if column.dtype.kind in "if"
        else column.fillna("").to_numpy(object)
        for name, column in _plain_names(table).items()
    }


WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "tsv": lambda table, path: table.to_csv(path, index=False, sep="\t", na_rep="n/a"),
    "json": lambda table, path: table.to_json(path, orient="records"),
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "xls": _write_xls,
    "ods": lambda table, path: table.to_excel(path, index=False),
    "sav": pyreadstat.write_sav,
    "zsav": lambda table, path: pyreadstat.write_sav(table, path, compress=True),
    "dta": lambda table, path: pyreadstat.write_dta(_plain_names(table), path),
    "rds": lambda table, path: rdata.write_rds(path, with_factors(table)),
    "RData": lambda table, path: rdata.write_rda(path, {"n": 3, "trials": with_factors(table)}),
    "mat": lambda table, path: scipy.io.savemat(path, {"data": _matlab_columns(table)}),
    "MAT": lambda table, path: matio.save_to_mat(
        str(path), {"t": _plain_names(table).reset_index(drop=True)}
    ),
    "parquet": lambda table, path: table.to_parquet(path),
}


def write(tables, folder, suffix):
    """The path to read: the one file, or the folder."""
    for name, table in tables.items():
        path = folder / f"{name}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        WRITERS[suffix](table, path)
    return path if len(tables) == 1 else folder


def zipped(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return buffer.getvalue()
