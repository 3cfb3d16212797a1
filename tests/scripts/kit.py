"""Scripts with the habits of published ones, a model for them, and ways to look at a run."""

import contextlib
import os
import textwrap
import time

import psutil

from agentsim import Script, Simulator, load
from tests.kit import WAIT
from tests.transport.kit import chat

LOOP = """
import json, os, urllib.request

URL = os.environ["OPENAI_BASE_URL"]


def post(path, data):
    request = urllib.request.Request(URL + path, json.dumps(data).encode())
    with urllib.request.urlopen(request) as response:
        return json.load(response)


def declared(name, function):
    code = function.__code__
    names = [each for each in code.co_varnames[: code.co_argcount] if each != "self"]
    parameters = {"type": "object", "properties": dict.fromkeys(names, {})}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def loop(text, *functions, messages=None, **named):
    tools = {function.__name__: function for function in functions} | named
    messages = [] if messages is None else messages
    messages.append({"role": "user", "content": text})
    while True:
        body = {"model": "m", "messages": messages}
        body["tools"] = [declared(name, function) for name, function in tools.items()]
        messages.append(reply := post("/chat/completions", body)["choices"][0]["message"])
        if not reply.get("tool_calls"):
            return reply["content"]
        for asked in reply["tool_calls"]:
            call = asked["function"]
            result = tools[call["name"]](**json.loads(call["arguments"]))
            messages.append({"role": "tool", "tool_call_id": asked["id"], "content": str(result)})
"""
PREAMBLE = "import json, os, subprocess, sys\nfrom loop import URL, loop, post\n"
SHELL = """
def shell(command):
    return subprocess.run(command, shell=True, capture_output=True, text=True).stdout

print(loop("Go.", shell))
"""


class Project:
    def __init__(self, top, server):
        self.top, self.folder, self.server = top, top / "project", server
        self.ledger = top / "ledger"
        """A file outside the folder."""
        self._open = contextlib.ExitStack()
        self.close = self._open.close
        self.write("loop.py", LOOP)
        self.model("Done.")

    def write(self, name, text):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def script(self, source, **options):
        preamble = f"{PREAMBLE}LEDGER = {str(self.ledger)!r}\n"
        options.setdefault("python", os.environ.get("AGENTSIM_SCRIPT_PYTHON"))
        return Script(self.write("agent.py", preamble + textwrap.dedent(source)), **options)

    def model(self, *replies):
        """Each is text, or a tool with its arguments. After them, it repeats the tools' results."""
        self.policy(lambda got, _: replies[len(got)] if replies[len(got) :] else " | ".join(got))

    def policy(self, decide):
        """`decide(results, messages)` is given the results since the user last spoke."""

        def answer(seen):
            if not seen.path.endswith("/chat/completions"):
                return {"count": len(self.sent(seen.path))}
            messages = seen.body["messages"]
            last = max(i for i, each in enumerate(messages) if each["role"] == "user")
            said = decide([m["content"] for m in messages[last:] if m["role"] == "tool"], messages)
            calls = said if isinstance(said, list) else [said]
            return chat(said) if isinstance(said, str) else chat(None, *calls)

        self.server.answer = answer

    def sent(self, path="/chat/completions"):
        return [seen for seen in self.server.seen if seen.path == path]

    def paid(self):
        return len(self.ledger.read_text().splitlines()) if self.ledger.exists() else 0

    def keep(self, sim):
        return self._open.enter_context(sim)

    def simulator(self, source, **options):
        return self.keep(
            Simulator(self.script(source) if isinstance(source, str) else source, **options)
        )

    def ran(self, source, message=None, **options):
        sim = self.simulator(source, **options)
        sim.run(message)
        assert sim.status == "idle", sim.events[-1].traceback
        return sim

    def resumed(self, sim, script, **options):
        sim.save(self.top / "run.jsonl")
        return self.keep(Simulator.resume(load(self.top / "run.jsonl"), script, **options))

    def forks(self, sim, script):
        """Yield a fork at the end, and one from a file. Neither may send a request."""
        before = len(self.server.seen)
        for fork in (self.keep(sim.fork()), self.resumed(sim, script)):
            assert (fork.result, fork.printed) == (sim.result, sim.printed)
            assert calls(fork) == calls(sim)
            assert fork.stale_replies == []
            assert fork.effects.equals(sim.effects)
            assert len(self.server.seen) == before
            yield fork

    def assert_forks_alike(self, sim, script):
        for fork in self.forks(sim, script):
            assert files(fork.world) == files(sim.world)


def calls(run):
    return [(e.step, e.kind, e.tool, e.arguments, e.output, e.text) for e in run.events]


def outputs(run):
    return [event.output for event in run.events if event.kind == "function_call_output"]


def files(folder):
    paths = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return {
        path.relative_to(folder).as_posix(): (
            os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes(),
            path.lstat().st_mode,
        )
        for path in paths
    }


def leftovers(top):
    """Return the runs' folders, and the processes that work anywhere under `top` for a run."""
    found = [path.name for path in (top / "temporary").glob("agentsim-*")]
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.cwd().startswith(str(top / "temporary")):
                found.append(process.cmdline())
    return found


def eventually(condition):
    """For what another process does, of which no event tells."""
    deadline = time.monotonic() + WAIT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
