from functools import partial
from pathlib import Path

import click

from backstay.cli.options import config_option, store_option


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    default=8750,
    show_default=True,
    type=click.IntRange(0, 65535),
    help="0 picks a free one.",
)
@config_option
@store_option
def serve(host: str, port: int, config: Path, store: str | None) -> None:
    """Guard the configured servers over HTTP, each at /mcp/<name>/."""
    from backstay.gateway.config import load_config
    from backstay.gateway.http import server
    from backstay.gateway.tasks import run_until_stopped
    from backstay.reloading import WatchedFile

    watched = WatchedFile(config, load_config)
    watched.load()
    run_until_stopped(partial(server.serve, watched, store, host, port))
