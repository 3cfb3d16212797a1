"""What the frameworks themselves write, and their objects in memory."""

import asyncio
import json

import pytest

from agentsim import load
from tests.transcripts import checks
from tests.transcripts.checks import calls, outputs, said

pytestmark = pytest.mark.filterwarnings("error::agentsim.TranscriptWarning")


def weather(city: str) -> dict:
    """The weather in a city."""
    return {"degrees": 21}


def assert_is_the_weather_run(source, format_name):
    run = load(source.encode() if isinstance(source, str) else source)
    assert run.metadata["format"] == format_name
    assert [text for agent, text in said(run) if agent != "system"] == ["Weather?", "Mild."]
    assert [(call.tool, call.arguments) for call in calls(run)] == [("weather", {"city": "Oslo"})]
    assert [(output.output, output.is_error) for output in outputs(run)] == [
        ({"degrees": 21}, False)
    ]
    checks.assert_keeps_the_rules(run)
    return run


@pytest.fixture
def tracing(monkeypatch):
    monkeypatch.delenv("OTEL_SDK_DISABLED", raising=False)  # These spans go only to memory.
    sdk = pytest.importorskip("opentelemetry.sdk.trace")
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = sdk.TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    yield provider, exporter
    provider.shutdown()


def test_pydantic_ai_and_its_spans(tracing):
    framework = pytest.importorskip("pydantic_ai")
    encoder = pytest.importorskip("opentelemetry.exporter.otlp.proto.common.trace_encoder")
    from google.protobuf.json_format import MessageToJson
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    def model(messages, info):
        part = TextPart("Mild.") if messages[1:] else ToolCallPart("weather", {"city": "Oslo"})
        return ModelResponse([part])

    agent = framework.Agent(FunctionModel(model), tools=[weather], instructions="Be brief.")
    agent.instrument = framework.InstrumentationSettings(tracer_provider=tracing[0])
    result = asyncio.run(agent.run("Weather?"))
    for source in result, result.all_messages(), result.all_messages_json():
        run = assert_is_the_weather_run(source, "pydantic_ai")
        assert said(run)[0] == ("system", "Be brief.")
        assert run.timeline.input_tokens.sum() > 0
    spans = tracing[1].get_finished_spans()
    console = "\n".join(span.to_json() for span in spans)
    for source in spans, console, MessageToJson(encoder.encode_spans(spans)):
        run = assert_is_the_weather_run(source, "otel_genai")
        assert [text for agent, text in said(run) if agent == "system"] == ["Be brief."]
        assert run.timeline.input_tokens.sum() > 0
        assert outputs(run)[0].duration > 0


def test_langchain():
    agents = pytest.importorskip("langchain.agents")
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.load import dumps
    from langchain_core.messages import AIMessage, messages_to_dict
    from langgraph.checkpoint.memory import InMemorySaver

    class Model(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    asking = AIMessage("", tool_calls=[{"id": "c", "name": "weather", "args": {"city": "Oslo"}}])
    model = Model(messages=iter([asking, AIMessage("Mild.")]))
    graph = agents.create_agent(model, [weather], checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "1"}}
    state = graph.invoke({"messages": [("user", "Weather?")]}, thread)
    as_dicts = json.dumps(messages_to_dict(state["messages"]))
    for source in state, state["messages"], dumps(state), as_dicts, graph.get_state(thread):
        assert_is_the_weather_run(source, "langchain")


def test_adk():
    runners = pytest.importorskip("google.adk.runners")
    from google.adk.agents import LlmAgent
    from google.adk.models import BaseLlm, LlmResponse
    from google.genai import types

    class Model(BaseLlm):
        async def generate_content_async(self, llm_request, stream=False):
            asking = types.Part.from_function_call(name="weather", args={"city": "Oslo"})
            part = types.Part(text="Mild.") if llm_request.contents[1:] else asking
            usage = types.GenerateContentResponseUsageMetadata(prompt_token_count=8)
            yield LlmResponse(content=types.ModelContent([part]), usage_metadata=usage)

    async def converse():
        agent = LlmAgent(name="desk", model=Model(model="fake"), tools=[weather])
        runner = runners.InMemoryRunner(agent, app_name="app")
        ids = {"user_id": "u", "session_id": "s"}
        await runner.session_service.create_session(app_name="app", **ids)
        async for _ in runner.run_async(new_message=types.UserContent("Weather?"), **ids):
            pass
        return await runner.session_service.get_session(app_name="app", **ids)

    session = asyncio.run(converse())
    camel = session.model_dump_json(by_alias=True, exclude_none=True)
    for source in session, session.events, session.model_dump_json(), camel:
        run = assert_is_the_weather_run(source, "adk_session")
        assert (calls(run)[0].agent, calls(run)[0].input_tokens) == ("desk", 8)


def test_livekit():
    llm = pytest.importorskip("livekit.agents.llm")
    context, call = llm.ChatContext.empty(), {"call_id": "c", "name": "weather"}
    context.items.append(llm.AgentHandoff(new_agent_id="desk"))
    context.add_message(role="user", content="Weather?")
    context.items.append(llm.FunctionCall(arguments='{"city": "Oslo"}', **call))
    context.items.append(llm.FunctionCallOutput(output='{"degrees": 21}', is_error=False, **call))
    context.items.append(llm.AgentHandoff(old_agent_id="desk", new_agent_id="expert"))
    context.add_message(role="assistant", content="Mild.")
    report = json.dumps({"room": "r", "events": [], "chat_history": context.to_dict()})
    for source in context, context.items, json.dumps(context.to_dict()), report:
        run = assert_is_the_weather_run(source, "livekit")
        assert [(event.agent, event.to_agent) for event in run.events[-3:]] == [
            ("desk", None),
            ("desk", "expert"),
            ("expert", None),
        ]


def test_openai_agents():
    agents = pytest.importorskip("agents")
    from openai.types import responses

    class Model(agents.Model):
        async def get_response(self, system_instructions, input, *rest, **options):  # noqa: A002
            text = responses.ResponseOutputText(type="output_text", text="Mild.", annotations=[])
            answer = responses.ResponseOutputMessage(
                id="m", type="message", role="assistant", status="completed", content=[text]
            )
            asking = responses.ResponseFunctionToolCall(
                type="function_call", call_id="c", name="weather", arguments='{"city": "Oslo"}'
            )
            return agents.ModelResponse([answer if input[1:] else asking], agents.Usage(), None)

        def stream_response(self, *arguments, **options):
            raise NotImplementedError

    @agents.function_tool(name_override="weather")
    def as_json(city: str) -> str:
        return json.dumps(weather(city))

    agent = agents.Agent("desk", model=Model(), tools=[as_json])
    config = agents.RunConfig(tracing_disabled=True)
    result = asyncio.run(agents.Runner.run(agent, "Weather?", run_config=config))
    for source in result, json.dumps(result.to_input_list()):
        assert_is_the_weather_run(source, "openai_responses")


def test_openai_sdk_objects_among_plain_messages():
    chat = pytest.importorskip("openai.types.chat")
    function = {"name": "weather", "arguments": '{"city": "Oslo"}'}
    asking = {
        "role": "assistant",
        "tool_calls": [{"id": "c", "type": "function", "function": function}],
    }
    messages = [
        {"role": "user", "content": "Weather?"},
        chat.ChatCompletionMessage.model_validate(asking),
        {"role": "tool", "tool_call_id": "c", "content": '{"degrees": 21}'},
        chat.ChatCompletionMessage(role="assistant", content="Mild."),
    ]
    assert_is_the_weather_run(messages, "openai_chat")
