"""Options that several commands share."""

from pathlib import Path

import click

store_option = click.option(
    "--store",
    envvar="BACKSTAY_STORE",
    show_envvar=True,
    metavar="FILE",
    help="The SQLite store. By default, a file in your data folder.",
)
config_option = click.option(
    "--config",
    envvar="BACKSTAY_CONFIG",
    show_envvar=True,
    default="backstay.yaml",
    show_default=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The file that lists the servers.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
