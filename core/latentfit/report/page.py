"""Puts the report's parts together."""

from html import escape

from latentfit.report.findings import findings
from latentfit.result import Result


def render_report(result: Result) -> str:
    found = findings(result)
    lines = "".join(f"<p>{escape(line)}</p>" for line in found.headline + found.caveats)
    return f'<!doctype html><meta charset="utf-8"><title>latentfit report</title>{lines}'
