"""What a release stored must open in every later one. Never rewrite a fixture: add another."""

import gzip
import io
import json
import shutil
import time
from pathlib import Path

import pandas as pd
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from latentfit import LatentfitError
from latentfit.kinds.registry import get_kind, kind_settings
from latentfit_infra.database import SQLITE_FILE
from latentfit_infra.tables import Draft, Job
from tests.support.site import Site, on_both_databases

FOLDER = Path(__file__).parents[1] / "stores"
STORES = sorted(file.parent for file in FOLDER.glob(f"*/{SQLITE_FILE}"))
RECORDED = sorted(FOLDER.glob("*/*.store.gz"))


@on_both_databases
def test_the_migrations_give_the_tables(site):
    with site.database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Job.metadata) == []


@on_both_databases
def test_a_database_of_a_later_release_is_left_alone(site):
    with site.database.write() as session:
        session.connection().execute(sa.text("UPDATE alembic_version SET version_num = 'later'"))
    with pytest.raises(LatentfitError, match="newer latentfit"):
        site.database.migrate()


@pytest.mark.parametrize("store", STORES, ids=lambda path: path.name)
def test_an_earlier_releases_store_serves_what_it_served(store, tmp_path):
    """Each folder holds a store, its user's token, and the tables of its one fit job."""
    shutil.copy(store / SQLITE_FILE, tmp_path)
    with Site(home=tmp_path) as site:
        me = site.visitor((store / "token").read_text().strip())
        (job,) = (f"/jobs/{job['id']}" for job in me.read("/jobs") if job["kind"] == "fit")
        tables = list(store.glob("*.csv"))
        assert len(tables) > 5
        for file in tables:
            then = pd.read_csv(file)
            now = pd.read_csv(io.BytesIO(me.get(f"{job}/tables/{file.name}").content))
            pd.testing.assert_frame_equal(now[then.columns], then, rtol=1e-9)
        assert me.get(f"{job}/report").status_code == 200

        dataset = me.read(f"/datasets/{me.read(job)['dataset_id']}")
        assert dataset["exclusions"] and dataset["reading"]["covariates"]
        again = me.read(me.submit(dataset["id"], **me.read(job)["spec"]))["counts"]
        assert again["reused"] == again["total"] > 0, "Its listed settings mean the same job."
        fresh = me.submit(dataset["id"], seed=1)
        site.work()
        assert me.read(fresh)["status"] == "succeeded"


def assert_holds(now, then, where):
    """Whatever was answered then is answered now. More may have been added."""
    if isinstance(then, dict):
        for name, value in then.items():
            assert_holds(now[name], value, f"{where} {name}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for pair in zip(now, then, strict=True):
            assert_holds(*pair, where)
    else:
        assert now == (pytest.approx(then, rel=1e-9) if isinstance(then, float) else then), where


@pytest.mark.parametrize("store", RECORDED, ids=lambda path: f"{path.parent.name} {path.name}")
def test_a_store_of_a_release_opens_whole_and_its_stopped_jobs_go_on(store, tmp_path, request):
    """tests/stores/record.py made these, under that release."""
    engine, content, url = store.name.partition(".")[0], gzip.decompress(store.read_bytes()), None
    then = json.loads(gzip.decompress(store.with_name(f"{engine}.json.gz").read_bytes()))
    if engine == "sqlite":
        (tmp_path / SQLITE_FILE).write_bytes(content)
    else:
        postgres = request.getfixturevalue("postgres")
        url = postgres.new_database()
        postgres.run_tool("psql", "-v", "ON_ERROR_STOP=1", url.rpartition("/")[2], input=content)
    with Site(home=tmp_path, database_url=url) as site:
        test_the_migrations_give_the_tables(site)
        with site.database.write() as session:  # Or it is purged for its age.
            session.exec(sa.update(Draft).values(created_at=time.time()))
        me = site.visitor(then["token"])
        assert me.get(f"http://127.0.0.1{then['draft']}").status_code == 200
        # Someone was excluded after the first recovery had drawn on them.
        (outdated,) = (job for job in me.read("/jobs") if job["outdated"])
        assert outdated["kind"] == "recovery" and "007" in outdated["outdated"][0]
        for path, answer in then["answers"].items():
            if "spec" in answer:  # Each job listed other kinds' settings too, at their defaults.
                others = kind_settings().keys() - get_kind(answer["kind"]).settings.model_fields
                answer["spec"] = {k: v for k, v in answer["spec"].items() if k not in others}
            assert_holds(me.read(path), answer, path)
        assert me.get(f"{then['finished'][0]}/results.xlsx").status_code == 200

        assert me.post(f"{then['cancelled']}/retry").status_code == 202
        site.work()
        assert me.read(then["cancelled"])["counts"]["final"] == 4
        for job, rows in then["stopped"].items():
            assert me.read(job)["status"] == "succeeded"
            # These jobs have one model, which the first release wrongly called a winner.
            corrected = [row | {"winner": False} for row in rows]
            assert_holds(me.read(f"{job}/tables/cross_validation"), corrected, job)
        for job in then.get("sampling", ()):
            assert len(me.read(f"{job}/tables/effects")) == 4
