"""A browser without JavaScript, in the test's own process."""

import html
import re

from fastapi.testclient import TestClient

from latentfit_infra import accounts
from tests.support.studies import INPUTS


class Browser(TestClient):
    def see(self, path, **query):
        answer = self.get(path, params=query or None)
        assert answer.status_code == 200, answer.text
        return answer.text

    def upload(self, content):
        return self.post("/uploads", files={"file": ("table.csv", content)}).url.path

    def dataset(self, content=None):
        return self.post(self.upload(content or (INPUTS / "clean.csv").read_bytes())).url.path

    def start(self, form_path, **fields):
        answer = self.post(form_path, data={"start": "yes", **fields})
        assert answer.status_code == 200, answer.text
        return answer.url.path

    def api(self, path, **query):
        return self.get(f"/api/v1{path}", params=query).json()


def browser(site, name=None, address="http://127.0.0.1"):
    made = site.enter_context(Browser(site.app, base_url=address))
    if name:
        made.post("/sign-in", data={"token": token(site, name)})
    return made


def token(site, name):
    with site.database.write() as session:
        return accounts.add_user(session, name)


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())


def addresses(page, attribute):
    return [html.unescape(found) for found in re.findall(f'{attribute}="(/[^"]*)"', page)]
