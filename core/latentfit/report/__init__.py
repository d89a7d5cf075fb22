"""A job's report: one HTML file that needs nothing else."""

from latentfit.report.page import render_report

__all__ = ["render_report"]
