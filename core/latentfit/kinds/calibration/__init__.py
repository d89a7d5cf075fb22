"""Calibration: how often a null learner with this person's noise gives such a BIC difference."""
