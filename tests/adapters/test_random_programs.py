"""Whatever the program and the timing, a fork is exactly where its parent was."""

import asyncio
import random
import zlib

import pytest

from agentsim import Reply, Simulator, ToolCall, call, load
from tests.adapters.kit import Script

pytestmark = pytest.mark.filterwarnings("ignore:.*ran again for real", "ignore::DeprecationWarning")


class ByRequest(Script):
    """Each first message has replies of its own, and the last tells all that the model heard."""

    def __init__(self, program, name, calls):
        self.program, self.name, self.calls = program, name, calls

    def reply(self, position, heard):
        self.program.ran.append(self.name)
        chance = random.Random(f"{self.program.seed} {self.name} {heard[0]} {position}")
        if position % 3 == 2 or (position and chance.random() < 0.3):
            digest = zlib.crc32(str(sorted(map(str, heard))).encode())
            return Reply(f"{self.name} on {heard[0]}: {digest}")
        batch = [make(chance) for make in chance.choices(self.calls, k=chance.randint(1, 3))]
        calls = [ToolCall(c.name, c.arguments, f"id_{position}_{n}") for n, c in enumerate(batch)]
        return Reply(chance.choice([None, "Looking."]), calls)


class Program:
    """`ran` has each model and leaf tool that has really run. Delays differ in every run."""

    def __init__(self, kit, seed):
        self.kit, self.seed, self.ran = kit, seed, []
        self._timing = random.Random(seed)

    async def delay(self):
        for _ in range(self._timing.choice([0, 1, 30, 200])):
            await asyncio.sleep(0)

    def agent(self, depth=2):
        kit = self.kit

        async def echo(x: int) -> str:
            """Say a number back."""
            self.ran.append("echo")
            await self.delay()
            return f"echo {x}"

        async def fail(x: int) -> str:
            """Fail."""
            self.ran.append("fail")
            await self.delay()
            raise ValueError(x)

        async def both(x: int) -> str:
            """Ask the helper two things at once."""

            async def one(topic):
                await self.delay()
                return await kit.ask(helper, topic)

            return " | ".join(await asyncio.gather(one(f"left {x}"), one(f"right {x}")))

        tools = [echo, fail]
        calls = [lambda r, name=name: call(name, x=r.randrange(6)) for name in ("echo", "fail")]
        if depth and hasattr(kit, "as_tool"):
            helper = self.agent(depth - 1)
            tools.append(kit.as_tool(helper))
            calls.append(lambda r: call(f"level_{depth - 1}", **{kit.REQUEST: r.choice("abc")}))
        if depth and hasattr(kit, "ask"):
            tools.append(both)
            calls.append(lambda r: call("both", x=r.randrange(2)))
        return kit.agent(ByRequest(self, f"level_{depth}", calls), tools, f"level_{depth}")

    def may_fail(self, call):
        """The Agents SDK tells its model of a sub-agent's failure, so the run goes otherwise."""
        return not (call.depth and self.kit.__name__.endswith("openai_agents"))

    def play(self, sim, chance):
        """To the end, in a random order, with a few failures and the same answers by hand."""
        while pending := sim.pending:
            chosen = chance.choice(pending)
            if by_hand(chosen):
                sim.answer("by hand", chosen)
            elif chosen.kind == "model" and self.may_fail(chosen) and chance.random() < 0.1:
                sim.answer(ConnectionError("no route"), chosen)
            elif chance.random() < 0.7 or any(map(by_hand, pending)):
                sim.step(chosen)
            else:
                sim.run(until=by_hand)
        assert (sim.status, sim.error) == ("idle", None)


def by_hand(pending):
    return pending.tool == "echo" and pending.arguments["x"] == 0


def rows(run):
    return [(event.kind, event.step, event.agent, event.parent) for event in run.events]


@pytest.mark.parametrize("seed", range(8))
def test_a_fork_at_any_step_plays_on_to_its_parents_end(kit, seed, tmp_path):
    program, chance = Program(kit, seed), random.Random(seed)
    with Simulator(program.agent(1 + seed % 2), repeats=None) as sim:
        sim.say("one")
        program.play(sim, chance)
        steps = sorted({*sim.model_calls.step, *(event.step for event in sim.events)})
        for step in chance.sample(steps, min(len(steps), 5)):
            program.ran.clear()
            with sim.fork(at=step) as fork:
                assert (program.ran, fork.stale_replies) == ([], [])
                assert step in [pending.step for pending in fork.pending]
                program.play(fork, chance)
                assert fork.diff(sim).empty, step
        sim.save(tmp_path / "run.jsonl")
        program.ran.clear()
        recording, agent = load(tmp_path / "run.jsonl"), program.agent(1 + seed % 2)
        with sim.fork() as whole, Simulator.replay(recording, agent=agent, repeats=None) as replay:
            replay.run()
            assert (program.ran, replay.stale_replies, replay.divergences) == ([], [], [])
            assert rows(whole) == rows(replay) == rows(sim)
