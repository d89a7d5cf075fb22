"""Any number of rounds per job, and steps that are no fits."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("fit_detail", sa.Column("output", sa.LargeBinary(), nullable=True))
    op.add_column("job", sa.Column("round_starts", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("task", sa.Column("work", sa.String(), nullable=False, server_default=""))
    for name in ("timings", "expected_pace"):
        op.add_column("job", sa.Column(name, sa.JSON(), nullable=False, server_default="{}"))
    op.add_column(
        "dataset", sa.Column("revision", sa.Integer(), nullable=False, server_default="0")
    )
    op.add_column("draft", sa.Column("sha256", sa.String(), nullable=False, server_default=""))
    op.create_table(
        "visit",
        sa.Column("sha256", sa.String(), nullable=False),
        sa.Column("token_id", sa.String(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["token_id"], ["token.id"], name="fk_visit_token_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("sha256", name="pk_visit"),
    )
    op.create_index("ix_visit_token_id", "visit", ["token_id"])
    op.add_column(
        "job", sa.Column("uses_covariates", sa.Boolean(), nullable=False, server_default=sa.false())
    )

    job = sa.table(
        "job", *map(sa.column, ("id", "phase", "fits_observed")), sa.column("round_starts", sa.JSON)
    )
    connection = op.get_bind()
    derived = sa.select(job.c.id, job.c.fits_observed).where(
        job.c.phase.in_(("derived", "conclude"))
    )
    for job_id, first in connection.execute(derived).all():
        connection.execute(job.update().where(job.c.id == job_id).values(round_starts=[first]))
    # Concluding is now what a round does when it finds no more work.
    connection.execute(job.update().where(job.c.phase == "conclude").values(phase="derive"))
    task = sa.table("task", *map(sa.column, ("step", "first_restart", "rank")))
    concluding = task.update().where(task.c.step == "conclude")
    connection.execute(concluding.values(step="derive", first_restart=1))
    connection.execute(task.update().where(task.c.step == "derive").values(rank=-1))
