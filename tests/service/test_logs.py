import subprocess
import sys

FAILING = """
import sys, structlog
from latentfit_infra.logs import configure_logs

def fail(token):
    raise ValueError("on purpose")

sys.stderr.isatty = lambda: True
configure_logs(service=True)
try:
    fail(sys.argv[1])
except ValueError:
    structlog.get_logger("latentfit.test").exception("A request failed.")
"""


def test_a_terminals_traceback_shows_no_variable():
    """structlog lists them all where rich is installed, as it is for the tests."""
    done = subprocess.run([sys.executable, "-c", FAILING, "SECRET"], capture_output=True, text=True)
    assert "on purpose" in done.stderr and "SECRET" not in done.stderr
