"""Compiled fast paths. Each is tested against the plain model that it speeds up."""
