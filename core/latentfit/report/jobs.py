"""Which of a result's jobs its tables came from."""

from latentfit.result import Result


def finished_analyses(result: Result) -> dict[str, Result]:
    """By kind. As in `Result.analyses`, the last of a kind stands."""
    return {job.spec.kind: job for job in (*result.follow_ups, result) if job.stored}


def unfinished_kinds(result: Result) -> list[str]:
    kinds = dict.fromkeys(job.spec.kind for job in (result, *result.follow_ups))
    return [kind for kind in kinds if kind != "fit" and kind not in finished_analyses(result)]
