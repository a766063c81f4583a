"""The `woodlot` command. Each command imports what it needs, so that `--help` is quick."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer
from pydantic import ValidationError

from service.errors import Refusal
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


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="Any but loopback needs a key.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = 8000,
    demo: Annotated[bool, typer.Option("--demo", help="Add generated data and a model.")] = False,
    no_worker: Annotated[bool, typer.Option("--no-worker", help="Run the API alone.")] = False,
    processes: Annotated[int, typer.Option(min=1, help="How many API processes.")] = 1,
) -> None:
    """Migrate the database, then run the API and a worker."""
    from service.api import server
    from service.api.access import is_loopback
    from service.worker.runner import Worker
    from service.workflows.demo import add_demo

    with _migrated() as context:
        if not is_loopback(host) and context.settings.api_key is None:
            _quit(f"Listening on {host} needs a key. Set WOODLOT_API_KEY.")
        _warm_up()
        if demo:
            add_demo(context)
        # uvicorn raises the signal again once it has stopped. The worker must still be stopped.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        with nullcontext() if no_worker else Worker(context):
            typer.echo(f"Docs: http://{f'[{host}]' if ':' in host else host}:{port}/docs")
            typer.echo(f"Data: {context.db.location}")
            server.serve(context, host, port, processes)


@app.command()
def worker(
    slots: Annotated[int, typer.Option(min=1, help="How many jobs to run at once.")] = 1,
) -> None:
    """Run a worker alone, on any machine that reaches the database."""
    from service.worker.slots import run_slots

    with _migrated() as context:
        _warm_up()
        typer.echo(f"Taking jobs from {context.db.location}")
        run_slots(context.settings, slots)


@app.command()
def migrate() -> None:
    """Bring the database up to date."""
    with _migrated() as context:
        typer.echo(f"Up to date: {context.db.location}")


@contextmanager
def _migrated() -> Iterator["Context"]:
    from service.workflows.context import Context

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    try:
        settings = Settings()
    except ValidationError as error:
        _quit(" ".join(f"WOODLOT_{e['loc'][0]}: ".upper() + f"{e['msg']}." for e in error.errors()))
    try:
        context = Context(settings)
        context.migrate()
        yield context
    except Refusal as refusal:
        _quit(f"{refusal.detail} {getattr(refusal.__cause__, 'orig', '')}".strip())


def _warm_up() -> None:
    from service.ml.warming import warm_kernels

    typer.echo("Starting. The first start compiles the kernels, which takes a little while.")
    warm_kernels()


def _quit(message: str) -> NoReturn:
    typer.echo(message, err=True)
    raise typer.Exit(1)
