import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.text import Text

import latentfit
from latentfit import figures
from latentfit.data.errors import SpecError
from latentfit.drawing import canvas
from latentfit.drawing.lettering import plain
from latentfit.drawing.rendering import render
from latentfit.inference.records import Restart
from latentfit.jobs.spec import JobSpec
from latentfit.report.catalogue import available, draw

INPUTS = Path(__file__).parent.parent / "inputs"
QUICK = {"restarts": 0, "effort": 0.01}
FIXED_CAUSES = {"nu": 0.5, "s": 0.01, "m": 0.6, "alpha": 5, "eta": 0.9, "sigma": 0.1}


@pytest.fixture(scope="module")
def table():
    return latentfit.simulate("reversal", "n-state", participants=4, seed=1)


@pytest.fixture(scope="module")
def fitted(table):
    return latentfit.fit(table, cues=["reversal"], **QUICK)


@pytest.fixture(scope="module")
def followed_up(fitted):
    calibrated = latentfit.calibrate(fitted, simulations=3)
    return latentfit.recover(latentfit.cross_validate(calibrated, folds=2), simulations=3)


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text) if text.get_text()]


def points(axes, colour=None):
    lines = [line for line in axes.lines if line.get_marker() == "o"]
    chosen = [line for line in lines if colour in (None, to_hex(line.get_color()))]
    return np.concatenate([line.get_xydata() for line in chosen])


def names(infos):
    return [info.name for info in infos]


def test_participant_shows_the_ratings_predictions_and_outcomes(fitted):
    (axes,) = figures.participant(fitted, "p002").axes
    trajectories = fitted.trajectories("p002")
    for model, colour in fitted.colours.items():
        own = trajectories[trajectories["model"] == model]
        (line,) = [line for line in axes.lines if line.get_color() == colour]
        np.testing.assert_array_equal(line.get_xydata(), own[["position", "prediction"]])
    np.testing.assert_array_equal(points(axes)[:, 1], own["rating"])
    shocks = next(line for line in axes.lines if line.get_marker() == "|")
    assert list(shocks.get_xdata()) == list(own.loc[own["outcome"] == 1, "position"])
    changes = (own["state"].diff().fillna(1) != 0).sum()
    assert len(axes.collections[-1].get_paths()) == changes


def test_a_model_of_all_cues_is_lined_up_with_a_per_cue_model():
    table = latentfit.simulate("conditioning", "remembering")
    models = [{"name": "remembering", "fixed": FIXED_CAUSES}, "rescorla-wagner"]
    result = latentfit.fit(table, models, **QUICK)
    trajectories = result.trajectories()
    figure = figures.participant(result, "p001")
    assert [axes.get_title("left") for axes in figure.axes] == ["cue CS+", "cue CS-"]
    for model, colour in result.colours.items():
        own = trajectories[(trajectories["model"] == model) & (trajectories["cue"] == "CS-")]
        (line,) = [line for line in figure.axes[1].lines if line.get_color() == colour]
        np.testing.assert_array_equal(line.get_ydata(), own["prediction"])

    assert names(available(result, "p001")) == ["participant", "posteriors"]
    _, causes, contexts = figures.posteriors(result, "p001").axes
    for axes in (causes, contexts):
        shares = axes.images[0].get_array()
        assert shares.shape[1] == table["outcome"].notna().sum()
        np.testing.assert_allclose(shares.sum(axis=0), 1, atol=0.02)


def test_bic_differences_are_sorted_named_and_coloured_by_the_winner(fitted):
    bics = fitted.fits.pivot(index="participant", columns="model", values="bic")
    expected = (bics["one-state"] - bics["n-state"]).sort_values()
    (axes,) = figures.bic_differences(fitted).axes
    drawn = points(axes)
    np.testing.assert_allclose(drawn[drawn[:, 1].argsort(), 0], expected)
    assert [label.get_text() for label in axes.get_yticklabels()] == list(expected.index)
    assert len(points(axes, fitted.colours["n-state"])) == (expected > 0).sum()


def test_a_calibration_with_other_differences_gets_its_own_panel(fitted, followed_up):
    assert len(figures.bic_differences(followed_up).axes) == 1
    record = fitted.records[0]
    deeper = record.estimate.model_copy(update={"nll": record.estimate.nll - 1})
    changed = replace(followed_up, records=[replace(record, estimate=deeper), *fitted.records[1:]])
    calibrated, _ = figures.bic_differences(changed).axes
    assert set(points(calibrated)[:, 0]) == set(changed.table("calibration")["bic_difference"])


def test_parameters_leave_out_the_excluded(fitted):
    kept = fitted.fits.query("model == 'n-state' and participant != 'p001'")
    axes = figures.parameters(fitted.select(exclude={"p001": "asleep"})).axes[-1]
    assert axes.get_xlabel() == "eta"
    np.testing.assert_array_equal(points(axes)[:, 0], kept["eta"])


def test_restarts_are_sorted_and_crashes_are_counted(fitted):
    def run(nll):
        end = None if nll is None else {}
        return Restart(
            number=0, from_search=False, start={}, end=end, nll=nll, evaluations=1, stopped=""
        )

    result = replace(
        fitted,
        records=[replace(fitted.records[0], restarts_done=4)],
        load_restarts=lambda _: [run(3), run(None), run(1), run(2)],
    )
    (axes,) = figures.restarts(result, "p001").axes
    assert points(axes).tolist() == [[1, 1], [2, 2], [3, 3]]
    assert "1 crashed" in axes.get_xlabel()


def test_recovery_figures_show_the_tables(followed_up):
    confusion = figures.recovery_matrices(followed_up).axes[0]
    cells = {text.get_position(): text.get_text() for text in confusion.texts}
    place = {"one-state": 0, "n-state": 1}
    for row in followed_up.table("model_recovery").itertuples():
        assert cells[place[row.fitted], place[row.generator]] == f"{row.proportion:.2f}"
    eta = followed_up.table("recovery_points").query("parameter == 'eta'")
    drawn = points(figures.parameter_recovery(followed_up).axes[-1])
    np.testing.assert_array_equal(drawn, eta[["true", "recovered"]])


def test_reversal_curves_show_the_means(table):
    measures = latentfit.measures(table)
    (axes,) = figures.reversal_curves(measures).axes
    into_high = measures.tables["reversal_curves"].query("new_state == 'high'")
    (line,) = [line for line in axes.lines if line.get_marker() == "^"]
    np.testing.assert_array_equal(line.get_xydata(), into_high[["trial", "mean"]])
    with pytest.raises(SpecError, match="no reversal"):
        figures.reversal_curves(latentfit.measures(table, cues=["stable_high"]))


def test_relation_draws_the_least_squares_line_or_the_groups(table, fitted):
    relation = latentfit.relate(fitted, "bic_difference", "true_eta", permutations=9)
    (axes,) = figures.relation(relation, "bic_difference", "true_eta").axes
    line = axes.lines[-1].get_xydata()
    np.testing.assert_allclose(np.polyval(np.polyfit(*points(axes).T, 1), line[:, 0]), line[:, 1])

    grouped = table.assign(arm=np.where(table["participant"] < "p003", "$a^$", "_b"))
    relation = latentfit.relate(grouped, "slope", "arm", permutations=9, factors=[])
    figure = figures.relation(relation, "slope", "arm")
    assert {"$a^$", "_b"} <= set(texts(figure))
    render(figure, "png")


def test_what_is_listed_can_be_drawn_and_the_rest_says_why_not(fitted, followed_up):
    assert names(available(fitted)) == ["bic_differences", "parameters", "true_values"]
    assert names(available(fitted, "p001")) == ["participant"]
    assert available(fitted, "nobody") == []
    assert len(available(followed_up)) == 6
    for info in available(followed_up):
        assert all(axes.get_xlabel() for axes in draw(followed_up, info.name).axes)
    reasons = {
        "cross_validation": "no finished job that draws it",
        "recovery_matrices": "no finished job that draws it",
        "parameter_recovery": "no finished job that draws it",
        "restarts": "Quick mode",
        "posteriors": "infers latent causes",
        "pie": "there is no figure",
    }
    for name, reason in reasons.items():
        with pytest.raises(SpecError, match=reason):
            draw(fitted, name, "p001")
    with pytest.raises(SpecError, match="Name them"):
        draw(fitted, "participant")
    with pytest.raises(SpecError, match="no participant 'nobody'"):
        figures.participant(fitted, "nobody")


def test_fits_of_an_older_model_version_are_not_drawn(fitted):
    def aged(record):
        older = record.estimate.model_copy(update={"versions": {"model": "0"}})
        return replace(record, estimate=older)

    with pytest.raises(SpecError, match="changed or removed"):
        figures.participant(replace(fitted, records=list(map(aged, fitted.records))), "p001")


@pytest.mark.parametrize("name", ["=1+1", "<b>x</b>", r"$\x^$", "_a", "被验者\u0f00", "x" * 300])
def test_users_text_is_drawn_plainly(name):
    table = pd.read_csv(INPUTS / "formula_ids.csv").head(6).assign(participant=name, cue=name)
    result = latentfit.fit(table, [{"name": "one-state", "label": name}, "n-state"], **QUICK)
    for figure in (figures.participant(result, name), figures.bic_differences(result)):
        assert any(plain(name[:3]) in text for text in texts(figure))
        assert b"<b>" not in render(figure, "svg")
    assert plain(name, 24) in texts(figures.participant(result, name).legends[0])


def test_plain_text_keeps_ids_apart():
    assert plain("a\nb") == r"a\nb"
    assert plain("Жанна") == "Жанна"
    assert plain("\u0f00") != plain("\u0f01")
    assert plain("participant_number_0001", 9) == "part…0001"


def test_a_model_keeps_its_colour_and_a_variant_gets_another(fitted):
    spec = JobSpec(models=[{"name": "n-state", "label": "variant"}, "updating", "n-state"])
    colours = replace(fitted, spec=spec).colours
    assert colours["n-state"] == fitted.colours["n-state"]
    assert len(set(colours.values())) == 3


def test_too_many_panels_are_cut_and_the_title_says_so(monkeypatch):
    monkeypatch.setattr(canvas, "MOST_PANELS", 2)
    figure, panels = canvas.panels("Cues", 5, height=1)
    assert (len(panels), figure.get_suptitle()) == (2, "Cues (first 2 of 5 panels)")


@pytest.mark.parametrize(
    ("format", "start"), [("svg", b"<?xml"), ("pdf", b"%PDF"), ("png", b"\x89PNG")]
)
def test_threads_render_the_same_bytes_and_change_no_setting(fitted, format, start):
    before = dict.copy(matplotlib.rcParams)
    with ThreadPoolExecutor(3) as pool:
        files = set(pool.map(lambda _: render(draw(fitted, "bic_differences"), format), range(3)))
    assert len(files) == 1
    assert files.pop().startswith(start)
    assert dict.copy(matplotlib.rcParams) == before


def test_listing_figures_and_findings_does_not_load_matplotlib():
    code = (
        "import sys, latentfit.report.catalogue, latentfit.report.findings;"
        "sys.exit('matplotlib' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_saved_figure_has_editable_text_and_a_japanese_id(table):
    result = latentfit.fit(table.replace({"p001": "山田さん"}), "constant", **QUICK)
    figure, saved = figures.participant(result, "山田さん"), io.BytesIO()
    assert ">Participant 山田さん</text>" in render(figure, "svg").decode()
    figure.savefig(saved, format="pdf")
    assert b"/Type3" not in saved.getvalue() and b"IPAexGothic" in saved.getvalue()
    assert matplotlib.rcParams["pdf.fonttype"] == matplotlib.rcParamsDefault["pdf.fonttype"]


def test_a_break_is_marked_where_it_falls():
    cues = ["a"] * 6 + ["break"] * 3 + ["a"] * 4
    study = pd.DataFrame({"participant": "p", "cue": cues, "outcome": [1, 0] * 3 + [0] * 7})
    study["rating"] = np.where(study["cue"] == "a", np.linspace(0.2, 0.8, 13), np.nan)
    figure = figures.participant(latentfit.fit(study, "constant", **QUICK), "p")
    dotted = [line.get_xdata()[0] for line in figure.axes[0].lines if line.get_linestyle() == ":"]
    assert dotted == [6.5] and "Break" in texts(figure.legends[0])
