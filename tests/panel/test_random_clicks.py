"""Seeded random clicks, many of them without waiting, against a model of what may run.

For a longer search, set AGENTSIM_CLICK_SEEDS to a number of seeds.
"""

import asyncio
import json
import os
import random

import pytest

from agentsim import Agent, ScriptedModel, Simulator, call
from agentsim.adapters.own import OwnAdapter, OwnConversation
from agentsim.engine.targets import ToolResult
from agentsim.runtime.waiting import AsyncGate
from tests.panel.remote import Remote

TOOLS = ("look", "slow", "pay", "helper")
# What a click on a page that has since moved on may be told.
TOO_LATE = (
    "No call is pending",
    "is not pending",
    "needs no approval",
    "needs approve() or reject()",
    "Another call is running",
    "rewound or reset while",
    "A turn is in progress",
    " is no ",
)


class AsksToPay:
    """An invocation in which `pay` needs an approval."""

    def __init__(self, invocation):
        self._invocation = invocation

    def __getattr__(self, name):
        return getattr(self._invocation, name)

    async def tool(self, request, target):
        if request.name == "pay" and not (await self.approvals([request]))[0].approved:
            self.report(request, "Rejected.", is_error=True)
            return ToolResult("Rejected.", "Rejected.", "real", True)
        return await self._invocation.tool(request, target)


class Approving(OwnAdapter):
    def start(self):
        class Conversation(OwnConversation):
            async def turn(self, text, gate):
                return await super().turn(text, AsksToPay(gate))

        return Conversation(self.agent, {}, {})


class Visit:
    def __init__(self, seed):
        self.random, self.trail, self.faults = random.Random(seed), [], []
        self.sleepers, self.is_slow = [], True
        self.armed, self.shown_to_a_run, self.approved = set(), set(), set()
        self.clicks = {}
        self.sim = Simulator(Approving(self._agent()), repeats=None, allow_real=bool(seed % 3))
        if not self.sim.allow_real:
            self.sim.mocks["slow"] = self._slow
        self.remote = Remote(self.sim.cell())
        self.remote.ask("set_speed", speed=1000.0)

    async def _slow(self, item: str) -> str:
        if self.is_slow:
            self.sleepers.append(woken := asyncio.get_running_loop().create_future())
            await woken
        return item

    def _agent(self):
        async def look(item: str) -> str:
            return item

        async def slow(item: str) -> str:
            return await self._slow(item)

        async def pay(item: str) -> str:
            return item

        def replies(names, count):
            def one(name):
                return call(name, request="Help.") if name == "helper" else call(name, item="a")

            sizes = (self.random.randint(1, 3) for _ in range(count))
            batches = [list(map(one, self.random.choices(names, k=size))) for size in sizes]
            return ScriptedModel([*batches, "Done."])

        helper = Agent(replies(TOOLS[:2], 1), tools=[look, slow], name="helper")
        return Agent(replies(TOOLS, 3), tools=[look, slow, pay, helper.as_tool()])

    # The model

    def check_release(self, gate, call, plan):
        """Called on the simulator's loop, for each call that is released."""
        if call.kind != "tool" or gate.playback.cut or plan.source not in ("real", "mock"):
            return
        stepped = [step for name, step in self._unanswered() if name == "step"]
        may_pass = call.step in (*self.shown_to_a_run, *stepped) or None in stepped
        rules = {
            "passed a breakpoint unseen": call.tool in self.armed and not may_pass,
            "was not approved": call.tool == "pay" and call.step not in self.approved,
            "is held": plan.source == "real" and not (self.sim.allow_real or call.target.delegates),
            "was not asked for": not {name for name, _ in self._unanswered()} & {*MOVES},
        }
        self.faults += [f"step {call.step} {rule}" for rule in rules if rules[rule]]

    def _unanswered(self):
        return [c for key, c in self.clicks.copy().items() if key not in self.remote._replies]

    # The clicks

    def click(self, name, /, **arguments):
        self.trail.append((name, arguments))
        self.clicks[request := str(self.remote._sent + 1)] = name, arguments.get("call")
        assert self.remote.start(name, **arguments) == request
        return request

    def wait(self, *requests):
        self.remote.wait_for(lambda _: all(each in self.remote._replies for each in requests))

    def go(self, name):
        seen = [int(step) for step, card in self.cards.items() if "breakpoint" in card]
        self.shown_to_a_run.update(seen)
        return self.click(name, seen=seen)

    @property
    def cards(self):
        return self.remote.screen.get("cards", {})

    def on_a_card(self, name):
        pending = {int(s): card for s, card in self.cards.items() if card["state"] == "pending"}
        tools = [step for step, card in pending.items() if "tool" in card]
        if not (steps := sorted(pending if name == "step" else tools)):
            return
        step = self.random.choice(steps)
        if name == "step":
            self.click("step", call=step)
        elif name in ("approve", "reject") or pending[step].get("approval"):
            self.decide(step, name != "reject")
        elif name == "answer":
            self.click("answer_tool", call=step, text="typed", is_error=False)
        else:
            key = "request" if pending[step]["tool"] == "helper" else "item"
            self.click("edit_arguments", call=step, text=json.dumps({key: f"{len(self.trail)}"}))

    def decide(self, step, approved):
        self.approved.update([step] if approved else [])
        return self.click("decide", call=step, approved=approved, reason="")

    def toggle(self, tool):
        is_on = tool not in self.armed
        self.armed.discard(tool)
        self.wait(self.click("break_before", tool=tool, on=is_on))
        self.armed.update([tool] if is_on else [])

    def travel(self, name):
        request = self.click(name)
        self.wait(self.click("pause"), request)  # Any command hurries the agent after Back.
        self.shown_to_a_run.clear()

    def finish_a_slow_call(self):
        self.trail.append("finish")
        self.sim._core.portal.call(self._wake_one)

    def _wake_one(self):
        self.sleepers = [each for each in self.sleepers if not each.done()]
        if self.sleepers:
            self.sleepers.pop(0).set_result(None)

    def do_something(self):
        (what,) = self.random.choices(list(ODDS), ODDS.values())
        if not self.remote.screen["events"]:
            self.wait(self.click("say", text="Go."))
        elif what in ("run", "play"):
            self.go(what)
        elif what in ("pause", "stop"):
            self.click(what)
        elif what == "next":
            self.click("step", call=None)
        elif what == "toggle":
            self.toggle(self.random.choice(TOOLS))
        elif what in ("back", "reset"):
            self.travel(what)
        elif what == "finish":
            self.finish_a_slow_call()
        else:
            self.on_a_card(what)
        for _ in range(self.random.choice([0, 0, 1, 4])):  # The next click may come at once.
            self.wait(self.click("set_speed", speed=1000.0))

    def finish_the_turn(self):
        """With the breakpoints still on, each Run has to move on from the one that is shown."""
        self.is_slow = False
        self.wait(self.click("stop"), *self.clicks)
        self.sim.allow_real = True
        if not self.sim.events:
            self.wait(self.click("say", text="Go."))
        for _ in range(60):
            self.wait(self.go("run"))
            if self.sim.status == "idle":
                return
            assert self.sim.reason, "It has paused, and does not say why."
            for step in [int(step) for step, card in self.cards.items() if card.get("approval")]:
                self.wait(self.decide(step, True))
        raise AssertionError("The turn does not end.")


MOVES = ("run", "play", "step")
ODDS = {"run": 8, "play": 6, "pause": 2, "stop": 2, "next": 2, "step": 3, "answer": 2, "edit": 3}
ODDS |= {"approve": 3, "reject": 1, "toggle": 4, "back": 2, "reset": 1, "finish": 5}


@pytest.mark.parametrize("seed", range(int(os.environ.get("AGENTSIM_CLICK_SEEDS", 12))))
def test_only_what_the_clicks_allow_runs(seed, monkeypatch):
    visit, release = Visit(seed), AsyncGate.release

    def checked(gate, call, plan):
        visit.check_release(gate, call, plan)
        release(gate, call, plan)

    monkeypatch.setattr(AsyncGate, "release", checked)
    try:
        for tool in visit.random.sample(TOOLS, 2):
            visit.toggle(tool)
        for _ in range(40):
            visit.do_something()
            assert not visit.faults
        visit.finish_the_turn()
    except AssertionError as failure:
        failure.add_note("\n".join(map(str, [*visit.trail, visit.sim.status, visit.cards])))
        raise
    finally:
        visit.remote.link.close()
        visit.sim.close()
    errors = [message.get("error") for message, _ in visit.remote._replies.values()]
    assert [e for e in errors if e and not any(words in e for words in TOO_LATE)] == []
    assert not visit.faults
    events = visit.sim.events
    asked = {e.step: e.arguments for e in events if e.kind == "function_call"}
    outputs = [e for e in events if e.kind == "function_call_output"]
    assert (sorted(e.step for e in outputs), events[-1].text) == (sorted(asked), "Done.")
    for output in outputs:
        assert output.output in (asked[output.step].get("item", "Done."), "typed", "Rejected.")
