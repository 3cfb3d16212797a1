"""What an adapter adds to its framework's own CPU time.

    python benchmarks/adapters.py [--rounds 100] [--pairs 7] [--repeats 3] [framework ...]

A round is one scripted model call and one no-op async tool. A bare run and a simulated one go at
the same time, in two processes on one core, so that a noisy machine slows both alike. One process
can be a percent or two quicker than its twin for all of its life, so several pairs are started.
Each process makes three runs of 100 rounds, with the simulator's opening and closing.
The exit status is 1 if an adapter misses the target.
"""

import argparse
import asyncio
import gc
import itertools
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

os.environ.update(
    OPENAI_AGENTS_DISABLE_TRACING="1", PYDANTIC_AI_NO_BANNER="1", LANGSMITH_TRACING="false"
)

TARGET = 0.20


class Case(NamedTuple):
    """An agent for one run, its options for `adapt`, and the same run with no simulator."""

    agent: Any
    options: dict[str, Any]
    bare: Callable[[], Awaitable[Any]]


class Workload:
    """A script of so many rounds, and the tool that it calls."""

    def __init__(self, rounds: int) -> None:
        self.rounds, self.done = rounds, 0
        self._numbers = itertools.count()

        async def noop(n: int) -> str:
            """Do nothing."""
            self.done += 1
            return "ok"

        self.tool = noop

    def next(self) -> int | None:
        """The next call's argument, or None when it is time to answer."""
        return n if (n := next(self._numbers)) < self.rounds else None


def _pydantic_ai(work: Workload) -> Case:
    from pydantic_ai import Agent, ModelResponse, RequestUsage, TextPart, ToolCallPart, UsageLimits
    from pydantic_ai.models.function import FunctionModel

    async def play(messages: Any, info: Any) -> ModelResponse:
        n = work.next()
        part = TextPart("Done.") if n is None else ToolCallPart("noop", {"n": n}, f"id{n}")
        return ModelResponse([part], usage=RequestUsage(input_tokens=1, output_tokens=1))

    agent = Agent(FunctionModel(play), tools=[work.tool], name="bench")
    options: dict[str, Any] = {"usage_limits": UsageLimits(request_limit=None)}
    return Case(agent, options, lambda: agent.run("Go.", **options))


def _openai_agents(work: Workload) -> Case:
    from agents import Agent, Model, ModelResponse, RunConfig, Runner, Usage, function_tool
    from agents.testing import assistant_message, function_call

    # The SDK's ScriptedModel copies the history at each call, which would flatter the adapter.
    class Scripted(Model):
        async def get_response(self, *_: Any, **__: Any) -> ModelResponse:
            if (n := work.next()) is None:
                return ModelResponse([assistant_message("Done.")], Usage(), None)
            return ModelResponse([function_call("noop", {"n": n}, call_id=f"id{n}")], Usage(), None)

        def stream_response(self, *_: Any, **__: Any) -> Any:
            raise NotImplementedError("The benchmark does not stream.")

    agent = Agent("bench", model=Scripted(), tools=[function_tool(work.tool)])
    options: dict[str, Any] = {"max_turns": None, "run_config": RunConfig(tracing_disabled=True)}
    return Case(agent, options, lambda: Runner.run(agent, "Go.", **options))


def _adk(work: Workload) -> Case:
    from google.adk.agents import LlmAgent, RunConfig
    from google.adk.models import BaseLlm, LlmResponse
    from google.adk.runners import InMemoryRunner
    from google.genai import types

    class Scripted(BaseLlm):
        async def generate_content_async(self, llm_request: Any, stream: bool = False) -> Any:
            n = work.next()
            part = types.Part.from_function_call(name="noop", args={"n": n})
            parts = [types.Part(text="Done.") if n is None else part]
            usage = types.GenerateContentResponseUsageMetadata(prompt_token_count=1)
            yield LlmResponse(
                content=types.Content(role="model", parts=parts), usage_metadata=usage
            )

    agent = LlmAgent(name="bench", model=Scripted(model="scripted"), tools=[work.tool])
    options: dict[str, Any] = {"run_config": RunConfig(max_llm_calls=work.rounds + 1)}
    return Case(
        agent, options, lambda: InMemoryRunner(agent).run_debug("Go.", quiet=True, **options)
    )


def _langchain(work: Workload) -> Case:
    from langchain.agents import create_agent
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult
    from langchain_core.utils.function_calling import convert_to_openai_tool

    class Scripted(BaseChatModel):
        @property
        def _llm_type(self) -> str:
            return "scripted"

        def bind_tools(self, tools: Any, **_: Any) -> Any:
            return self.bind(tools=schemas)

        def _generate(self, *_: Any, **__: Any) -> ChatResult:
            n = work.next()
            calls = [] if n is None else [{"name": "noop", "args": {"n": n}, "id": f"id{n}"}]
            message = AIMessage("" if calls else "Done.", tool_calls=calls)
            return ChatResult(generations=[ChatGeneration(message=message)])

        async def _agenerate(self, *_: Any, **__: Any) -> ChatResult:
            return self._generate()

    schemas = [convert_to_openai_tool(work.tool)]
    agent = create_agent(Scripted(), [work.tool], name="bench")
    return Case(agent, {}, lambda: agent.ainvoke({"messages": [("user", "Go.")]}))


def _livekit(work: Workload) -> Case:
    from livekit.agents import Agent, AgentSession, function_tool, llm

    class Stream(llm.LLMStream):
        async def _run(self) -> None:
            n = work.next()
            call = llm.FunctionToolCall(name="noop", arguments=f'{{"n": {n}}}', call_id=f"id{n}")
            delta = (
                llm.ChoiceDelta(content="Done.")
                if n is None
                else llm.ChoiceDelta(tool_calls=[call])
            )
            self._event_ch.send_nowait(llm.ChatChunk(id="scripted", delta=delta))

    class Scripted(llm.LLM):
        def chat(self, *, chat_ctx: Any, tools: Any, conn_options: Any, **_: Any) -> Stream:
            return Stream(self, chat_ctx=chat_ctx, tools=tools, conn_options=conn_options)

    agent = Agent(instructions="", llm=Scripted(), tools=[function_tool(work.tool)])
    options: dict[str, Any] = {"max_tool_steps": work.rounds}

    async def bare() -> None:
        manual = {"turn_detection": "manual"}
        async with AgentSession(vad=None, turn_handling=manual, **options) as session:
            await session.start(agent, record=False)
            await session.run(user_input="Go.")

    return Case(agent, options, bare)


FRAMEWORKS: dict[str, Callable[[Workload], Case]] = {
    "pydantic-ai": _pydantic_ai,
    "openai-agents": _openai_agents,
    "adk": _adk,
    "langchain": _langchain,
    "livekit": _livekit,
}


def _run_bare(case: Case) -> None:
    async def run() -> None:
        await case.bare()

    asyncio.run(run())


def _run_simulated(case: Case) -> None:
    from agentsim import Simulator, adapt

    with Simulator(adapt(case.agent, **case.options)) as sim:
        sim.run("Go.", max_steps=None)


def _once(framework: str, rounds: int, run: Callable[[Case], None]) -> float:
    work = Workload(rounds)
    case = FRAMEWORKS[framework](work)
    gc.collect()
    start = time.process_time()
    run(case)
    spent = time.process_time() - start
    if work.done != rounds:
        raise RuntimeError(f"{framework} made {work.done} of {rounds} rounds.")
    return spent / rounds


def bare_cpu_per_round(framework: str, rounds: int = 100, repeats: int = 3) -> float:
    """Seconds of CPU per round for one of FRAMEWORKS by itself: the least of `repeats` runs."""
    _once(framework, 2, _run_bare)  # Imports and caches are not part of a round.
    return min(_once(framework, rounds, _run_bare) for _ in range(repeats))


def simulated_cpu_per_round(framework: str, rounds: int = 100, repeats: int = 3) -> float:
    """The same in a simulator, with its opening and closing."""
    _once(framework, 2, _run_simulated)
    return min(_once(framework, rounds, _run_simulated) for _ in range(repeats))


def _share_a_core() -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def compare(framework: str, rounds: int = 100, repeats: int = 3) -> tuple[float, float]:
    """Mean seconds of CPU per round, bare and simulated, in one fresh pair of processes."""
    spawn = multiprocessing.get_context("spawn")
    with (
        ProcessPoolExecutor(1, spawn, _share_a_core) as first,
        ProcessPoolExecutor(1, spawn, _share_a_core) as second,
    ):

        def pair(length: int) -> list[float]:
            bare = first.submit(_once, framework, length, _run_bare)
            simulated = second.submit(_once, framework, length, _run_simulated)
            return [bare.result(), simulated.result()]

        pair(2)
        bare, simulated = zip(*(pair(rounds) for _ in range(repeats)), strict=True)
        return statistics.mean(bare), statistics.mean(simulated)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="CPU time that each adapter adds.")
    parser.add_argument("frameworks", nargs="*", help=", ".join(FRAMEWORKS))
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--pairs", type=int, default=7, help="pairs of processes")
    parser.add_argument("--repeats", type=int, default=3, help="runs in each process")
    given = parser.parse_args(arguments)
    if unknown := set(given.frameworks) - set(FRAMEWORKS):
        parser.error(f"no such framework: {', '.join(unknown)}")
    print(f"{'CPU ms per round':<16} {'bare':>6} {'simulated':>10} {'added':>7}   range")
    missed = []
    for framework in given.frameworks or FRAMEWORKS:
        pairs = [compare(framework, given.rounds, given.repeats) for _ in range(given.pairs)]
        bare, ours = (statistics.median(times) * 1e3 for times in zip(*pairs, strict=True))
        added = [simulated / alone - 1 for alone, simulated in pairs]
        print(
            f"{framework:<16} {bare:6.2f} {ours:10.2f} {statistics.median(added):7.1%}"
            f"   {min(added):.1%} to {max(added):.1%}",
            flush=True,
        )
        if statistics.median(added) > TARGET:
            missed.append(framework)
    if missed:
        sys.exit(f"More than {TARGET:.0%} is added to: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
