"""Alembic's entry point. `Database.migrate` hands it a connection inside a transaction."""

from alembic import context

from latentfit_infra.tables import Job

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Job.metadata,
    render_as_batch=True,
)
context.run_migrations()
