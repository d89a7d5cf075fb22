"""A whole study: from a table and hypotheses to a results section."""
