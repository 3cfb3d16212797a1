"""A shop's support agent, with a common flaw: it retries a failed lookup without end."""

from typing import Any

from agentsim.agents.agent import Agent
from agentsim.demos.scenario import Scenario
from agentsim.demos.turns import LatestTurn, ToolResult, last_mention, reply_says
from agentsim.errors import ToolError
from agentsim.log.chat import Chat
from agentsim.log.replies import ToolCall, call
from agentsim.mocks.ready_made import one_of, sequence
from agentsim.recording import Readable

ORDERS: dict[str, dict[str, Any]] = {
    "A17": {"item": "desk lamp", "price": 39, "tracking": "AIR-4410"},
    "B42": {"item": "kettle", "price": 25, "tracking": "VAN-2087"},
    "C03": {"item": "bookshelf", "price": 120, "tracking": None},
}
IN_TRANSIT = {"status": "in transit", "arrives": "Thursday"}
OUTAGE = "the carrier's tracking service is down (503)"


def find_order(order_id: str) -> dict[str, Any]:
    """Look up an order.

    Args:
        order_id: A letter and two digits, such as A17.
    """
    if order_id not in ORDERS:
        raise ToolError(f"there is no order {order_id}.")
    return dict(ORDERS[order_id])


def track_parcel(tracking: str) -> dict[str, Any]:
    """Ask the carrier where a parcel is.

    Args:
        tracking: The tracking number on the order.
    """
    if tracking.startswith("AIR-"):
        raise ConnectionError(OUTAGE)
    return dict(IN_TRANSIT)


def refund_order(order_id: str) -> dict[str, Any]:
    """Pay the price of an order back to the customer.

    Args:
        order_id: The order to refund.
    """
    return {"refunded": find_order(order_id)["price"]}


def model(chat: Chat) -> str | ToolCall:
    order_id = (last_mention(chat, r"\b[a-z]\d\d\b") or "").upper()
    if not order_id:
        return f"Which order is it about? Your orders are {', '.join(ORDERS)}."
    turn = LatestTurn(chat)
    if (order := turn.latest("find_order")) is None:
        return call("find_order", order_id=order_id)
    if not (item := order.get("item")):
        return f"I could not look up order {order_id}. Could you check the number?"
    if not order.get("tracking"):
        return f"Your {item} is still being packed."
    parcel = turn.latest("track_parcel")
    if parcel is None or not parcel.get("status"):
        # The flaw: whatever went wrong, and however often, it asks again.
        return call("track_parcel", tracking=order.get("tracking"))
    if parcel.get("status") == "lost":
        return _refund(order_id, item, turn.latest("refund_order"))
    arrival = f" and arrives on {parcel.get('arrives')}" if parcel.get("arrives") else ""
    return f"Your {item} is {parcel.get('status')}{arrival}."


def _refund(order_id: str, item: str, refund: ToolResult | None) -> str | ToolCall:
    if refund is None:
        return call("refund_order", order_id=order_id)
    if amount := refund.get("refunded"):
        return f"The carrier has lost your {item}. I am sorry, and have refunded €{amount}."
    return f"The carrier has lost your {item}, and the refund failed. Please write to billing."


def support_agent() -> Agent:
    """Answers "Where is my order A17?" with `find_order`, `track_parcel` and `refund_order`.

    The carrier of A17 is down, which sends the model into a loop. B42 is on its way, and C03 has
    not been sent yet.
    """
    return Agent(
        model,
        tools=[find_order, track_parcel, refund_order],
        name="support",
        instructions="Tell customers where their orders are. Refund a parcel that is lost.",
    )


def went_right(run: Readable) -> bool:
    """The customer is told where the order is, or is refunded."""
    return reply_says(run, "^Your |have refunded")


SCENARIO = Scenario(
    title="An outage and a retry loop",
    summary="A carrier is down, and the agent retries until the guard stops it.",
    hint="Under Mocks, switch track_parcel to in_transit or lost.",
    agent=support_agent,
    message="Where is my order A17?",
    success=went_right,
    mocks={
        "track_parcel": one_of(
            in_transit=IN_TRANSIT,
            lost={"status": "lost"},
            outage=ConnectionError(OUTAGE),
            recovers=sequence(ConnectionError(OUTAGE), IN_TRANSIT),
        ),
    },
)
