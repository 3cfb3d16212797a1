"""tau2-bench results, or one simulation. The user has tools of its own here."""

from collections.abc import Iterator

from agentsim.errors import FormatError
from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.benchmarks.tau2_ticks import add_ticks
from agentsim.formats.readers.chat import openai_chat
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.siblings import SiblingFiles

NAME = "tau2_bench"


def recognises(node: Node) -> bool:
    listed = node.holding(node.get("simulations") or node.get("simulation_index")).listing()
    return any(map(_is_simulation, [node, *listed]))


def _is_simulation(node: Node) -> bool:
    return node.has("task_id") and (node.has("termination_reason") or node.has("reward_info"))


def read(node: Node, siblings: SiblingFiles) -> Iterator[RunBuilder]:
    setup = node.holding(
        {
            "model": node.get("info", "agent_info", "llm"),
            "domain": node.get("info", "environment_info", "domain_name"),
        }
    ).fields()
    if node["simulations"] or not node["simulation_index"]:
        for simulation in node["simulations"] or [node]:
            yield _read_simulation(simulation, RunBuilder(simulation, setup.copy()))
        return
    # Voice results keep each simulation in a file of its own.
    if not siblings.names("simulations", "*.json"):
        raise FormatError(
            f"{node.place} only lists its simulations: give its path, "
            'with the folder "simulations" beside it.'
        )
    for entry in node["simulation_index"]:
        run = RunBuilder(entry, setup | entry.fields())
        found = siblings.open(f"simulations/{entry['id'].text()}.json", run)
        if found is None:
            run.lose("simulations whose file is missing", entry)
        yield _read_simulation(found, run) if found else run


def _read_simulation(simulation: Node, run: RunBuilder) -> RunBuilder:
    if (reward := simulation.get("reward_info", "reward")) is not None:
        run.metadata["reward"] = reward
    run.metadata |= simulation.fields("messages", "ticks")
    if simulation["ticks"]:  # Where there are both, the messages are only the ticks again.
        run.pass_over(simulation.get("messages"))
        add_ticks(simulation["ticks"], run)
        return run
    for entry in simulation["messages"]:
        for node in entry["tool_messages"] or [entry]:
            if message := openai_chat.parse_message(node, run):
                message.duration = run.seconds(node["generation_time_seconds"])
                run.add(message, node)
    return run
