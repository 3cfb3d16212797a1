"""A box office that hands over to a cashier. Their tools share state, which a fork restores."""

from typing import Any

from agentsim.agents.agent import Agent
from agentsim.demos.scenario import Scenario
from agentsim.demos.turns import LatestTurn, calls_to, last_mention, reply_says
from agentsim.errors import ToolError
from agentsim.log.chat import Chat
from agentsim.log.replies import ToolCall, call
from agentsim.mocks.ready_made import one_of, sequence
from agentsim.mocks.state import ToolContext
from agentsim.recording import Readable

SEAT_PRICE = 18
MOST_SEATS = 8


def hold_seats(count: int, context: ToolContext) -> dict[str, Any]:
    """Keep seats for tonight's concert until they are paid for.

    Args:
        count: How many seats.
    """
    if not 1 <= count <= MOST_SEATS:
        raise ToolError(f"one booking is for 1 to {MOST_SEATS} seats.")
    context.state.update(seats=count, charges=[])
    return {"held": count, "total": count * SEAT_PRICE}


def charge_card(amount: int, context: ToolContext) -> dict[str, Any]:
    """Take a payment from the customer's card.

    Args:
        amount: The sum in euros.
    """
    context.state.setdefault("charges", []).append(amount)
    return {"status": "paid"}


def release_seats(context: ToolContext) -> dict[str, Any]:
    """Put the held seats back on sale."""
    return {"released": context.state.pop("seats", 0)}


def print_receipt(context: ToolContext) -> dict[str, Any]:
    """List the seats, and all that has been charged for them."""
    return {"seats": context.state.get("seats", 0), "paid": sum(context.state.get("charges", []))}


def charge_then_time_out(amount: int, context: ToolContext) -> dict[str, Any]:
    """A mock of the worst timeout: the money has moved, but the answer is lost."""
    charge_card(amount, context)
    return {"status": "timed out"}


def box_office_model(chat: Chat) -> str | ToolCall:
    count = last_mention(chat, r"\b\d{1,3}\b")
    if count is None:
        return "How many seats would you like? Please give a number, such as 2."
    turn = LatestTurn(chat)
    if (hold := turn.latest("hold_seats")) is None:
        return call("hold_seats", count=int(count))
    if not hold.get("total"):
        return f"I am sorry, I could not hold {count} seats."
    if turn.latest("transfer_to_cashier"):
        return "Your seats are held, but I cannot reach the cashier."
    return call("transfer_to_cashier")


def cashier_model(chat: Chat) -> str | ToolCall:
    turn = LatestTurn(chat)
    if (hold := turn.latest("hold_seats")) is None:
        return call("transfer_to_box_office")
    charges = [charge.get("status") for charge in turn.results_of("charge_card")]
    # The flaw: it takes a timeout to mean that nothing was charged.
    if charges in ([], ["timed out"]):
        return call("charge_card", amount=hold.get("total"))
    if charges[-1] != "paid":
        if turn.latest("release_seats") is None:
            return call("release_seats")
        return "The payment did not go through, so I have let the seats go."
    if (receipt := turn.latest("print_receipt")) is None:
        return call("print_receipt")
    if receipt.get("paid") is None:
        return "Your seats are booked, but I could not print the receipt."
    return f"Your {receipt.get('seats')} seats are booked. You have paid €{receipt.get('paid')}."


def ticket_agent() -> Agent:
    """Answers "Book 2 seats for tonight." It holds the seats, then hands over to the cashier."""
    cashier = Agent(
        cashier_model,
        tools=[charge_card, release_seats, print_receipt],
        name="cashier",
        instructions="Take payment for held seats.",
    )
    box_office = Agent(
        box_office_model,
        tools=[hold_seats],
        name="box_office",
        instructions="Hold seats for tonight's concert.",
        handoffs=[cashier],
    )
    cashier.handoffs.append(box_office)
    return box_office


def went_right(run: Readable) -> bool:
    """The seats are booked, and the card is charged once."""
    charges = len(calls_to(run, "charge_card"))
    return reply_says(run, "are booked") and charges == 1


SCENARIO = Scenario(
    title="A handoff, a double charge",
    summary="A box office hands over to a cashier, with a shared booking.",
    hint="Under Mocks, switch charge_card to timeout, which costs the customer.",
    agent=ticket_agent,
    message="Book 2 seats for tonight.",
    success=went_right,
    mocks={
        "charge_card": one_of(
            timeout=sequence(charge_then_time_out, charge_card), declined={"status": "declined"}
        ),
    },
)
