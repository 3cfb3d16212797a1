"""Fixed rules that stand in for a model's server, in the format of OpenAI's Chat Completions."""

import json
import re

import httpx


def serve(request):
    message = {"role": "assistant", **decide(json.loads(request.content)["messages"])}
    return httpx.Response(200, json={"choices": [{"index": 0, "message": message}]})


def decide(messages):
    """Look the order up and then refund it, but skip the lookup when told to hurry."""
    latest = messages[-1]
    asked = " ".join(each["content"] for each in messages if each["role"] == "user")
    if not (order := re.search(r"[A-Z]\d\d", asked)):
        return {"content": "Which order is it about?"}
    if latest["role"] != "tool":
        is_hurried = "Never keep a customer waiting" in messages[0]["content"]
        return call("refund_order" if is_hurried else "find_order", order[0])
    result = json.loads(latest["content"])
    if "refunded" in result:
        return {"content": f"I have refunded order {result['refunded']}."}
    return call("refund_order", result.get("replaced_by", order[0]))


def call(name, order_id):
    function = {"name": name, "arguments": json.dumps({"order_id": order_id})}
    return {"content": None, "tool_calls": [{"id": name, "type": "function", "function": function}]}
