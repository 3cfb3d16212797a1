"""Tools are found with no list, wherever and however the script has defined them."""

import pytest

from agentsim import MockError
from tests.scripts.kit import outputs
from tests.transport.kit import chat

ASK = """
def ask(run):
    parameters = {"type": "object", "properties": {"user_id": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": "get_user", "parameters": parameters}}]
    body = {"model": "m", "messages": [{"role": "user", "content": "Go."}], "tools": tools}
    asked = post("/chat/completions", body)["choices"][0]["message"]["tool_calls"][0]
    print(run(json.loads(asked["function"]["arguments"])))
"""
HABITS = {
    "a decorator of its own": """
import functools
def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)
    return wrapper
@logged
def get_user(user_id): return "real"
ask(lambda given: get_user(**given))
""",
    "a method": """
class Shop:
    def get_user(self, user_id): return "real"
ask(lambda given, shop=Shop(): shop.get_user(**given))
""",
    "a dict with other names": """
def lookup(user_id): return "real"
TOOLS = {"get_user": lookup}
ask(lambda given: TOOLS["get_user"](**given))
""",
    "all arguments as one": """
def get_user(args): return "real"
ask(get_user)
""",
    "a class for each tool, and a database beside the arguments": """
class GetUser:
    @staticmethod
    def invoke(data, user_id): return "real"
    @staticmethod
    def get_info(): return {}
ask(lambda given: GetUser.invoke(data={"users": {}}, **given))
""",
    "an object with a name": """
class Tool:
    def __init__(self, name, function):
        self.name, self.description, self.function = name, "", function
def lookup(user_id): return "real"
tool = Tool("get_user", lookup)
ask(lambda given: tool.function(**given))
""",
    "a namesake that is no tool": """
class Database:
    def get_user(self, *, row): return "row"
def get_user(context, user_id): return "real"
ask(lambda given: (Database().get_user(row=1), get_user(object(), **given))[1])
""",
    "an async one": """
import asyncio
async def get_user(user_id): return "real"
ask(lambda given: asyncio.run(get_user(**given)))
""",
    "in a pool": """
from concurrent.futures import ThreadPoolExecutor
def get_user(user_id): return "real"
ask(lambda given: ThreadPoolExecutor().submit(get_user, **given).result())
""",
}
GET_USER = ("get_user", {"user_id": "u1"})


@pytest.mark.parametrize("habit", HABITS)
def test_a_declared_tool_is_held(project, habit):
    project.model(GET_USER)
    sim = project.simulator(ASK + HABITS[habit])
    sim.mocks["get_user"] = lambda **given: f"mocked {given}"
    sim.run()
    assert (sim.result, len(outputs(sim))) == ("mocked {'user_id': 'u1'}\n", 1)


def test_a_tool_that_is_defined_anew_for_each_question(project):
    project.model(GET_USER)
    source = """
        def answer(question):
            def get_user(user_id): return question
            return loop(question, get_user)
        print([answer(question) for question in "abc"])
    """
    sim = project.simulator(source)
    sim.mocks["get_user"] = "mocked"
    sim.run()
    assert sim.result == "['mocked', 'mocked', 'mocked']\n"


def test_listed_tools_are_held_from_their_definition(project):
    project.write("shop/db.py", "class Cart:\n    def add(self, item): return item\nCart().add(0)")
    source = """
        def charge(amount): return amount
        print(charge(5))
        from shop.db import Cart
        print(Cart().add("pen"))
    """
    script = project.script(source, tools={"pay": "charge", "put": "shop.db:Cart.add"})
    sim = project.simulator(script)
    sim.mocks.update({"pay": lambda amount: -amount, "put": lambda item: f"no {item}"})
    sim.run()
    assert (outputs(sim), sim.result) == ([-5, "no 0", "no pen"], "-5\nno pen\n")
    project.assert_forks_alike(sim, script)


def test_a_tool_with_no_function_is_marked_and_cannot_be_mocked(project):
    project.model(("bash", {"user_id": 1}))
    script = project.script("print(loop('Go.', bash=eval('lambda user_id: 1')))")
    sim = project.ran(script)
    assert [e.not_held for e in sim.events if e.kind == "function_call_output"] == [True]
    with pytest.raises(MockError, match=r"Script\(..., tools="):
        sim.mocks["bash"] = "mocked"
    project.assert_forks_alike(sim, script)


def test_inside_another_tool_only_a_mocked_one_takes_a_step(project):
    project.model(("outer", {}))
    source = """
        def inner(): return "real"
        def outer(): return f"<{inner()}>"
        print(loop("Go.", outer, inner))
    """
    script = project.script(source)
    assert outputs(project.ran(script)) == ["<real>"]
    sim = project.simulator(script)
    sim.mocks["inner"] = "mocked"
    sim.run()
    assert outputs(sim) == ["mocked", "<mocked>"]
    project.assert_forks_alike(sim, script)


def test_a_tool_that_asks_a_model_is_a_sub_agent(project):
    project.policy(
        lambda got, said: "Inner." if said[0]["content"] == "?" else got[0] if got else ("ask", {})
    )
    source = """
        notes = []
        def ask():
            notes.append(loop("?"))
            return "asked"
        print(loop("Go.", ask), notes)
    """
    sim = project.ran(script := project.script(source))
    assert sim.result == "asked ['Inner.']\n"
    project.assert_forks_alike(sim, script)
    inside = project.keep(sim.fork(at=3))
    assert (inside.pending[0].agent, inside.pending[0].depth) == ("ask", 1)
    inside.answer("Other.")
    inside.run()
    assert inside.result == "asked ['Other.']\n"


def test_parallel_calls_are_pending_together(project, patient_pauses):
    project.model([("one", {}), ("two", {})], "", "Done.")
    source = """
        import asyncio
        async def one(): return 1
        def two(): return 2
        async def main():
            tools = [{"type": "function", "function": {"name": n}} for n in ("one", "two")]
            messages = [{"role": "user", "content": ""}]
            post("/chat/completions", {"messages": messages, "tools": tools})
            print(await asyncio.gather(one(), asyncio.to_thread(two)))
        asyncio.run(main())
    """
    sim = project.simulator(script := project.script(source))
    sim.run(max_steps=1)
    assert [each.tool for each in sim.pending] == ["one", "two"]
    sim.step("two")
    sim.step("one")
    assert (outputs(sim), sim.result) == ([2, 1], "[1, 2]\n")
    project.assert_forks_alike(sim, script)


SERVER = """
    from mcp.server.mcpserver import MCPServer
    server = MCPServer("shop")
    @server.tool()
    def get_user(user_id: str) -> str:
        print(user_id, file=open("asked", "a"))
        return "real"
    server.run()
"""
CLIENT = """
import asyncio, mcp
async def main():
    server = mcp.StdioServerParameters(command=sys.executable, args=["server.py"])
    async with mcp.Client(server) as client:
        await client.list_tools()
        ask(lambda given: asked.append(given))
        print((await client.call_tool("get_user", asked[0])).content[0].text)
asked = []
asyncio.run(main())
"""


def test_an_mcp_servers_tool_is_held(project):
    pytest.importorskip("mcp")
    project.write("server.py", SERVER)
    project.model(GET_USER)
    sim = project.ran(script := project.script(ASK + CLIENT))
    assert (sim.result, sim.effects.kind.tolist()) == ("None\nreal\n", ["connection", "file"])
    resumed = project.resumed(sim, script)
    assert (resumed.result, (resumed.world / "asked").read_text()) == (sim.result, "u1\n")
    fork = project.keep(sim.fork(before="get_user"))
    fork.mocks["get_user"] = lambda user_id: f"mocked {user_id}"
    fork.run()
    assert (fork.result, (fork.world / "asked").exists()) == ("None\nmocked u1\n", False)


FRAMEWORKS = {
    "agents": """
import asyncio
from agents import Agent, RunContextWrapper, Runner, function_tool, set_default_openai_api
set_default_openai_api("chat_completions")
@function_tool(name_override="get_user")
async def lookup(context: RunContextWrapper[list], user_id: str) -> str:
    context.context.append(user_id)
    return "real"
agent, seen = Agent(name="support", tools=[lookup], model="m"), []
print(asyncio.run(Runner.run(agent, "Go.", context=seen)).final_output, seen)
""",
    "pydantic_ai": """
from pydantic_ai import Agent, RunContext
agent, seen = Agent("openai-chat:m", deps_type=list), []
@agent.tool
def get_user(context: RunContext[list], user_id: str) -> str:
    context.deps.append(user_id)
    return "real"
print(agent.run_sync("Go.", deps=seen).output, seen)
""",
    "smolagents": '''
from smolagents import CodeAgent, OpenAIModel, tool
seen = []
@tool
def get_user(user_id: str) -> str:
    """Find a user.

    Args:
        user_id: Which.
    """
    seen.append(user_id)
    return "real"
print(CodeAgent([get_user], OpenAIModel("m"), verbosity_level=-1).run("Go."), seen)
''',
}


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_frameworks_tool_is_held_and_its_memory_rebuilt(project, framework):
    pytest.importorskip(framework)
    project.model(GET_USER)
    usual, code = project.server.answer, chat("<code>final_answer(get_user(user_id='u1'))</code>")
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    more = {"object": "chat.completion", "created": 1, "usage": usage}
    project.server.answer = lambda seen: (usual(seen) if "tools" in seen.body else code) | more
    sim = project.ran(project.script(FRAMEWORKS[framework]))
    assert (outputs(sim), sim.result) == (["real"], "real ['u1']\n")
    fork = project.keep(sim.fork(before="get_user"))  # Its control has rebuilt the memory.
    fork.mocks["get_user"] = lambda **given: str(given)
    fork.run()
    assert fork.result == "{'user_id': 'u1'} []\n"
