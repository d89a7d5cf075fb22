"""Structured logs on standard error: readable at a terminal, JSON lines anywhere else."""

import logging
import sys

import structlog


def configure_logs(*, service: bool) -> None:
    """A service logs its every task and request. A command shows only warnings, as plain text."""
    common: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
    ]
    renderers: list[structlog.typing.Processor]
    if not service:
        renderers = [lambda _, __, entry: str(entry["event"])]
    elif sys.stderr.isatty():
        # Where rich is installed, the default would show every variable: tokens and ratings too.
        renderers = [
            structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
        ]
    else:
        renderers = [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    wrapper = structlog.stdlib.ProcessorFormatter
    structlog.configure(
        processors=[structlog.stdlib.filter_by_level, *common, wrapper.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        wrapper(foreign_pre_chain=common, processors=[wrapper.remove_processors_meta, *renderers])
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("latentfit").setLevel(logging.INFO if service else logging.WARNING)
