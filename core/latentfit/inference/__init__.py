"""Fitting one model to one series: search, restarts and scoring."""
