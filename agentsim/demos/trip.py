"""A trip planner that asks three sub-agents at once."""

import re
from collections.abc import Callable
from typing import Any

from agentsim.agents.agent import Agent
from agentsim.demos.scenario import Scenario
from agentsim.demos.turns import LatestTurn, ToolResult, last_mention, reply_says
from agentsim.errors import ToolError
from agentsim.log.chat import Chat
from agentsim.log.replies import ToolCall, call
from agentsim.mocks.ready_made import delayed, one_of
from agentsim.recording import Readable

CITIES: dict[str, dict[str, Any]] = {
    "Lisbon": {"sky": "sunny", "fare": 64, "rate": 85},
    "Oslo": {"sky": "snowy", "fare": 91, "rate": 140},
    "Vienna": {"sky": "cloudy", "fare": 48, "rate": 95},
}
SPECIALISTS = ("weather", "trains", "hotels")


def _about(city: str, field: str) -> dict[str, Any]:
    if city not in CITIES:
        raise ToolError(f"nothing is known about {city}.")
    return {field: CITIES[city][field]}


def get_forecast(city: str) -> dict[str, Any]:
    """Get this weekend's weather in a city."""
    return _about(city, "sky")


def find_train(city: str) -> dict[str, Any]:
    """Find the lowest fare to a city, in euros."""
    return _about(city, "fare")


def find_room(city: str) -> dict[str, Any]:
    """Find the lowest rate for a night in a city, in euros."""
    return _about(city, "rate")


def _specialist(
    name: str, lookup: Callable[[str], Any], field: str, found: str, missing: str
) -> Agent:
    """An agent that looks one thing up, and reports it in a sentence."""

    def report(chat: Chat) -> str | ToolCall:
        turn = LatestTurn(chat)
        if (result := turn.latest(lookup.__name__)) is None:
            return call(lookup.__name__, city=turn.request)
        return missing if result.get(field) is None else found.format(result.get(field))

    return Agent(report, tools=[lookup], name=name, instructions=f"Look up {name} for one city.")


def model(chat: Chat) -> str | list[ToolCall]:
    city = (last_mention(chat, "|".join(CITIES)) or "").title()
    if not city:
        return f"Where to? I know {', '.join(CITIES)}."
    reports = LatestTurn(chat).results
    if not reports:
        return [call(name, request=city) for name in SPECIALISTS]
    return f"{' '.join(report.text for report in reports)} {_verdict(city, reports)}"


def _verdict(city: str, reports: list[ToolResult]) -> str:
    text = " ".join(report.text for report in reports)
    prices = re.findall(r"€(\d{1,9})", text)
    if "storm" in text:
        return f"I would leave {city} for another weekend."
    if len(prices) < 2:
        return "I cannot price the trip without both a train and a room."
    return f"A night in {city} comes to €{sum(map(int, prices))}."


def trip_agent() -> Agent:
    """Answers "Plan a weekend in Lisbon." through the sub-agents weather, trains and hotels."""
    team = [
        _specialist("weather", get_forecast, "sky", "It will be {}.", "I have no forecast."),
        _specialist("trains", find_train, "fare", "The train is €{}.", "I found no train."),
        _specialist("hotels", find_room, "rate", "A room is €{}.", "I found no room."),
    ]
    return Agent(
        model,
        tools=[member.as_tool() for member in team],
        name="planner",
        instructions="Plan weekends away. Ask the three specialists at once, then sum up.",
    )


def went_right(run: Readable) -> bool:
    """The trip is priced, or advised against."""
    return reply_says(run, "comes to|another weekend")


SCENARIO = Scenario(
    title="Three sub-agents at once",
    summary="A planner asks three specialists. You choose who goes next.",
    hint="Under Mocks, switch get_forecast to storm, or find_room to sold_out.",
    agent=trip_agent,
    message="Plan a weekend in Lisbon.",
    success=went_right,
    mocks={
        "get_forecast": one_of(storm={"sky": "stormy"}, outage=TimeoutError("no forecast came")),
        "find_train": one_of(slow=delayed({"fare": 64}, seconds=5), strike={"fare": None}),
        "find_room": one_of(sold_out={"rate": None}, bargain={"rate": 30}),
    },
)
