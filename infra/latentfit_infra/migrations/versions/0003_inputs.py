"""A job knows its inputs, a dataset its later reading, and a worker that it has stalled."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

FIXED_EXCLUSIONS = ("plan", "population", "recovery", "relation")


def upgrade() -> None:
    op.add_column("job", sa.Column("score_digests", sa.JSON(), nullable=True))
    op.add_column(
        "job", sa.Column("dataset_exclusions", sa.JSON(), nullable=False, server_default="[]")
    )
    op.add_column("job", sa.Column("dataset_revision", sa.Integer(), nullable=True))
    op.add_column("dataset", sa.Column("read_again_as", sa.String(), nullable=True))
    op.add_column(
        "worker", sa.Column("stalled", sa.Boolean(), nullable=False, server_default=sa.false())
    )

    # These jobs merged the dataset's exclusions with their own.
    connection, dataset = op.get_bind(), _table("dataset", "id", json=["exclusions"])
    job = _table("job", "id", "kind", "dataset_id", json=["spec", "dataset_exclusions"])
    merged = sa.select(job.c.id, job.c.spec["exclude"], dataset.c.exclusions).where(
        job.c.dataset_id == dataset.c.id, job.c.kind.in_(FIXED_EXCLUSIONS)
    )
    for job_id, own, of_dataset in connection.execute(merged).all():
        both = [name for name in own or () if name in of_dataset]
        connection.execute(job.update().where(job.c.id == job_id).values(dataset_exclusions=both))


def _table(name: str, *plain: str, json: list[str]) -> sa.TableClause:
    return sa.table(name, *map(sa.column, plain), *(sa.column(each, sa.JSON) for each in json))
