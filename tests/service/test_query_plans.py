"""A large job must not cost PostgreSQL the square of its size, whatever its statistics say."""

import pandas as pd
import pytest
import sqlalchemy as sa

from latentfit_infra.ledger.rounds import PART
from tests.support.site import Site

FITS = 1500
ROWS_READ = "SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables"


def study(people):
    return pd.DataFrame(
        [(person, trial % 2, 0.3) for person in range(people) for trial in range(2)],
        columns=["participant", "outcome", "rating"],
    )


@pytest.mark.parametrize("analysed_while_small", [False, True])
def test_planning_reads_a_few_rows_per_fit(postgres, tmp_path, analysed_while_small):
    with Site(home=tmp_path, database_url=postgres.new_database()) as site:
        me, small, reads = site.visitor(), study(10), []
        if analysed_while_small:
            me.submit(me.upload(small))
            with site.database.write() as session:
                session.connection().exec_driver_sql("ANALYZE")
            me.submit(me.upload(small))
        large = me.upload(study(FITS // 2))

        @sa.event.listens_for(site.database.engine, "commit")
        def count(connection):
            reads.append(connection.exec_driver_sql(ROWS_READ).scalar())

        job = me.submit(large)
        site.work(tasks=1 + 2 * analysed_while_small)  # Each job has a turn, and this one plans.
        assert me.read(f"{job}/fits")["total"] == FITS
        assert PART <= max(reads) < 50 * PART
