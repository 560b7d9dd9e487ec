"""Listen on a port, and route what arrives."""

import asyncio
import logging
import os
import sys
from contextlib import suppress
from functools import partial

from aiohttp import web

from backstay.errors import BackstayError
from backstay.gateway.config import Config
from backstay.gateway.http import endpoint
from backstay.gateway.http.gateway import Gateway
from backstay.gateway.http.replies import Refused, json_reply
from backstay.gateway.http.signin import check_origin
from backstay.gateway.tasks import spawn
from backstay.gateway.upstream.launch import find_program
from backstay.gateway.upstream.web import close_client
from backstay.guard.backend import NotSent
from backstay.reloading import WatchedFile
from backstay.settings import settings
from backstay.store.contract import StoreError
from backstay.store.opening import open_store

log = logging.getLogger("backstay")


async def serve(
    config: WatchedFile[Config], location: str | None, host: str, port: int, stop: asyncio.Event
) -> None:
    _allow_many_connections()
    async with open_store(location) as store:
        gateway = Gateway(config, store)
        server = web.Server(
            partial(_route, gateway),
            access_log=None,
            handler_cancellation=True,  # A modern client cancels by closing its request.
            auto_decompress=False,
            # Also the time allowed for a request's headers to arrive.
            keepalive_timeout=settings().max_transfer_seconds,
        )
        runner = web.ServerRunner(server, shutdown_timeout=1)
        await runner.setup()
        upkeep = spawn(gateway.keep_up())
        try:
            await _listen(runner, host, port)
            _warn_of_servers(gateway.config)
            await asyncio.wait([upkeep, spawn(stop.wait())], return_when=asyncio.FIRST_COMPLETED)
            if upkeep.done():
                upkeep.result()  # Without upkeep, a revoked grant's streams would stay open.
        finally:
            upkeep.cancel()
            for site in runner.sites:
                await site.stop()
            await gateway.close()
            await runner.cleanup()
            await close_client()


def _allow_many_connections() -> None:
    """The usual limit on open files, 1024 or less, would be met long before our own caps."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 10_240 if sys.platform == "darwin" else 65_536  # macOS may refuse more.
        if hard != resource.RLIM_INFINITY:
            wanted = min(wanted, hard)
        if 0 <= soft < wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


async def _listen(runner: web.BaseRunner, host: str, port: int) -> None:
    try:
        await web.TCPSite(runner, host, port, backlog=1024).start()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise BackstayError(
            f"Cannot listen on {host} port {port}: {cause}. Choose another --host or --port."
        ) from None
    shown = f"[{host}]" if ":" in host else host
    log.info("Backstay is listening on http://%s:%d", shown, runner.addresses[0][1])


def _warn_of_servers(config: Config) -> None:
    for entry in config.servers.values():
        if entry.policy is None:
            log.warning("%s has no policy, so only a grant with its own can call it.", entry.name)
        try:
            if entry.target.command:
                find_program(entry.target)
        except NotSent as error:
            log.warning("%s cannot start. %s", entry.name, error)


async def _route(gateway: Gateway, request: web.BaseRequest) -> web.StreamResponse:
    try:
        check_origin(request, gateway.config.allowed_hosts)
        match request.path.removesuffix("/").split("/"):
            case ["", "mcp", server]:
                return await endpoint.handle(gateway, server, request)
            case ["", "healthz"]:
                return json_reply({"status": "ok"})
            case ["", "readyz"]:
                return await _readiness(gateway)
        raise Refused(404, "Each server is at /mcp/<name>/.")
    except Refused as refusal:
        return refusal.response
    except ConnectionError:
        return web.Response(status=499)  # The client has gone, so nobody reads this.


async def _readiness(gateway: Gateway) -> web.Response:
    try:
        await gateway.store.grant_for("")
    except StoreError:
        return json_reply({"status": "the store is not working"}, 503)
    return json_reply({"status": "ok"})
