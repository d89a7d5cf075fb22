"""What a release stored must open in every later one. Never rewrite a fixture: add another."""

import io
import shutil
from pathlib import Path

import pandas as pd
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from latentfit import LatentfitError
from latentfit_infra.database import SQLITE_FILE
from latentfit_infra.tables import Job
from tests.support.site import Site

STORES = sorted((Path(__file__).parents[1] / "stores").iterdir())


def test_the_migrations_give_the_tables(site):
    with site.database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Job.metadata) == []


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
        assert again["reused"] == again["final"] == again["total"] > 0
        fresh = me.submit(dataset["id"], seed=1)
        site.work()
        assert me.read(fresh)["status"] == "succeeded"
