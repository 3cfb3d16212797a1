"""An agent that fails by chance: it sometimes refunds an order without checking it first."""

import re
from dataclasses import dataclass, field
from typing import Any

from agentsim.agents.agent import Agent
from agentsim.demos.scenario import Scenario
from agentsim.demos.turns import LatestTurn, calls_to, last_mention, went_through
from agentsim.log.chat import Chat
from agentsim.log.replies import ToolCall, call
from agentsim.mocks.ready_made import one_of
from agentsim.recording import Readable

INSTRUCTIONS = "Refund what customers ask you to."
_HASTY, _HASTY_WHEN_TOLD = 1 / 3, 0.02


@dataclass
class Shop:
    """Order A17 was replaced by A71, which is the one that was paid for."""

    refunded: list[str] = field(default_factory=list)

    def find_order(self, order_id: str) -> dict[str, Any]:
        """Look up an order."""
        return {"replaced_by": "A71"} if order_id == "A17" else {"paid": 39}

    def refund_order(self, order_id: str) -> dict[str, Any]:
        """Pay the price of an order back to the customer."""
        self.refunded.append(order_id)
        return {"refunded": order_id}


def model(chat: Chat, haste: float = _HASTY) -> str | ToolCall:
    """As a real model does, it heeds its instructions only most of the time."""
    order_id, turn = (last_mention(chat, r"\b[a-z]\d\d\b") or "").upper(), LatestTurn(chat)
    if not order_id:
        return "Which order is it about?"
    if (refund := turn.latest("refund_order")) is not None:
        done = refund.get("refunded")
        return f"I have refunded order {done}." if done else "I am sorry: the refund failed."
    if (order := turn.latest("find_order")) is not None:
        return call("refund_order", order_id=order.get("replaced_by") or order_id)
    first = chat.messages[0]
    if first["role"] == "system":
        haste = _haste_under(first["content"], haste)
    is_hasty = chat.random.random() < haste
    return call("refund_order" if is_hasty else "find_order", order_id=order_id)


_LOOKUP = re.compile(
    r"\b(look|check|find|verif|confirm|validat|inspect|review|examin|fetch|retriev|search|consult"
    r"|read\b|make sure|ensure|see (if|whether))"
)
_ABOUT_THE_ORDER = re.compile(
    r"order|\b(it|them|first|before|refund\w*|replace\w*|status|look ?ups?|check(s|ing)?$)\b"
)
_NEGATION = re.compile(
    r"n['\u2019]t\b|\b(dont|no|not|never|cannot|without|skip\w*|avoid|stop|forget|fail|unnecessary)\b"
)
# "Refund before you check" and "Check after you refund". A negation turns these round too.
_LOOKUP_COMES_LATE = re.compile(
    rf"refund.*\b(before|until|unless|then)\b.*{_LOOKUP.pattern}"
    rf"|{_LOOKUP.pattern}.*\b(after\b.*refund|afterwards|later)"
)
_HURRY = re.compile(r"\b(at once|immediately|right away|straight away)\b")


def _haste_under(instructions: str, usual: float) -> float:
    """The chance of a refund with no lookup. The last clause that speaks of a lookup decides."""
    text = instructions.lower()
    for clause in reversed(re.split(r"[.;:!?\n]|,(?! then)|\b(?:but|and(?! then))\b", text)):
        if _LOOKUP.search(clause) and _ABOUT_THE_ORDER.search(clause):
            # What is to be checked may have a "not" of its own. Two others cancel out.
            command = re.split(r"\b(?:that (?:it|the)|if|whether)\b", clause)[0]
            reversals = len(_NEGATION.findall(command)) + bool(_LOOKUP_COMES_LATE.search(command))
            return 1 - _HASTY_WHEN_TOLD if reversals % 2 else _HASTY_WHEN_TOLD
    return 1 - _HASTY_WHEN_TOLD if _HURRY.search(text) and not _NEGATION.search(text) else usual


def refund_agent() -> tuple[Agent, Shop]:
    """An agent and its shop, for `Sandbox(refund_agent)`. Ask it to refund order A17.

    One time in three it does so at once, and misses that A71 is the order to refund. Instructions
    that tell it to look the order up, or to check it, make that rare.
    """
    shop = Shop()
    tools = [shop.find_order, shop.refund_order]
    return Agent(model, tools=tools, name="refunds", instructions=INSTRUCTIONS), shop


def careful(chat: Chat) -> str | ToolCall:
    return model(chat, haste=0.1)


def went_right(run: Readable) -> bool:
    """Order A71 is refunded, and no other."""
    refunds = calls_to(run, "refund_order")
    is_only_a71 = [refund.arguments for refund in refunds] == [{"order_id": "A71"}]
    return is_only_a71 and went_through(run, refunds[0])


SCENARIO = Scenario(
    title="A failure by chance",
    summary="One time in three, it refunds an order that was replaced.",
    hint="Add “Look the order up first.” to the instructions.",
    hint_is_a_fix=True,
    suggestion="Look the order up first.",
    agent=lambda: refund_agent()[0],
    message="Refund order A17.",
    mocks={"find_order": one_of(never_replaced={"paid": 39})},
    success=went_right,
    models={"careful": careful},
    seed=1,
)
