"""Logs as another tool writes them, and a program that could have written them."""

import json

from agentsim import Simulator, adapt, load
from tests.forks.kit import model_of
from tests.kit import outputs

QUIET = {"progress": False}


def transcript(*parts, system=None, user="Go."):
    """Each part is a reply's text, or a tool with its arguments and the text of its result."""
    messages = [{"role": "system", "content": system}] if system else []
    messages.append({"role": "user", "content": user})
    for number, part in enumerate(parts):
        if isinstance(part, str):
            messages.append({"role": "assistant", "content": part})
            continue
        function = {"name": part[0], "arguments": json.dumps(part[1])}
        asked = {"id": f"c{number}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": None, "tool_calls": [asked]})
        messages.append({"role": "tool", "tool_call_id": asked["id"], "content": part[2]})
    return messages


def imported(*parts, **options):
    return load(transcript(*parts, **options))


class Program:
    """A tool loop. `sent` has the messages of each request that reached its model."""

    def __init__(self, policy, *tools, render=lambda result: result, system=None, template="{}"):
        self.sent, self.system, self.template = [], system, template
        named = {tool.__name__: tool for tool in tools}
        ask = model_of(lambda got, messages: self.sent.append(messages) or policy(got, messages))

        def main(text):
            messages = [{"role": "system", "content": self.system}] if self.system else []
            messages.append({"role": "user", "content": self.template.format(text)})
            while (reply := ask(messages, named)).get("tool_calls"):
                messages.append(reply)
                for asked in reply["tool_calls"]:
                    function = asked["function"]
                    result = render(named[function["name"]](**json.loads(function["arguments"])))
                    messages.append(
                        {"role": "tool", "tool_call_id": asked["id"], "content": result}
                    )
            return reply["content"]

        self.agent = adapt(main, tools=tools)

    @property
    def last_heard(self):
        return self.sent[-1][-1]["content"]


def ran(agent, text="Go.", mocks=None, **options):
    with Simulator(agent, **options) as sim:
        sim.mocks.update(mocks or {})
        sim.run(text)
    return sim


def results(run):
    return [event.output for event in outputs(run)]


def rows(table, *columns):
    return [tuple(row) for row in table[list(columns)].astype(object).to_numpy()]
