"""Settings, tables, migrations and the task ledger."""
