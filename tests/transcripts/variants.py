"""Other spellings of one story: "hi", a call of `find` that works and one that fails, "bye"."""

import json

from tests.transcripts.samples import START, chat, chat_call

ASKED = {"a": {"q": 1}, "b": {"q": 2}}
GOT = {"a": {"n": 1}, "b": "Error: none"}
TEXT = {"a": json.dumps(GOT["a"]), "b": GOT["b"]}
EXCHANGES = [("find", ASKED["a"], GOT["a"], False), ("find", ASKED["b"], GOT["b"], True)]
VARIANTS = {}


def variant(format_name):
    def register(write):
        VARIANTS[write.__name__] = format_name, write
        return write

    return register


def each(make):
    return [make(key) for key in ASKED]


def says(role, content, **fields):
    return {"role": role, "content": content, **fields}


def messages():
    return [*chat("hi", each(lambda k: ("find", ASKED[k], GOT[k]))), says("assistant", "bye")]


@variant("openai_chat")
def messages_as_text():
    return {"id": 7, "messages": json.dumps(messages())}


@variant("openai_chat")
def under_a_field_of_its_own():
    return {"data": {"size": 1}, "episode": {"log": messages()}}


@variant("openai_chat")
def a_system_field_beside_choices():
    return {"system": "", "messages": messages()[:-1], "choices": [{"message": messages()[-1]}]}


@variant("openai_chat")
def camel_case_calls_with_parameters():
    requests = each(lambda k: {"id": k, "name": "find", "parameters": ASKED[k]})
    answers = each(lambda k: says("tool", TEXT[k], toolCallId=k))[::-1]
    asking = says("assistant", None, toolCalls=requests)
    return [says("user", "hi"), asking, *answers, says("assistant", "bye")]


def bedrock_messages():
    uses = each(lambda k: {"toolUse": {"toolUseId": k, "name": "find", "input": ASKED[k]}})
    results = [
        {"toolResult": {"toolUseId": "a", "content": [{"json": GOT["a"]}]}},
        {"toolResult": {"toolUseId": "b", "content": [{"text": GOT["b"]}], "status": "error"}},
    ]
    contents = [{"text": "hi"}], uses, results, [{"text": "bye"}]
    return list(map(says, ["user", "assistant"] * 2, contents))


variant("anthropic_messages")(bedrock_messages)


@variant("openai_responses")
def javascript_agents():
    call = {"name": "find", "status": "completed"}
    result = {"type": "function_call_result", **call}
    return [
        says("user", "hi"),
        *each(lambda k: {"type": "function_call", **call, "callId": k, "arguments": ASKED[k]}),
        *each(lambda k: {**result, "callId": k, "output": {"type": "text", "text": TEXT[k]}}),
        says("assistant", [{"type": "output_text", "text": "bye"}]),
    ]


@variant("openai_responses")
def chained_responses():
    def exchange(key, previous, given, output):
        request = {"input": given, "previous_response_id": previous}
        return {"request": request, "response": {"object": "response", "id": key, "output": output}}

    call, output = {"type": "function_call", "name": "find"}, {"type": "function_call_output"}
    asking = each(lambda k: {**call, "call_id": k, "arguments": ASKED[k]})
    answers = each(lambda k: {**output, "call_id": k, "output": TEXT[k]})
    return [
        exchange("1", None, "hi", asking),
        exchange("2", "1", answers, [says("assistant", "bye")]),
    ]


@variant("livekit")
def javascript_livekit():
    call, output = {"type": "function_call", "name": "find"}, {"type": "function_call_output"}
    items = [
        {"type": "agent_handoff", "newAgentId": "agent"},
        says("user", ["hi", {"type": "cache_breakpoint"}], type="message"),
        *each(lambda k: {**call, "id": f"1{k}", "callId": k, "args": json.dumps(ASKED[k])}),
        *each(
            lambda k: {**output, "id": k * 2, "callId": k, "output": TEXT[k], "isError": k > "a"}
        ),
        says("assistant", ["bye"], type="message"),
    ]
    return {"items": items}


def langchain(blocks, **fields):
    return [
        {"type": "human", "content": "hi"},
        {"type": "ai", "content": blocks, **fields},
        *each(lambda k: {"type": "tool", "content": TEXT[k], "tool_call_id": k}),
        {"type": "ai", "content": "bye"},
    ]


@variant("langchain")
def calls_only_in_content():
    use = {"type": "tool_use", "id": "a", "name": "find", "input": ASKED["a"]}
    return langchain([use, {"type": "tool_call", "id": "b", "name": "find", "args": ASKED["b"]}])


@variant("langchain")
def calls_in_content_and_listed():
    blocks = each(lambda k: {"type": "function_call", "call_id": k, "name": "find"})
    return langchain(blocks, tool_calls=each(lambda k: {"id": k, "name": "find", "args": ASKED[k]}))


@variant("langchain")
def langchain_server_tools():
    result = {"type": "server_tool_result"}
    blocks = [
        *each(lambda k: {"type": "server_tool_call", "id": k, "name": "find", "args": ASKED[k]}),
        {**result, "tool_call_id": "a", "output": GOT["a"], "status": "success"},
        {**result, "tool_call_id": "b", "output": GOT["b"], "status": "error"},
    ]
    return [message for message in langchain(blocks) if message["type"] != "tool"]


@variant("langchain")
def langgraph_updates():
    updates = [{"step": {"messages": [message]}} for message in calls_only_in_content()]
    return [*updates, {"after": None}]


def content(role, *parts):
    return {"role": role, "parts": list(parts)}


def invocation(**between):
    ends = {"userContent": content("user", {"text": "hi"})}
    return {**ends, "finalResponse": content("model", {"text": "bye"}), "intermediateData": between}


@variant("adk_eval")
def eval_set():
    uses = each(lambda k: {"name": "find", "args": ASKED[k]})
    turn = invocation(
        toolUses=uses, toolResponses=each(lambda k: {"name": "find", "response": GOT[k]})
    )
    return {"evalSetId": "s", "evalCases": [{"evalId": "c", "conversation": [turn]}]}


@variant("adk_eval")
def eval_result_encoded_twice():
    uses = each(lambda k: {"function_call": {"id": k, "name": "find", "args": ASKED[k]}})
    answers = each(lambda k: {"function_response": {"id": k, "name": "find", "response": GOT[k]}})
    events = [{"author": "agent", "content": content("model", *parts)} for parts in (uses, answers)]
    scored = {"actual_invocation": invocation(invocation_events=events)}
    scored["expected_invocation"] = invocation()
    return json.dumps({"eval_case_results": [{"eval_metric_result_per_invocation": [scored]}]})


@variant("adk_eval")
def early_eval_set():
    uses = each(lambda k: {"tool_name": "find", "tool_input": ASKED[k], "mock_tool_output": GOT[k]})
    return [{"name": "c", "data": [{"query": "hi", "expected_tool_use": uses, "reference": "bye"}]}]


@variant("tau_bench")
def actions_written_as_text():
    traj = [says("user", "hi")]
    for key, arguments in ASKED.items():
        action = json.dumps({"name": "find", "arguments": arguments})
        traj += [says("assistant", f"Action:\n{action}"), says("user", f"API output: {TEXT[key]}")]
    return [{"task_id": 0, "traj": [*traj, says("assistant", "bye")]}]


@variant("tau2_bench")
def voice():
    ticks = [
        {"user_chunk": {"content": "h"}, "agent_chunk": {"content": None}},
        {"user_chunk": {"content": "i"}},
        {"agent_tool_calls": each(lambda k: {"id": k, "name": "find", "arguments": ASKED[k]})},
        {"agent_tool_results": each(lambda k: says("tool", TEXT[k], id=k, error=k == "b"))},
        *({"agent_chunk": {"content": scrap}} for scrap in ("b", "", "ye")),
    ]
    return {"id": "s", "task_id": "1", "termination_reason": "user_stop", "ticks": ticks}


def spans(first, tool, last):
    """Spans as the JavaScript SDK prints them. Each is given as its attributes and events."""
    return [
        {
            **{"traceId": "t", "id": f"s{n}", "name": "span", "attributes": attributes},
            **{"timestamp": (START + n) * 10**6, "duration": 5 * 10**5},
            "events": [{"name": name, "attributes": fields} for name, fields in events],
        }
        for n, (attributes, *events) in enumerate([first, *each(tool), last])
    ]


CHAT = {"gen_ai.operation.name": "chat"}


@variant("otel_genai")
def strands():
    def tool(key):
        attributes = {"gen_ai.tool.name": "find", "gen_ai.tool.call.id": key}
        given = "gen_ai.tool.message", {"content": json.dumps(ASKED[key])}
        return attributes, given, ("gen_ai.choice", {"message": json.dumps([{"text": TEXT[key]}])})

    hi, uses, results, bye = (json.dumps(message["content"]) for message in bedrock_messages())
    history = [
        (f"gen_ai.{role}.message", {"content": text})
        for role, text in [("user", hi), ("assistant", uses), ("tool", results)]
    ]
    first = CHAT, history[0], ("gen_ai.choice", {"message": uses})
    return spans(first, tool, (CHAT, *history, ("gen_ai.choice", {"message": bye})))


@variant("otel_genai")
def outputs_only_in_the_next_prompt():
    first, *tools, last = strands()
    return [first, *({**tool, "events": []} for tool in tools), last]


@variant("otel_genai")
def operations_only_in_span_names():
    def tool(key):
        return ({"gen_ai.tool.args": json.dumps(ASKED[key]), "gen_ai.output": TEXT[key]},)

    found = spans(({"gen_ai.prompt.0.content": "hi"},), tool, ({"gen_ai.output": "bye"},))
    names = "call_llm", "execute_tool find", "execute_tool find", "call_llm"
    return [{**span, "name": name} for span, name in zip(found, names, strict=True)]


@variant("otel_genai")
def details_in_an_event():
    def details(**sides):
        fields = {
            f"gen_ai.{side}.messages": json.dumps([content(role, part)])
            for side, (role, part) in sides.items()
        }
        return "gen_ai.client.inference.operation.details", fields

    def tool(key):
        given = "tool", {"type": "tool_call", "name": "find", "arguments": ASKED[key]}
        got = "tool", {"type": "tool_call_response", "response": [{"text": TEXT[key]}]}
        return {"gen_ai.tool.name": "find"}, details(input=given), details(output=got)

    first = details(input=("user", {"type": "text", "content": "hi"}))
    last = details(output=("assistant", {"type": "text", "content": "bye"}))
    return spans((CHAT, first), tool, (CHAT, last))


@variant("otel_genai")
def vercel():
    def tool(key):
        fields = {"name": "find", "id": key, "args": json.dumps(ASKED[key])}
        fields["result"] = json.dumps(GOT[key])
        return ({f"ai.toolCall.{name}": value for name, value in fields.items()},)

    def model(prompt, **said):
        fields = {f"ai.response.{name}": value for name, value in said.items()}
        return ({"gen_ai.request.model": "m", "ai.prompt.messages": json.dumps(prompt), **fields},)

    uses = each(
        lambda k: {"type": "tool-call", "toolCallId": k, "toolName": "find", "input": ASKED[k]}
    )
    results = each(lambda k: {"type": "tool-result", "toolCallId": k, "result": GOT[k]})
    history = [says("user", "hi"), says("assistant", uses), says("tool", results)]
    return spans(model(history[:1], toolCalls=json.dumps(uses)), tool, model(history, text="bye"))


@variant("otel_genai")
def openinference():
    def tool(key):
        values = {"input": {"value": json.dumps(ASKED[key])}, "output": {"value": TEXT[key]}}
        return ({"openinference": {"span": {"kind": "TOOL"}}, "tool": {"name": "find"}, **values},)

    model, said = {"openinference.span.kind": "LLM"}, "llm.output_messages.0.message"
    first = model | {"llm.input_messages.0.message.content": "hi"}
    for n, arguments in enumerate(ASKED.values()):
        first[f"{said}.tool_calls.{n}.tool_call.function.name"] = "find"
        first[f"{said}.tool_calls.{n}.tool_call.function.arguments"] = json.dumps(arguments)
    return spans((first,), tool, (model | {f"{said}.contents.0.message_content.text": "bye"},))


@variant("otel_genai")
def openllmetry():
    def tool(key):
        given = json.dumps({"args": [], "kwargs": ASKED[key]})
        fields = {"span.kind": "tool", "entity.name": "find", "entity.input": given}
        fields["entity.output"] = json.dumps(GOT[key])
        return ({f"traceloop.{name}": value for name, value in fields.items()},)

    first, last = {"gen_ai.prompt.0.content": "hi"}, {"gen_ai.completion.0.content": "bye"}
    return spans((CHAT | first,), tool, (CHAT | last,))


@variant("otel_genai")
def early_any_agent():
    def tool(key):
        fields = {"gen_ai.tool.name": "find", "gen_ai.tool.args": json.dumps(ASKED[key])}
        return ({**fields, "genai.output": TEXT[key]},)

    last = {"genai.output": "bye", "genai.output.type": "text"}
    return spans((CHAT | {"gen_ai.prompt.0.content": "hi"},), tool, (CHAT | last,))


@variant("otel_genai")
def messages_in_log_records():
    def record(span_id, name, body):
        ids = {"traceId": "t", "spanId": span_id}
        return {**ids, "eventName": f"gen_ai.{name}", "body": {"stringValue": json.dumps(body)}}

    asking = {"tool_calls": each(lambda k: chat_call(k, ASKED[k], "find"))}
    records = [
        *(record(key, "user.message", {"content": "hi"}) for key in ("s0", "s3")),
        record("s0", "choice", {"message": asking}),
        record("s3", "assistant.message", asking),
        *each(lambda k: record("s3", "tool.message", {"id": k, "content": TEXT[k]})),
        record("s3", "choice", {"message": {"content": "bye"}}),
    ]
    models = spans((CHAT,), lambda _: ({},), (CHAT,))
    return [
        {"resourceSpans": [{"scopeSpans": [{"spans": models}]}]},
        {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]},
    ]
