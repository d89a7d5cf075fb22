"""Where a statistics program stored a label for each code: which of the two is read."""

from latentfit.data.advice import Remedy
from latentfit.data.read_options import ReadOptions
from latentfit.reading.cells import Column
from latentfit.reading.findings import Findings, quoted
from latentfit.reading.numbers import as_written, code_of
from latentfit.reading.outcomes import usual_outcome


def with_labels(column: Column, role: str, options: ReadOptions, findings: Findings) -> Column:
    """`role` is empty for a covariate. A code that the options speak of stays a code."""
    meanings = {code: text for code, text in column.meanings.items() if code in column.labels}
    if not meanings:
        return column
    if role == "rating":
        some = ", ".join(f"{code} = {quoted(text)}" for code, text in list(meanings.items())[:12])
        findings.warn(f"The ratings were read as numbers. The file labels them {some}.")
    missing = {*map(code_of, options.missing if role else options.covariates_missing)}
    recoded = {*map(as_written, options.recode.get(role, ()))}
    codes = [
        t for t in filter(None, column.labels) if code_of(t) not in missing and t not in recoded
    ]
    if role in ("rating", "trial"):
        return column
    if role == "outcome" and _codes_do(codes, meanings, options):
        if options.shock is None and "1" in codes and usual_outcome(meanings.get("1", "1")) is None:
            findings.warn(
                f"The outcome 1, which the file labels {quoted(meanings['1'])}, was taken as the "
                "shock.",
                Remedy("If the other code is the shock, say so", "shock"),
            )
        return column
    # A score's few labels mark the ends of its scale.
    if not role and not all(code in meanings for code in codes):
        return column
    labelled = {code: meanings[code] for code in codes if code in meanings}
    # Two codes under one label must not become one.
    texts = list(labelled.values())
    if role != "outcome" and len(set(texts)) < len(texts):
        labelled = {code: f"{text} ({code})" for code, text in labelled.items()}
    return column.relabelled([labelled.get(label, label) for label in column.labels])


def _codes_do(codes: list[str], meanings: dict[str, str], options: ReadOptions) -> bool:
    if options.shock is not None:
        return code_of(options.shock) not in map(code_of, meanings.values())
    return all(
        code in ("0", "1") and usual_outcome(meanings.get(code, code)) in (None, int(code))
        for code in codes
    )
