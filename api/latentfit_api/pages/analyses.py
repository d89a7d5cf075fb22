"""Behavioural measures."""

from typing import Any

import pandas as pd
from fastapi import APIRouter, Request, Response

from latentfit.analysis.learning_curves import LEARNING_CAPTION
from latentfit.analysis.measure_settings import MeasureSettings
from latentfit.analysis.stimulus_measures import CAPTIONS
from latentfit.data.errors import SpecError, TableError, parsed
from latentfit_api.pages.forms import Queried
from latentfit_api.pages.rendering import page
from latentfit_api.pages.tables import paged, shown
from latentfit_api.routes.shared import DatasetService

router = APIRouter()

PER_PERSON = {
    "measures": "Reversal measures",
    "conditioning": "Conditioning measures",
    "generalisation": "Generalisation",
    "renewal": "Renewal",
}


@router.get("/datasets/{dataset_id}/measures")
def show_measures(
    request: Request, dataset_id: str, form: Queried, datasets: DatasetService, number: int = 1
) -> Response:
    dataset, stated = datasets.get(dataset_id), form.filled(MeasureSettings.model_fields)
    context: dict[str, Any] = {"dataset": dataset, "form": form, "query": form.selected | stated}
    context["usual"] = MeasureSettings()
    try:
        measures = datasets.measures(dataset_id, parsed(MeasureSettings, stated), form.selection)
    except (SpecError, TableError) as error:
        return page(request, "measures", measures=None, problems=error.problems, **context)
    tables = {PER_PERSON[name]: t for name, t in measures.tables.items() if name in PER_PERSON}
    rows = paged(range(max(map(len, tables.values()), default=0)), number)
    curves = measures.tables.get("reversal_curves")
    return page(
        request,
        "measures",
        measures=measures,
        problems=(),
        caption=LEARNING_CAPTION,
        captions=CAPTIONS,
        has_curves=curves is not None and curves["n"].any(),
        rows=rows,
        tables={title: shown(_rows_at(table, list(rows.items))) for title, table in tables.items()},
        **context,
    )


def _rows_at(table: pd.DataFrame, positions: list[int]) -> pd.DataFrame:
    return table.iloc[[position for position in positions if position < len(table)]]
