"""Running tasks: the Celery app, the embedded pool and the dispatcher."""
