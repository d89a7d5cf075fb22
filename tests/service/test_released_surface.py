from pathlib import Path

from tests.support import surface
from tests.support.site import Site

RELEASED = Path(__file__).parent.parent / "reference" / "surface_0.1.0.txt"


def test_every_released_route_flag_and_name_still_exists(tmp_path):
    with Site(home=tmp_path) as site:
        today = {*surface.routes(site.app), *surface.flags(), *surface.python_names()}
    assert [line for line in RELEASED.read_text().splitlines() if line not in today] == []
