"""Posteriors and evidence, one series at a time."""
