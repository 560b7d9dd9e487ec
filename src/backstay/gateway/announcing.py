"""What people are told of a request for approval."""

import asyncio
import logging
import sys

from backstay.errors import printable
from backstay.guard.hold import affected_in_words, notice, undo_in_words
from backstay.policy.model import Policy
from backstay.protocol.strict_json import dumps
from backstay.store.approvals import Approval
from backstay.store.contract import Store

LAST_DELIVERIES_SECONDS = 1

log = logging.getLogger("backstay")


def tell_operator(store: Store, policy: Policy | None, approval: Approval) -> None:
    log.info("%s", notice(approval))
    if policy and policy.approval_webhook:
        from backstay.gateway import webhook  # Late, since aiohttp is slow to import.

        webhook.send(policy.approval_webhook, store, approval, notice(approval))


async def finish_deliveries() -> None:
    if (webhook := sys.modules.get("backstay.gateway.webhook")) and webhook.deliveries:
        _, late = await asyncio.wait(webhook.deliveries, timeout=LAST_DELIVERIES_SECONDS)
        for delivery in late:
            delivery.cancel()


def question(approval: Approval) -> str:
    """For the person at the client. No value can start a line of its own."""
    lines = [
        "Backstay is holding this call. Accept to let it run once, or decline to refuse it.",
        f"Caller: {approval.user}",
        f"Server: {approval.server}",
        f"Tool: {approval.tool}",
        f"Affected: {affected_in_words(approval)}",
        f"Undo: {undo_in_words(approval)}",
        f"Reason: {approval.reason}",
        f"Arguments: {dumps(approval.arguments).decode()}",
        *(f"Sample: {dumps(record).decode()}" for record in approval.sample),
    ]
    return "\n".join(map(printable, lines))
