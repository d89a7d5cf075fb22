"""The task ledger: the record of what is to be done, who is doing it, and what came of it.

A transaction that changes a job's fits or totals first locks the job's row, and only then
touches its tasks. That one order rules out deadlocks.
"""
