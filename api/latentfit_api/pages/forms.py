"""What the pages' forms and links send."""

import re
from collections.abc import AsyncIterator, Iterable
from typing import Annotated, Any

from fastapi import Depends, Request, UploadFile
from starlette.datastructures import ImmutableMultiDict

from latentfit.data.errors import SpecError
from latentfit.data.selection import Selection
from latentfit_api.files import File
from latentfit_api.routes.shared import uploaded


class Typed(ImmutableMultiDict[str, str]):
    """A form's fields as they were typed, which a page with an error shows again."""

    def text(self, name: str) -> str:
        return self.get(name, "").strip()

    def filled(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: self.text(name) for name in names if self.text(name)}

    @property
    def selected(self) -> dict[str, list[str]]:
        """The chosen cues and sessions, as the query of a link."""
        return {name: self.getlist(name) for name in ("cue", "session")}

    @property
    def selection(self) -> Selection:
        return Selection(cues=self.getlist("cue") or None, sessions=self.getlist("session") or None)


async def _posted(request: Request) -> AsyncIterator[Typed]:
    async with request.form() as form:
        yield Typed([(name, text) for name, text in form.multi_items() if isinstance(text, str)])


async def _queried(request: Request) -> Typed:
    return Typed(request.query_params.multi_items())


Posted = Annotated[Typed, Depends(_posted)]
Queried = Annotated[Typed, Depends(_queried)]


def chosen_file(file: UploadFile | None) -> File:
    if file is None or not file.filename:
        raise SpecError("Choose a file first.")
    return uploaded(file)


def own_address(address: str, otherwise: str = "/") -> str:
    """Browsers take `//host` and `/\\host` for another site, also with a tab in between."""
    return address if re.fullmatch(r"/(?![/\\])[!-~]*", address) else otherwise
