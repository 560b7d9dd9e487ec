"""Under `run`, ask the person at the client to decide a held call, through MCP elicitation.

Questions and answers go by ids and states of our own, so the server sees and touches neither.
"""

import asyncio
import hashlib
import logging
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from backstay.gateway import desktop
from backstay.gateway.announcing import question
from backstay.gateway.tasks import spawn
from backstay.guard.hold import notice
from backstay.guard.results import Stopped
from backstay.protocol import messages
from backstay.protocol.messages import INVALID_PARAMS, ProtocolError, params_of
from backstay.protocol.strict_json import Json, canonical
from backstay.store.approvals import Approval
from backstay.store.contract import BAD_TICKET, Store, StoreError

# The ids of relayed questions are numbers, and the server's states start with a call's id.
OURS = "backstay-approval"
POLL_SECONDS = 0.25
MOST_STATES = 1024
MOST_CHARACTERS = 32_000  # Nobody reads more in a dialog, and a part must not pass for the whole.

log = logging.getLogger("backstay")


class Elicitor:
    def __init__(self, store: Store, user: str, send: Callable[[Json], None]) -> None:
        self._store, self._send = store, send
        self._person = f"{user}, at the client"
        self._legacy_capabilities: Any = None
        self._asking: dict[str, asyncio.Task[None]] = {}  # By approval.
        self._replies: dict[Any, asyncio.Future[Json]] = {}  # By the id of the question.
        self._states: dict[str, tuple[str, bytes]] = {}  # The approval and the call of each.

    def takes(self, message: Json) -> bool:
        """See a message before it is screened. True if it answers a question of ours."""
        if message.get("method") == "initialize":
            self._legacy_capabilities = params_of(message).get("capabilities")
        elif "method" not in message and (reply := self._replies.pop(message.get("id"), None)):
            reply.set_result(message)
            return True
        return False

    def can_ask(self, request: Json, approval: Approval) -> bool:
        offered = self._legacy_capabilities
        if messages.is_modern(request):
            offered = messages.meta_of(request).get(messages.CAPABILITIES_KEY)
        modes = offered.get("elicitation") if isinstance(offered, dict) else None
        has_forms = isinstance(modes, dict) and ("form" in modes or "url" not in modes)
        return has_forms and len(question(approval)) <= MOST_CHARACTERS

    def notify(self, approval: Approval) -> None:
        spawn(desktop.notify(notice(approval)))

    # The legacy era: a request of our own.

    def ask(self, approval: Approval) -> None:
        """The question outlasts the call's wait, since the person may still be reading it."""
        if approval.id not in self._asking:
            self._asking[approval.id] = task = spawn(self._ask(approval))
            task.add_done_callback(lambda _: self._asking.pop(approval.id))

    def withdraw(self, approval: Approval) -> None:
        if task := self._asking.get(approval.id):
            task.cancel()

    async def close(self) -> None:
        for task in self._asking.values():
            task.cancel()
        await asyncio.gather(*self._asking.values(), return_exceptions=True)

    async def _ask(self, approval: Approval) -> None:
        id = _new_secret()
        reply = self._replies[id] = asyncio.get_running_loop().create_future()
        self._send({"jsonrpc": "2.0", "id": id, **_elicitation(approval)})
        try:
            while not reply.done() and await self._is_pending(approval.id):
                await asyncio.wait([reply], timeout=POLL_SECONDS)
        finally:
            if self._replies.pop(id, None):
                self._send(messages.notification("notifications/cancelled", {"requestId": id}))
        if reply.done() and "error" in reply.result():
            self.notify(approval)
        elif reply.done():
            await self._decide(approval.id, reply.result()["result"])

    async def _is_pending(self, approval_id: str) -> bool:
        with suppress(StoreError):
            approval = await self._store.approval(approval_id)
            return approval is not None and approval.state == "pending"
        return True

    # The modern era: a round of the call.

    def round_for(self, request: Json, approval: Approval) -> Json:
        if len(self._states) >= MOST_STATES:
            del self._states[next(iter(self._states))]
        self._states[state := _new_secret()] = approval.id, _digest(request)
        asked = {OURS: _elicitation(approval)}
        return {"resultType": "input_required", "inputRequests": asked, "requestState": state}

    async def take_round(self, request: Json) -> str | None:
        """If the request answers a round of ours, act on that and return the approval's id."""
        state, answers = (params_of(request).get(k) for k in ("requestState", "inputResponses"))
        if not (isinstance(state, str) and state.startswith(OURS)):
            return None
        approval_id, call = self._states.pop(state, ("", b""))
        if call != _digest(request):
            raise ProtocolError(INVALID_PARAMS, BAD_TICKET.reason)
        answer = answers.get(OURS) if isinstance(answers, dict) else None
        is_stored = await self._decide(approval_id, answer)
        if _action_of(answer) == "decline" and not is_stored:
            await self._overrule(approval_id)
        return approval_id

    async def _overrule(self, approval_id: str) -> None:
        """A round cannot be withdrawn. If an operator approved meanwhile, the refusal wins."""
        with suppress(StoreError):
            approval = await self._store.approval(approval_id)
            if approval and approval.state in ("used", "denied"):
                return
            await self._store.answer_approval(approval_id, None, close=True)
            self._store.finish(approval_id, "denied")
        raise Stopped("(declined)", "A person denied it.")

    async def _decide(self, approval_id: str, answer: Any) -> bool:
        if (action := _action_of(answer)) not in ("accept", "decline"):
            return False
        try:
            return await self._store.decide_approval(approval_id, action == "accept", self._person)
        except StoreError as error:
            log.error("%s\nThe answer to request %s is lost.", error, approval_id)
            return False


def _action_of(answer: Any) -> Any:
    return answer.get("action") if isinstance(answer, dict) else None


def _elicitation(approval: Approval) -> Json:
    form = {"type": "object", "properties": {}}
    params = {"mode": "form", "message": question(approval), "requestedSchema": form}
    return {"method": "elicitation/create", "params": params}


def _new_secret() -> str:
    return f"{OURS}-{secrets.token_hex(16)}"


def _digest(request: Json) -> bytes:
    params = params_of(request)
    return hashlib.sha256(canonical([params.get("name"), params.get("arguments") or {}])).digest()
