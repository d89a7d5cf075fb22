"""How programs and people arrange trials in files. Each layout is one file, and an entry here."""

from functools import cache
from operator import call

from latentfit.plugins import gather
from latentfit.reading.layouts.base import FileLayout
from latentfit.reading.layouts.bids import Bids
from latentfit.reading.layouts.jspsych import JsPsych
from latentfit.reading.layouts.other_rows import OtherRows
from latentfit.reading.layouts.psychopy import PsychoPy
from latentfit.reading.layouts.screens import Screens
from latentfit.reading.layouts.split_trials import SplitTrials
from latentfit.reading.layouts.wide import Wide

BUILT_IN = (Wide, Bids, JsPsych, SplitTrials, OtherRows, PsychoPy, Screens)


@cache
def all_layouts() -> list[FileLayout]:
    """In the order in which they act. Installed ones go first, and see the file as it is."""
    layouts: dict[str, FileLayout] = gather(BUILT_IN, "latentfit.layouts", "layout", call)
    return sorted(layouts.values(), key=lambda layout: type(layout) in BUILT_IN)
