from importlib.metadata import requires

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def needs(package, extras=()):
    """The package and all that installing it brings, on this system."""
    found = {canonicalize_name(package)}
    for need in map(Requirement, requires(package) or ()):
        if not need.marker or any(need.marker.evaluate({"extra": e}) for e in ("", *extras)):
            found |= needs(need.name, need.extras)
    return found


def test_a_plain_install_has_at_most_35_packages():
    packages = needs("backstay")
    assert {"aiohttp", "yarl"} <= packages
    assert not {"agno", "asyncpg"} & packages
    assert len(packages) <= 35, sorted(packages)


def test_help_imports_neither_aiohttp_nor_a_database_driver(backstay):
    done = backstay("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"aiohttp", "sqlite3", "asyncpg", "psycopg", "sqlalchemy", "agno"}
