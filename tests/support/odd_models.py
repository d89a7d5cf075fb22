"""Models that misbehave on cue. Each looks for a file in the folder $TEST_SWITCHES."""

import os
import signal
import time
from pathlib import Path

from latentfit.data.errors import ImpossibleError
from latentfit.models.base import Model
from latentfit.models.rescorla_wagner import RescorlaWagner

ENTRY_POINTS = {
    name.lower(): f"{__name__}:{name}" for name in ("Held", "Fatal", "Broken", "Plain", "Limited")
}


def is_on(switch):
    return "TEST_SWITCHES" in os.environ and (Path(os.environ["TEST_SWITCHES"]) / switch).exists()


class Held(RescorlaWagner):
    """Waits while `hold` is on, so that a fault is sure to strike a running task."""

    name = "held"
    version = int(os.environ.get("TEST_HELD_VERSION", "1"))

    def predict(self, parameters, series):
        while is_on("hold"):
            time.sleep(0.05)
        return super().predict(parameters, series)


class Fatal(RescorlaWagner):
    name = "fatal"

    def predict(self, parameters, series):
        if is_on("kill"):
            os.kill(os.getpid(), signal.SIGKILL)
        return super().predict(parameters, series)


class Broken(RescorlaWagner):
    name = "broken"

    def predict(self, parameters, series):
        if is_on("raise"):
            raise ZeroDivisionError("on purpose")
        return super().predict(parameters, series)


class Plain(Model):
    """Rescorla-Wagner with no fast path."""

    name, description = "plain", "In plain Python."
    parameters = RescorlaWagner.parameters

    def predict(self, parameters, series):
        if is_on("raise"):
            raise ZeroDivisionError("on purpose")
        return RescorlaWagner().predict(parameters, series)


class Limited(Plain):
    name = "limited"

    def predict(self, parameters, series):
        if parameters["rate_shock"] > 0.3:
            raise ImpossibleError(0, "the rate is too high")
        return super().predict(parameters, series)
