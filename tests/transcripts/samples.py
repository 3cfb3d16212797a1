"""One story in every format: a question, `rounds` calls of `weather`, and an answer.

Each writer spells out its format's own structure. Every third call fails.
"""

import json

QUESTION, ANSWER, ERROR = "Wie ist das Wetter in Köln? ☂", "Done.", "Error: no such city"
START = 1_750_000_000


def story(rounds):
    """The id, arguments, output and failure of each call."""
    for n in range(rounds):
        failed = n % 3 == 2
        yield f"c{n}", {"city": f"city {n}"}, ERROR if failed else {"degrees": n}, failed


def as_text(value):
    return value if isinstance(value, str) else json.dumps(value)


def chat_call(call_id, arguments, name="weather"):
    function = {"name": name, "arguments": as_text(arguments)}
    return {"id": call_id, "type": "function", "function": function}


def chat(*entries):
    """OpenAI messages from a user's text, (tool, arguments, output) or a list of those."""
    messages = []
    for entry in entries:
        if isinstance(entry, str):
            messages.append({"role": "user", "content": entry})
            continue
        batch = entry if isinstance(entry, list) else [entry]
        calls = {f"c{len(messages)}.{n}": call for n, call in enumerate(batch)}
        requests = [chat_call(key, arguments, name) for key, (name, arguments, _) in calls.items()]
        messages.append({"role": "assistant", "content": None, "tool_calls": requests})
        messages += [
            {"role": "tool", "tool_call_id": key, "content": as_text(output)}
            for key, (_, _, output) in calls.items()
        ]
    return messages


def openai_chat(rounds):
    calls = [("weather", arguments, output) for _, arguments, output, _ in story(rounds)]
    return [*chat(QUESTION, *calls), {"role": "assistant", "content": ANSWER}]


def openai_responses(rounds):
    items = []
    for key, arguments, output, _ in story(rounds):
        call = {"call_id": key, "name": "weather", "arguments": as_text(arguments)}
        items += [
            {"type": "reasoning", "summary": []},
            {"type": "function_call", **call},
            {"type": "function_call_output", "call_id": key, "output": as_text(output)},
        ]
    text = [{"type": "output_text", "text": ANSWER}]
    items.append({"type": "message", "role": "assistant", "content": text})
    usage = {"input_tokens": 7, "output_tokens": 2}
    response = {"object": "response", "created_at": START, "output": items, "usage": usage}
    return {"request": {"input": QUESTION}, "response": response}


def anthropic_messages(rounds):
    messages = [{"role": "user", "content": QUESTION}]
    for key, arguments, output, failed in story(rounds):
        use = {"type": "tool_use", "id": key, "name": "weather", "input": arguments}
        text = [{"type": "text", "text": as_text(output)}]
        result = {"type": "tool_result", "tool_use_id": key, "content": text, "is_error": failed}
        messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    return {"model": "m", "messages": [*messages, {"role": "assistant", "content": ANSWER}]}


def claude_code(rounds, prefix="u", **fields):
    return [
        {
            "type": message["role"],
            "uuid": f"{prefix}{n}",
            "parentUuid": f"{prefix}{n - 1}" if n else None,
            "sessionId": "session",
            "timestamp": f"2025-06-15T10:{n // 60 % 60:02}:{n % 60:02}Z",
            "message": {**message, "id": f"{prefix}-message{n}"},
            **fields,
        }
        for n, message in enumerate(anthropic_messages(rounds)["messages"])
    ]


def adk_session(rounds):
    parts = [("user", {"text": QUESTION})]
    for key, arguments, output, _ in story(rounds):
        parts += [
            ("agent", {"functionCall": {"id": key, "name": "weather", "args": arguments}}),
            ("agent", {"functionResponse": {"id": key, "name": "weather", "response": output}}),
        ]
    events = [
        {"author": author, "timestamp": START + n, "content": {"parts": [part]}, "actions": {}}
        for n, (author, part) in enumerate([*parts, ("agent", {"text": ANSWER})])
    ]
    return {"id": "s", "appName": "app", "events": events}


def langchain(rounds):
    messages = [("human", {"content": QUESTION})]
    for key, arguments, output, failed in story(rounds):
        status = "error" if failed else "success"
        calls = [{"id": key, "name": "weather", "args": arguments}]
        messages += [
            ("ai", {"content": "", "tool_calls": calls, "usage_metadata": {"input_tokens": 3}}),
            ("tool", {"content": as_text(output), "tool_call_id": key, "status": status}),
        ]
    return [{"type": kind, "data": data} for kind, data in [*messages, ("ai", {"content": ANSWER})]]


def livekit(rounds):
    items = [{"type": "message", "role": "user", "content": [QUESTION], "created_at": START}]
    for key, arguments, output, failed in story(rounds):
        call = {"call_id": key, "name": "weather"}
        items += [
            {"type": "function_call", **call, "arguments": as_text(arguments)},
            {"type": "function_call_output", **call, "output": as_text(output), "is_error": failed},
        ]
    return {"items": [*items, {"type": "message", "role": "assistant", "content": [ANSWER]}]}


def pydantic_ai(rounds):
    parts = [("request", {"part_kind": "user-prompt", "content": QUESTION})]
    for key, arguments, output, failed in story(rounds):
        call = {"tool_name": "weather", "tool_call_id": key}
        kind = "retry-prompt" if failed else "tool-return"
        parts += [
            ("response", {"part_kind": "tool-call", **call, "args": arguments}),
            ("request", {"part_kind": kind, **call, "content": output}),
        ]
    parts.append(("response", {"part_kind": "text", "content": ANSWER}))
    return [{"kind": kind, "parts": [part]} for kind, part in parts]


def atif(rounds, name="agent"):
    steps = [
        {
            "source": "agent",
            "message": "",
            "tool_calls": [{"tool_call_id": key, "function_name": "weather", "arguments": given}],
            "observation": {"results": [{"source_call_id": key, "content": as_text(output)}]},
            "metrics": {"prompt_tokens": 5, "completion_tokens": 1},
        }
        for key, given, output, _ in story(rounds)
    ]
    ends = {"source": "user", "message": QUESTION}, {"source": "agent", "message": ANSWER}
    steps = [{"step_id": n, **step} for n, step in enumerate([ends[0], *steps, ends[1]], 1)]
    return {"schema_version": "ATIF-v1.7", "agent": {"name": name}, "steps": steps}


def swe_agent(rounds):
    history = [{**message, "agent": "agent"} for message in openai_chat(rounds)]
    for message in history:
        if message["role"] == "tool":
            message["tool_call_ids"] = [message.pop("tool_call_id")]
    return {"history": history, "trajectory": [], "info": {"exit_status": "submitted"}}


def tau_bench(rounds):
    return [{"task_id": 0, "reward": 1.0, "info": {}, "traj": openai_chat(rounds)}]


def tau2_bench(rounds):
    messages = [{"role": "user", "content": QUESTION, "timestamp": "2025-06-15T10:00:00"}]
    for key, arguments, output, failed in story(rounds):
        calls = [{"id": key, "name": "weather", "arguments": arguments}]
        messages += [
            {"role": "assistant", "content": None, "tool_calls": calls},
            {"role": "tool", "id": key, "content": as_text(output), "error": failed},
        ]
    messages.append({"role": "assistant", "content": ANSWER})
    return {"simulations": [{"task_id": "1", "reward_info": {"reward": 0.5}, "messages": messages}]}


def span(key, parent, start, end, attributes, *, failed=False, trace="t"):
    """A span as the OpenTelemetry SDK writes it; `attributes` get the gen_ai prefix."""
    return {
        "name": key,
        "context": {"trace_id": trace, "span_id": key},
        "parent_id": parent,
        "start_time": int((START + start) * 1e9),
        "end_time": int((START + end) * 1e9),
        "status": {"status_code": "ERROR" if failed else "UNSET"},
        "attributes": {f"gen_ai.{name}": as_text(value) for name, value in attributes.items()},
    }


def otel_genai(rounds):
    def model(n, part):
        asked = [{"role": "user", "parts": [{"type": "text", "content": QUESTION}]}]
        said = [{"role": "assistant", "parts": [part]}]
        content = {"input.messages": asked, "output.messages": said, "usage.input_tokens": 9}
        return span(f"m{n}", "root", 4 * n, 4 * n + 1, {"operation.name": "chat", **content})

    spans = [span("root", None, 0, 4 * rounds + 2, {"operation.name": "invoke_agent"})]
    for n, (key, arguments, output, failed) in enumerate(story(rounds)):
        tool = {"tool.name": "weather", "tool.call.id": key, "tool.call.result": output}
        spans += [
            model(n, {"type": "tool_call", "id": key, "name": "weather", "arguments": arguments}),
            span(f"t{n}", "root", 4 * n + 1, 4 * n + 3, tool, failed=failed),
        ]
    return [*spans, model(rounds, {"type": "text", "content": ANSWER})][::-1]


def otlp(rounds):
    spans = [
        {
            "traceId": "t",
            "spanId": each["name"],
            "parentSpanId": each["parent_id"],
            "startTimeUnixNano": str(each["start_time"]),
            "endTimeUnixNano": str(each["end_time"]),
            "status": {"code": 2 if each["status"]["status_code"] == "ERROR" else 0},
            "attributes": [
                {"key": key, "value": {"stringValue": value}}
                for key, value in each["attributes"].items()
            ],
        }
        for each in otel_genai(rounds)
    ]
    return [{"resourceSpans": [{"scopeSpans": [{"spans": [each]}]}]} for each in spans]


def jaeger(rounds):
    spans = [
        {
            "traceID": "t",
            "spanID": each["name"],
            "references": [{"refType": "CHILD_OF", "spanID": each["parent_id"]}],
            "startTime": each["start_time"] // 1000,
            "duration": (each["end_time"] - each["start_time"]) // 1000,
            "tags": [{"key": key, "value": value} for key, value in each["attributes"].items()]
            + [{"key": "error", "value": each["status"]["status_code"] == "ERROR"}],
        }
        for each in otel_genai(rounds)
    ]
    return {"data": [{"traceID": "t", "spans": spans}]}


WRITERS = (
    *(openai_chat, openai_responses, anthropic_messages, claude_code, adk_session, langchain),
    *(livekit, pydantic_ai, atif, swe_agent, tau_bench, tau2_bench, otel_genai, otlp, jaeger),
)


def as_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
