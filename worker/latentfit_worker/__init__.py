"""Running tasks: the Celery app, the embedded pool and the dispatcher."""

import gc

# The command sets the same for itself, but a spawned worker imports this first. At Python's
# default, a sixth of its start would go to walking the libraries that it has imported so far.
gc.set_threshold(10_000)
