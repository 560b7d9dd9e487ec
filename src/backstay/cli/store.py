"""`backstay store`: move a store from SQLite to PostgreSQL."""

from pathlib import Path

import click

from backstay.cli.options import json_option
from backstay.cli.output import print_json


@click.group()
def store() -> None:
    """Move a store from SQLite to PostgreSQL."""


@store.command()
@click.argument("source", metavar="FROM")
@click.argument("target", metavar="TO")
@json_option
def copy(source: str, target: str, as_json: bool) -> None:
    """Copy the SQLite file FROM, whole, into the empty database at the postgresql:// URL TO.

    Stop whatever uses FROM first, because later calls are not copied.
    """
    import asyncio

    from rich.console import Console
    from rich.progress import Progress

    from backstay.store.opening import names_database, postgres

    if names_database(source) or not names_database(target):
        raise click.UsageError("FROM must be a SQLite file, and TO a postgresql:// URL.")
    server = postgres(target)
    from backstay.store.postgres import copying

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Copying", total=None)

        def show(done: int, total: int) -> None:
            progress.update(task, completed=done, total=total)

        tables = asyncio.run(copying.copy(Path(source), server, show))
    rows = sum(tables.values())
    if as_json:
        print_json({"rows": rows, "tables": tables})
    else:
        click.echo(f"Copied the store to {server.name} (rows: {rows}, tables: {len(tables)}).")
