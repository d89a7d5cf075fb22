import io
import zipfile

import pytest

from tests.support.site import Site
from tests.support.studies import INPUTS

CLEAN = (INPUTS / "clean.csv").read_bytes()


def zipped(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("setting", "value", "file"),
    [
        ("max_upload_mb", 0.001, ("a.csv", CLEAN * 9)),
        ("max_rows", 23, ("a.csv", CLEAN)),
        ("max_unpacked_bytes", 2**20, ("a.zip", zipped(b"0" * 2**21))),
    ],
    ids=["upload", "rows", "unpacked"],
)
def test_a_file_past_a_limit_is_refused_by_the_limits_name(tmp_path, setting, value, file):
    with Site(home=tmp_path, **{setting: value}) as site:
        answer = site.visitor().post("/datasets", files={"file": file})
    assert answer.status_code == 413
    assert setting in answer.json()["detail"].lower()


def test_a_body_of_unstated_length_is_held_to_the_limit(tmp_path):
    with Site(home=tmp_path) as site:
        chunks = (b" " * 2**20 for _ in range(3))
        answer = site.visitor().post("/jobs", content=chunks)
    assert (answer.status_code, "2 MB" in answer.json()["detail"]) == (413, True)


@pytest.mark.parametrize(
    ("settings", "limit"),
    [
        ({"restarts": 1001}, "MAX_RESTARTS"),
        ({"models": [{"name": "n-state", "restarts": 1001}]}, "MAX_RESTARTS"),
        ({"kind": "calibration", "simulations": 100_000}, "MAX_FITS"),
    ],
)
def test_a_job_past_a_limit_is_refused_by_the_limits_name(tmp_path, settings, limit):
    with Site(home=tmp_path) as site:
        me = site.visitor()
        answer = me.post("/jobs", json={"dataset_id": me.upload(), **settings})
        assert (answer.status_code, limit in answer.json()["detail"]) == (413, True)
        assert me.read("/jobs") == []


def test_each_user_has_their_own_request_rate(tmp_path):
    with Site(home=tmp_path, max_requests_per_minute=3) as site:
        ann, bob = site.user("ann"), site.user("bob")
        answers = [ann.get("/jobs") for _ in range(4)]
        assert [answer.status_code for answer in answers] == [200, 200, 200, 429]
        assert 0 < int(answers[-1].headers["Retry-After"]) <= 60
        assert "MAX_REQUESTS_PER_MINUTE" in answers[-1].json()["detail"]
        assert bob.get("/jobs").status_code == 200
