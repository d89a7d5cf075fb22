"""Posteriors and evidence. All of it works in probit space, where the prior is standard normal."""
