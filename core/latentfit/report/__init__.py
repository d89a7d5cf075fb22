"""A result's sections put together: its findings, tables, figures and report."""
