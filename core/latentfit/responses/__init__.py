"""Responses: how ratings scatter around a model's prediction."""
