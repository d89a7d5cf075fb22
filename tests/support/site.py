"""The web application and one worker, in the test's own process."""

from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient

from latentfit.jobs.export import to_csv
from latentfit_api.http.app import create_app
from latentfit_infra import accounts
from latentfit_infra.database import Database
from latentfit_infra.ledger.turns import Turns
from latentfit_infra.settings import Settings
from latentfit_worker.runner import Runner
from tests.support.studies import INPUTS, QUICK

on_both_databases = pytest.mark.parametrize("site", ["sqlite", "postgresql"], indirect=True)
"""For a test of queries, locks or constraints."""


class Site(ExitStack):
    def __init__(self, **settings):
        super().__init__()
        self.database = Database(Settings(**settings))
        self.callback(self.database.close)
        self.database.migrate()
        self.app = create_app(self.database)

    def visitor(self, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        visitor = Visitor(self.app, base_url="http://127.0.0.1/api/v1", headers=headers)
        return self.enter_context(visitor)

    def user(self, name, admin=False):
        with self.database.write() as session:
            token = accounts.add_user(session, name, admin=admin)
        return self.visitor(token)

    def work(self, tasks=None):
        """Run this many tasks, or all there are."""
        runner, turns = Runner(self.database, "test"), Turns(self.database)
        done = 0
        while done != tasks and (ids := turns.hand_out("test", runner.worker.offers)):
            runner.run(ids[0])
            done += 1
        runner.close()
        return done


class Visitor(TestClient):
    def read(self, path, **query):
        answer = self.get(path, params=query)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def upload(self, table="clean.csv", **fields):
        content = (INPUTS / table).read_bytes() if isinstance(table, str) else to_csv(table)
        answer = self.post("/datasets", files={"file": ("table.csv", content)}, data=fields)
        assert answer.status_code == 201, answer.text
        return answer.json()["id"]

    def submit(self, dataset_id, **settings):
        answer = self.post("/jobs", json={"dataset_id": dataset_id, **QUICK, **settings})
        assert answer.status_code == 202, answer.text
        return f"/jobs/{answer.json()['id']}"
