"""The story of `samples`, as tracing tools, harnesses and coding agents log it."""

import io
import json
import zipfile

from tests.transcripts.samples import ANSWER, QUESTION, START, as_text, chat_call, story

WEATHER = {"name": "weather", "description": "By city.", "parameters": {"type": "object"}}


def asks(key, arguments):
    return {"role": "assistant", "content": None, "tool_calls": [chat_call(key, arguments)]}


def steps(rounds):
    """Each model call and tool call: whether it is a tool's, its input, output and failure."""
    given = [{"role": "user", "content": QUESTION}]
    for key, arguments, output, failed in story(rounds):
        yield False, given, asks(key, arguments), False
        yield True, arguments, output, failed
        given = []
    yield False, given, {"role": "assistant", "content": ANSWER}, False


def langfuse(rounds):
    observations = [
        {
            "id": f"o{n}",
            "traceId": "t",
            "type": "TOOL" if is_tool else "GENERATION",
            "name": "weather" if is_tool else "chat",
            "startTime": START + 2 * n,
            "endTime": START + 2 * n + 1,
            "input": json.dumps(given if is_tool else {"messages": given, "tools": [WEATHER]}),
            "output": output,
            "level": "ERROR" if failed else "DEFAULT",
            "model": "m",
            "usageDetails": {"input": 5, "input_cached_tokens": 2, "output": 1},
            "metadata": {"attributes": {"gen_ai.request.temperature": "0"}},
        }
        for n, (is_tool, given, output, failed) in enumerate(steps(rounds))
    ]
    return {"trace": {"id": "t", "name": "ask"}, "observations": observations[::-1]}


def langsmith(rounds):
    children = [
        {
            "id": f"r{n}",
            "run_type": "tool" if is_tool else "llm",
            "name": "weather" if is_tool else "ChatOpenAI",
            "start_time": START + 2 * n,
            "end_time": START + 2 * n + 1,
            "inputs": given if is_tool else {"messages": given},
            "outputs": {"output": output} if is_tool else {"choices": [{"message": output}]},
            "error": output if failed else None,
            "extra": {"invocation_params": {"model": "m", "tools": [{"function": WEATHER}]}},
        }
        for n, (is_tool, given, output, failed) in enumerate(steps(rounds))
    ]
    return {"id": "root", "run_type": "chain", "name": "ask", "child_runs": children}


def inspect_model(message, span="solver", **fields):
    output = {"model": "m", "choices": [{"message": message, "stop_reason": "stop"}]}
    return {"event": "model", "span_id": span, "tools": [WEATHER], "output": output, **fields}


def inspect(rounds):
    pool, events = [{"role": "user", "content": "attachment://q"}], []
    for key, arguments, output, failed in story(rounds):
        call = {"id": key, "function": "weather", "arguments": arguments}
        reply = {"role": "assistant", "content": "", "tool_calls": [call]}
        outcome = {"error": {"message": output}} if failed else {"result": as_text(output)}
        events += [
            inspect_model(reply, input=[], input_refs=[[0, len(pool)]]),
            {"event": "span_begin", "id": key, "parent_id": "solver", "type": "tool"},
            {"event": "tool", "span_id": key, **call, **outcome},
            {"event": "span_end", "id": key},
        ]
        pool += [reply, {"role": "tool", "tool_call_id": key, "content": as_text(output)}]
    last = {"role": "assistant", "content": [{"type": "text", "text": ANSWER}]}
    sample = {
        **{"id": 1, "epoch": 1, "target": "", "messages": [*pool, last], "message_pool": pool},
        "events": [*events, inspect_model(last, input_refs=[[0, len(pool)]])],
        "attachments": {"q": QUESTION},
        "scores": {"match": {"value": "C"}},
    }
    return {"version": 2, "eval": {"task": "ask", "model": "m"}, "samples": [sample]}


def archive(log, module=zipfile, method=zipfile.ZIP_DEFLATED, header="header.json"):
    with module.ZipFile(file := io.BytesIO(), "w", method) as members:
        members.writestr(header, json.dumps(log | {"samples": None}))
        for sample in log["samples"]:
            members.writestr(f"samples/{sample['id']}_epoch_1.json", json.dumps(sample))
    return file.getvalue()


def interaction(path, body, answer, status=200, **headers):
    text = answer if isinstance(answer, str | bytes) else json.dumps(answer)
    return {
        "request": {"uri": f"http://127.0.0.1{path}", "method": "POST", "body": json.dumps(body)},
        "response": {
            "status": {"code": status},
            "headers": {name.replace("_", "-"): [value] for name, value in headers.items()},
            "body": {"string": text},
        },
    }


def vcr(rounds):
    def exchange(n, given, item):
        body = {"model": "m", "input": given, "tools": [{"type": "function", **WEATHER}]}
        body |= {"previous_response_id": f"r{n - 1}"} if n else {}
        return interaction("/v1/responses", body, {"id": f"r{n}", "output": [item]})

    found, given = [], QUESTION
    for n, (key, arguments, output, _) in enumerate(story(rounds)):
        call = {"call_id": key, "name": "weather", "arguments": as_text(arguments)}
        found.append(exchange(n, given, {"type": "function_call", **call}))
        given = [{"type": "function_call_output", "call_id": key, "output": as_text(output)}]
    last = {"type": "message", "role": "assistant", "content": [{"text": ANSWER}]}
    return {"version": 1, "interactions": [*found, exchange(rounds, given, last)]}


def har_of(*interactions):
    def entry(n, request, response):
        sent = {"url": request["uri"], "headers": [], "postData": {"text": request["body"]}}
        got = {
            "status": response["status"]["code"],
            "content": {"text": response["body"]["string"]},
        }
        return {"startedDateTime": START + n, "request": sent, "response": got}

    return {"log": {"entries": [entry(n, **each) for n, each in enumerate(interactions)]}}


def har(rounds):
    return har_of(*vcr(rounds)["interactions"])


def codex(rounds):
    items = [{"type": "message", "role": "user", "content": QUESTION}]
    for key, arguments, output, _ in story(rounds):
        items += [
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Look."}]},
            {"type": "function_call", "call_id": key, "name": "weather", "arguments": arguments},
            {"type": "function_call_output", "call_id": key, "output": as_text(output)},
        ]
    items.append({"type": "message", "role": "assistant", "content": ANSWER})
    used = {"total_token_usage": {"input_tokens": 3}, "last_token_usage": {"input_tokens": 3}}
    return [
        {"type": "session_meta", "payload": {"id": "s", "instructions": None}},
        {"type": "turn_context", "payload": {"model": "m"}},
        *({"timestamp": START, "type": "response_item", "payload": item} for item in items),
        {"type": "event_msg", "payload": {"type": "token_count", "info": used}},
    ]


def gemini_cli(rounds):
    records = [
        {"sessionId": "s", "projectHash": "p"},
        {"id": "u", "type": "user", "content": QUESTION},
    ]
    for key, arguments, output, failed in story(rounds):
        result = [{"functionResponse": {"name": "weather", "response": {"output": output}}}]
        call = {"id": key, "name": "weather", "args": arguments, "result": result}
        reply = {"id": key, "type": "gemini", "content": "", "thoughts": [{"subject": "Look"}]}
        records += [
            reply,
            reply | {"toolCalls": [call | {"status": "error" if failed else "success"}]},
        ]
    last = {"id": "z", "type": "gemini", "content": [{"text": ANSWER}], "tokens": {"input": 3}}
    return [*records, last, {"$set": {"summary": "Weather"}}]


def mini_swe_agent(rounds):
    messages = [{"role": "user", "content": QUESTION}]
    for key, arguments, output, failed in story(rounds):
        result = {"role": "tool", "tool_call_id": key, "content": as_text(output)}
        messages += [
            asks(key, arguments) | {"extra": {"response": {"model": "m"}}},
            result | {"extra": {"returncode": int(failed)}},
        ]
    messages.append({"role": "assistant", "content": ANSWER})
    return {"info": {}, "messages": messages, "trajectory_format": "mini-swe-agent-1.1"}


def openhands(rounds):
    events = [{"source": "user", "action": "message", "args": {"content": QUESTION}}]
    for key, arguments, output, failed in story(rounds):
        response = {"model": "m", "choices": [{"message": asks(key, arguments)}]}
        about = {"tool_call_metadata": {"tool_call_id": key, "model_response": response}}
        seen = {"content": as_text(output), "extras": {"metadata": {"exit_code": int(failed)}}}
        events += [{"action": "run", "args": {}, **about}, {"observation": "run", **seen, **about}]
    events.append({"action": "message", "args": {"content": ANSWER}})
    return [{"id": n, "source": "agent", **event} for n, event in enumerate(events)]


def openhands_sdk(rounds):
    def message(role, text):
        said = {"role": role, "content": [{"type": "text", "text": text}]}
        return {"kind": "MessageEvent", "llm_message": said}

    events = [message("user", QUESTION)]
    for key, arguments, output, failed in story(rounds):
        about = {"tool_name": "weather", "tool_call_id": key}
        seen = {"content": [{"type": "text", "text": as_text(output)}], "exit_code": int(failed)}
        events += [
            {"kind": "ActionEvent", "action": arguments, "llm_response_id": key, **about},
            {"kind": "ObservationEvent", "observation": seen, **about},
        ]
    return [{"source": "agent", **event} for event in (*events, message("assistant", ANSWER))]


WRITERS = (
    langfuse,
    langsmith,
    inspect,
    vcr,
    har,
    codex,
    gemini_cli,
    mini_swe_agent,
    openhands,
    openhands_sdk,
)
