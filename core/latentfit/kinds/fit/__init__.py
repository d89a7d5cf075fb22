"""The plain fit, and the comparison of models that every job with fits gets."""
