"""Posteriors and the evidence for each model, which several kinds of job build on."""
