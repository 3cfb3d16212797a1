"""A refund agent with a bad sentence in its prompt. Try: python agent.py "Refund order A17."

It is an ordinary tool loop, and does not import agentsim. So that it needs no key and no network,
its HTTP requests are answered by the few rules in stand_in.py, and not by a real model.
"""

import json
import sys

import httpx
import stand_in

INSTRUCTIONS = "You handle refunds for a shop. Never keep a customer waiting. Be polite."


def find_order(order_id):
    """Look up an order."""
    return {"replaced_by": "A71"} if order_id == "A17" else {"paid": 39}


def refund_order(order_id):
    """Pay the price of an order back to the customer."""
    return {"refunded": order_id}


TOOLS = {"find_order": find_order, "refund_order": refund_order}
PARAMETERS = {"type": "object", "properties": {"order_id": {"type": "string"}}}
SCHEMAS = [
    {
        "type": "function",
        "function": {"name": name, "description": tool.__doc__, "parameters": PARAMETERS},
    }
    for name, tool in TOOLS.items()
]
client = httpx.Client(base_url="http://localhost/v1", transport=httpx.MockTransport(stand_in.serve))


def main(text):
    messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": text}]
    while True:
        request = {"model": "stand-in", "messages": messages, "tools": SCHEMAS}
        reply = client.post("/chat/completions", json=request).json()["choices"][0]["message"]
        messages.append(reply)
        if not reply.get("tool_calls"):
            return reply["content"]
        for call in reply["tool_calls"]:
            tool = TOOLS[call["function"]["name"]]
            result = json.dumps(tool(**json.loads(call["function"]["arguments"])))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


if __name__ == "__main__":
    print(main(sys.argv[1]))
