from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from latentfit.jobs.table_layout import Summary
from latentfit.wording import term_in_words
from latentfit_api.cli import output


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 40), st.integers(1, 40), st.integers(0, 40))
def test_a_command_keeps_to_its_lines_and_counts_what_it_leaves_out(logged, findings, caveats):
    @click.command()
    def command():
        for _ in range(logged):
            output.log_progress("working")
        summary = Summary(["A finding\nof two lines."] * findings, ["A doubt."] * caveats, [])
        output.show_summary(summary, Path("out/report.html"))

    done = CliRunner().invoke(command, catch_exceptions=False)
    assert len(done.output.splitlines()) <= output.MOST_LINES
    for text, noun, count in (("A finding", "finding", findings), ("A doubt", "caution", caveats)):
        shown = done.stdout.count(text)
        assert bool(shown) == bool(count)
        assert shown == count or f"{count - shown} more {noun}" in done.stderr


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("group[T.patient]", "group = patient"),
        ("arm[T.a:b]:age (months)", "arm = a:b by age (months)"),
        ("bic_difference:a:b:cue[A]", "BIC difference (a minus b) by cue = A"),
        ("Intercept", "Intercept"),
    ],
)
def test_a_term_is_written_in_words(term, words):
    assert term_in_words(term).replace("\N{MULTIPLICATION SIGN}", "by") == words
