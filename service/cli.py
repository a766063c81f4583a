"""The `woodlot` command. Each command imports what it needs, so that `--help` is quick."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal, NoReturn

import typer
from pydantic import ValidationError

from service import logs
from service.errors import Refusal
from service.runtime.processes import allow_many_connections
from service.settings import Settings

if TYPE_CHECKING:
    from service.workflows.context import Context

app = typer.Typer(
    help="Train tree ensembles on a CSV and serve their probabilities. Settings are WOODLOT_* "
    "environment variables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

keys_app = typer.Typer(
    help="Manage API keys. Once one exists, the service always needs a key.", no_args_is_help=True
)
app.add_typer(keys_app, name="keys")
SECONDS_UNTIL_KNOWN = 1  # Running servers notice a new or revoked key within this time.


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="Any but loopback needs a key.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = 8000,
    demo: Annotated[bool, typer.Option("--demo", help="Add generated data and a model.")] = False,
    no_worker: Annotated[bool, typer.Option("--no-worker", help="Run the API alone.")] = False,
    processes: Annotated[int, typer.Option(min=1, help="How many API processes.")] = 1,
) -> None:
    """Migrate the database, then run the API and a worker."""
    # prometheus_client reads these on import. Woodlot sets up its own folder for shared metrics.
    for preset in ("PROMETHEUS_MULTIPROC_DIR", "prometheus_multiproc_dir"):
        os.environ.pop(preset, None)
    from service.server import listening
    from service.server.access import is_loopback
    from service.server.lanes.slow_lane import SlowLane
    from service.worker.child import Child
    from service.worker.runner import Worker
    from service.workflows.demo import DEPLOYMENT, add_demo

    if demo:  # Set in the environment, so that every API process sees it.
        os.environ.setdefault("WOODLOT_SERVED_DEPLOYMENT", DEPLOYMENT)
    with _migrated() as context:
        context.keyring.refresh()
        if not is_loopback(host) and not context.keyring.is_locked:
            _quit(
                f"Listening on {host} needs a key. Set WOODLOT_API_KEY, or run `woodlot keys "
                "create`."
            )
        allow_many_connections()
        # uvicorn raises the signal again once it has shut down. Turning that into an ordinary exit
        # lets the `with` block below stop the worker.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        with ExitStack() as stack:
            if child := None if no_worker else Child(context.settings):
                stack.callback(child.kill)
            _warm_up()
            slow_lane = stack.enter_context(SlowLane(context, processes))
            if demo:
                add_demo(context)
            if child:
                stack.enter_context(Worker(context, child))
            slow_lane.wait_until_warm()
            address = f"http://{f'[{host}]' if ':' in host else host}:{port}"
            typer.echo(f"Console: {address}/ui\nDocs: {address}/docs")
            typer.echo(f"Data: {context.db.location}")
            listening.serve(context, slow_lane.address, host, port, processes)


@app.command()
def worker(
    slots: Annotated[int, typer.Option(min=1, help="How many jobs to run at once.")] = 1,
) -> None:
    """Run a worker alone, on any machine that reaches the database."""
    from service.worker.slots import run_slots

    with _migrated() as context:
        _warm_up()
        run_slots(
            context.settings, slots, partial(typer.echo, f"Taking jobs from {context.db.location}")
        )


@app.command()
def migrate() -> None:
    """Bring the database up to date."""
    with _migrated() as context:
        typer.echo(f"Up to date: {context.db.location}")


@keys_app.command("create")
def create_key(
    role: Annotated[Literal["admin", "read", "score"], typer.Option(help="What it may do.")],
    name: Annotated[str | None, typer.Option(help="A note of whose it is.")] = None,
) -> None:
    """Make a key, and print it alone on standard output. It cannot be shown again."""
    from service.workflows import keys

    with _migrated() as context:
        key_id, key = keys.create(context.db, keys.Role(role), name)
    time.sleep(SECONDS_UNTIL_KNOWN)
    typer.echo(f"Created {key_id}", err=True)
    typer.echo(key)


@keys_app.command("list")
def list_keys() -> None:
    """Show each key's id, role, state, date and name."""
    from service.store import keys

    with _migrated() as context, context.db.read() as connection:
        for key in keys.every(connection):
            state = "revoked" if key.revoked_at else "active"
            typer.echo(
                f"{key.id}\t{key.role}\t{state}\t{key.created_at:%Y-%m-%d}\t{key.name or ''}"
            )


@keys_app.command("revoke")
def revoke_key(key_id: Annotated[str, typer.Argument(help="Its id, from `list`.")]) -> None:
    """Stop a key from working."""
    from service.store import keys

    if not key_id.startswith("key_"):
        _quit("Give the key's id, as `woodlot keys list` shows it, and not the key.")
    with _migrated() as context, context.db.write() as connection:
        keys.revoke(connection, key_id)
    time.sleep(SECONDS_UNTIL_KNOWN)
    typer.echo(f"Revoked {key_id}")


@contextmanager
def _migrated() -> Iterator["Context"]:
    """Yields a context whose database is up to date. A refusal ends the command with a message."""
    from service.workflows.context import Context

    try:
        settings = Settings()
    except ValidationError as error:
        _quit(" ".join(f"WOODLOT_{e['loc'][0]}: ".upper() + f"{e['msg']}." for e in error.errors()))
    logs.configure(settings.log_level)
    try:
        context = Context(settings)
        context.migrate()
        yield context
    except Refusal as refusal:
        _quit(f"{refusal.detail} {getattr(refusal.__cause__, 'orig', '')}".strip())


def _warm_up() -> None:
    from service.ml.training.warming import warm_kernels

    typer.echo("Starting. The first start compiles the kernels, which takes a little while.")
    warm_kernels()


def _quit(message: str) -> NoReturn:
    typer.echo(message, err=True)
    raise typer.Exit(1)
