"""Schemathesis's hooks. They aim its requests at real jobs of each kind, or most would be 404."""

import itertools
import json
import os

import schemathesis

AIMS = json.loads(os.environ["TEST_AIMS"])
KINDS = itertools.cycle(AIMS["kinds"])
TURNS = itertools.count()


@schemathesis.hook
def before_call(context, case, **_):
    named = case.operation.path.rpartition("/")[2]
    kind = named if named in AIMS["kinds"] else next(KINDS)
    aim, turn, path = AIMS["kinds"][kind], next(TURNS), case.path_parameters or {}
    real = {"job_id": aim["job_id"], "dataset_id": AIMS["dataset_id"]}
    if turn % 2:
        real["name"] = aim["tables"][turn // 2 % len(aim["tables"])]
    path.update({name: real[name] for name in path.keys() & real.keys()})
    if case.operation.path.endswith(("/jobs", "/dry-run")) and isinstance(case.body, dict):
        own = {name: case.body[name] for name in case.body.keys() & set(aim["own_settings"])}
        case.body = aim["settings"] | own | {"kind": kind, "dataset_id": AIMS["dataset_id"]}
