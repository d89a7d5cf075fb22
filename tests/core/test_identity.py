"""Stored fits are found by these hashes, and random streams come from them. None may move."""

import numpy as np
import pytest

from latentfit import Series
from latentfit.inference.request import FitRequest

ONE_CUE = Series.of_one_cue([1, 0, np.nan, 1], [0.5, np.nan, 0.25, 1.0], levels=5)
TWO_CUES = Series(ONE_CUE.outcomes, ONE_CUE.ratings, np.array([0, 2, 1, 1]), n_cues=2)
CHANGED = {"fixed": {"eta": 3}, "bounds": {"decay": (0.5, 0.999)}, "seed": 7, "effort": 2}
REQUESTS = {
    "default": FitRequest(ONE_CUE, "one-state", "beta"),
    "changed": FitRequest(ONE_CUE, "n-state", "gaussian", **CHANGED),
    "plain": FitRequest(ONE_CUE, "n-state", "beta", search=False, restarts=3),
    "quick": FitRequest(ONE_CUE, "rescorla-wagner", "gaussian", restarts=0),
    **{
        model: FitRequest(TWO_CUES, model, "gaussian")
        for model in ("pearce-hall", "updating", "forgetting", "remembering")
    },
}
RELEASED = {
    "default": ("e5760c7406d23a9d341ae496f49d4f947850c865920c7f3c85d98103c925ebd1", 667),
    "changed": ("d1190f1d74fcf9d5cf00b778ec57a68e8e160ff08c6b1fcdf57d819733ea9644", 134),
    "plain": ("9572cfd7300cdfdd6ab1d8d7d6d7ca566d860f63c672583cffd64a70a3b3241c", 377),
    "quick": ("ea5ace796f4d533d00c67634a9abbf2e016b01ad9f57e253a248ef161381ef50", 152),
    "pearce-hall": ("f6d9e7497f294bd1bc4c645953692b854b5dac188576c1d93aeab11c556898aa", 963),
    "updating": ("1e1ba80bc5fe6247b1a0aed225b05c761c59e6a2fe4c9e26e593438c37fd6fba", 297),
    "forgetting": ("9ab944c2726648df1956daf46a8c4f10eacc8a86a8385327c880b139131d08d1", 368),
    "remembering": ("e39f1aa9bf8cdbeaa5d9f94b390e2178f3862cae75dc06ddd3aae17646fb8c04", 309),
}


@pytest.mark.parametrize("name", REQUESTS)
def test_a_released_request_keeps_its_identity_and_its_stream(name):
    request = FitRequest.from_json(REQUESTS[name].to_json())
    assert (request.identity, request.stream("search").integers(1000)) == RELEASED[name]
