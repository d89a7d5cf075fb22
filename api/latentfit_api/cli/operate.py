"""The commands of whoever runs the service."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from latentfit_infra.database import Database


def open_database(*, service: bool = False) -> "Database":
    from latentfit_infra.database import Database
    from latentfit_infra.logs import configure_logs
    from latentfit_infra.settings import Settings

    configure_logs(service=service)
    database = Database(Settings.load())
    database.migrate()
    return database


def _with_broker() -> "Database":
    database = open_database(service=True)
    if database.settings.broker_url is None:
        raise click.UsageError(
            "Set LATENTFIT_BROKER_URL. Without a broker, `latentfit serve` runs its own workers."
        )
    return database


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@click.option(
    "--workers",
    type=click.IntRange(0),
    help="Embedded workers, used when no broker is set.  [default: one per core]",
)
@click.option("--no-dispatcher", is_flag=True, help="Leave that to `latentfit dispatcher`.")
def serve(host: str, port: int, workers: int | None, no_dispatcher: bool) -> None:
    """Serve the pages and the HTTP API."""
    from latentfit_api.http.server import run_server

    run_server(open_database(service=True), host, port, workers, dispatch=not no_dispatcher)


@click.command()
@click.option("--concurrency", type=click.IntRange(1), help="Processes.  [default: one per core]")
def worker(concurrency: int | None) -> None:
    """Run a Celery worker. On SIGTERM it finishes its running tasks and stops."""
    from latentfit_worker.celery_app import run_worker
    from latentfit_worker.launch import core_count

    database = _with_broker()
    database.close()  # Forked children must not share its connections.
    sys.exit(run_worker(database.settings, concurrency or core_count()))


@click.command()
def dispatcher() -> None:
    """Send tasks to Celery. `serve` does this too, unless told not to."""
    import threading

    from latentfit_worker.dispatcher import Dispatcher

    with Dispatcher(_with_broker()):
        threading.Event().wait()


@click.command()
def workers() -> None:
    """List the live worker processes."""
    from latentfit_api.service.operations import list_workers

    for each in list_workers(open_database()):
        state = "busy" if each.busy else "stalled" if each.stalled else "idle"
        click.echo(f"{each.host}\t{each.pid}\t{each.pool}\t{state}")


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Copy the embedded store to FILE. It is safe while the server runs."""
    open_database().back_up(file)


@click.group()
def user() -> None:
    """Manage accounts. Once there is one, every request needs a token."""


@user.command()
@click.argument("name")
@click.option("--admin", is_flag=True, help="Can see workers, metrics, and data without an owner.")
def add(name: str, admin: bool) -> None:
    """Add a user, and print their token."""
    from latentfit_infra import accounts

    with open_database().write() as session:
        secret = accounts.add_user(session, name, admin=admin)
    click.echo(secret)


@user.command()
@click.argument("name")
def token(name: str) -> None:
    """Print a new token for a user. Their other tokens stay valid."""
    from latentfit_infra import accounts

    with open_database().write() as session:
        secret = accounts.add_token(session, name)
    click.echo(secret)


@user.command()
@click.argument("name")
def revoke(name: str) -> None:
    """Revoke all of a user's tokens. Their data stay."""
    from latentfit_infra import accounts

    with open_database().write() as session:
        count = accounts.revoke_tokens(session, name)
    click.echo(f"Revoked {count} tokens.", err=True)


@user.command()
@click.argument("name")
@click.argument("new_role", metavar="member|admin", type=click.Choice(["member", "admin"]))
def role(name: str, new_role: str) -> None:
    """Make a user a member or an admin."""
    from latentfit_infra import accounts

    with open_database().write() as session:
        accounts.get_user(session, name).admin = new_role == "admin"


@user.command("list")
def list_users() -> None:
    """List the users, with their role and number of tokens."""
    from latentfit_infra import accounts

    with open_database().read() as session:
        for account, tokens in accounts.list_users(session):
            click.echo(f"{account.name}\t{'admin' if account.admin else 'member'}\t{tokens}")


COMMANDS = (serve, worker, dispatcher, workers, backup, user)
