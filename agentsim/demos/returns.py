"""An agent whose rules are in its instructions, so that an edit to them may or may not matter."""

import math
import re
from typing import Any

from agentsim.agents.agent import Agent
from agentsim.demos.turns import LatestTurn, last_mention
from agentsim.log.chat import Chat
from agentsim.log.replies import ToolCall, call

INSTRUCTIONS = """You work at the returns desk of a shop.

- Look the order up first.
- Refund an order only within 30 days.
- Pass an order over 100 euros to a person.
- Be brief."""


def find_order(order_id: str) -> dict[str, Any]:
    """Look up an order's price, and how many days ago it arrived."""
    number = int(re.sub(r"\D", "", order_id) or 0)
    return {"euros": 20 + number * 37 % 140, "days": 2 + number * 13 % 45}


def refund(order_id: str) -> dict[str, str]:
    """Pay the price of an order back."""
    return {"refunded": order_id}


def ask_a_person(order_id: str) -> dict[str, str]:
    """Have a member of staff decide."""
    return {"waiting": order_id}


def usual_reply(chat: Chat) -> str | ToolCall:
    """What the model does when it follows its instructions."""
    order_id, turn = _order_in(chat), LatestTurn(chat)
    if not order_id:
        return "Which order is it about?"
    if turn.latest("refund"):
        return f"I have refunded order {order_id}."
    if turn.latest("ask_a_person"):
        return f"A colleague will look at order {order_id}."
    if (order := turn.latest("find_order")) is None:
        return call("find_order", order_id=order_id)
    if (order.get("days") or 0) > _limit(chat, r"(\d+) days"):
        return f"I am sorry: it is too late to return order {order_id}."
    is_dear = (order.get("euros") or 0) > _limit(chat, r"(\d+) euros")
    return call("ask_a_person" if is_dear else "refund", order_id=order_id)


def _order_in(chat: Chat) -> str:
    return (last_mention(chat, r"\b[a-z]\d+\b") or "").upper()


def _limit(chat: Chat, pattern: str) -> float:
    first = chat.messages[0]
    found = re.search(pattern, first["content"]) if first["role"] == "system" else None
    return int(found[1]) if found else math.inf


def returns_agent(instructions: str = INSTRUCTIONS, varies: float = 0.1) -> Agent:
    """The returns desk. Ask it to take back an order, such as A1 or A2.

    As a real model does, it now and then does something else: on a share `varies` of its calls, it
    looks the order up again or asks the customer a question.
    """

    def model(chat: Chat) -> str | ToolCall:
        usual = usual_reply(chat)
        if chat.random.random() >= varies:
            return usual
        if isinstance(usual, ToolCall):
            return "Could you tell me what is wrong with it?"
        return call("find_order", order_id=_order_in(chat))

    tools = [find_order, refund, ask_a_person]
    return Agent(model, tools=tools, name="returns", instructions=instructions)
