"""tau2-bench results, or one simulation. The user has tools of its own here."""

from collections.abc import Iterator

from agentsim.formats.builder import RunBuilder
from agentsim.formats.nodes import Node
from agentsim.formats.readers import openai_chat
from agentsim.formats.sources import Beside

NAME = "tau2_bench"


def recognises(node: Node) -> bool:
    return any(map(_is_simulation, [node, *node.holding(node.get("simulations")).listing()]))


def _is_simulation(node: Node) -> bool:
    return node.has("task_id") and (node.has("termination_reason") or node.has("reward_info"))


def read(node: Node, beside: Beside) -> Iterator[RunBuilder]:
    setup = {
        "model": node.get("info", "agent_info", "llm"),
        "domain": node.get("info", "environment_info", "domain_name"),
    }
    for simulation in node["simulations"] or [node]:
        outcome = node.holding({**setup, "reward": simulation.get("reward_info", "reward")})
        run = RunBuilder(simulation, outcome.fields() | simulation.fields("messages", "ticks"))
        for message in simulation["messages"]:
            several = message["tool_messages"]
            openai_chat.add_messages(several or [message], run)
        if simulation["ticks"] and not simulation["messages"]:
            run.lose("voice simulations, which have ticks for messages", simulation)
        yield run
