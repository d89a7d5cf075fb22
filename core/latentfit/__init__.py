"""Fit learning models to trial-by-trial expectancy ratings."""
