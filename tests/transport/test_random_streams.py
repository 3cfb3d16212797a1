"""Random streams give each SDK's program the same objects and exceptions, however it is run."""

import functools
import itertools
import json
import random

import pytest

from tests.transport.kit import HI, cannot_tell, claude, message, response, text
from tests.transport.server import AMAZON, KEY, SSE, Raw, frame, sse, whole, wrapped

pytestmark = pytest.mark.filterwarnings("ignore")
STREAMS = 25
WORDS = ["", "é", " 日本", "\n", "data: x", '"', "\u2028", "😀"]
ARGUMENTS = ['{"at"', ': "sk', 'y"}']


def chat_events(draw):
    index = draw.choice([0, 0, 3, None])
    at = {} if index is None else {"index": index}
    deltas = [{"content": word} for word in draw.choices(WORDS, k=3)]
    deltas += [{"content": [{"type": "thinking", "thinking": [text("Hm.")]}]}] * draw.randrange(2)
    for key in draw.choices("ab", k=draw.randrange(3)):
        deltas.append({"tool_calls": [at | {"id": key, "function": {"name": "look"}}]})
        deltas += [{"tool_calls": [at | {"function": {"arguments": part}}]} for part in ARGUMENTS]
    choices = [{"index": 0, "delta": delta} for delta in deltas]
    choices += [{"index": 0, "delta": {}, "finish_reason": "stop"}] * draw.randrange(2)
    return [{"id": "c", "choices": [choice]} for choice in choices], {"error": {"message": "Gone."}}


def responses_events(draw):
    at = {"output_index": draw.choice([0, 2]), "content_index": 0, "item_id": "msg_1"}
    items = [message("Hi."), {"type": "message"}, {"type": "function_call", "name": "look"}]
    events = [{"type": "response.created", "response": response(status="in_progress")}]
    events += [
        {"type": "response.output_text.delta", "delta": w, **at} for w in draw.choices(WORDS, k=3)
    ]
    events.append({"type": "response.completed", "response": response(*draw.sample(items, 2))})
    failed = response(status="failed") | {"error": {"code": "server_error", "message": "Gone."}}
    errors = [
        {"type": "response.failed", "response": failed},
        {"type": "error", "message": "Gone."},
    ]
    return events, draw.choice(errors)


def claude_events(draw):
    first, second = ({"index": index} for index in draw.choice([(0, 1), (2, 7), (0, 0)]))
    use = {"type": "tool_use", "id": "t", "name": "look", "input": {}}
    words = [{"type": "text_delta", "text": word} for word in draw.choices(WORDS, k=3)]
    parts = [{"type": "input_json_delta", "partial_json": part} for part in ARGUMENTS]
    events = [{"type": "message_start", "message": claude()}, {"type": "ping"}]
    for at, block, deltas in ((first, text(""), words), (second, use, parts)):
        events.append({"type": "content_block_start", "content_block": block, **at})
        events += [{"type": "content_block_delta", "delta": delta, **at} for delta in deltas]
        events.append({"type": "content_block_stop", **at})
    ending = {"delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 2}}
    events += [{"type": "message_delta", **ending}, {"type": "message_stop"}]
    return events, {"type": "error", "error": {"type": "overloaded_error", "message": "Gone."}}


def gemini_events(draw):
    parts = [{"text": word} for word in draw.choices(WORDS, k=3)]
    parts += [{"functionCall": {"name": "look", "args": {"at": "sky"}}}] * draw.randrange(3)
    candidates = [{"index": draw.choice([0, 1]), "content": {"parts": [part]}} for part in parts]
    events = [{"candidates": [each]} for each in [*candidates, {"finishReason": "STOP"}]]
    return events, {"error": {"code": 503, "message": "Gone.", "status": "UNAVAILABLE"}}


def interaction_events(draw):
    at = {"index": draw.choice([0, 4])}
    events = [
        {"event_type": "interaction.created", "interaction": {"id": "i", "status": "in_progress"}}
    ]
    events.append({"event_type": "step.start", "step": {"type": "model_output"}, **at})
    events += [
        {"event_type": "step.delta", "delta": text(w), **at} for w in draw.choices(WORDS, k=3)
    ]
    events.append(
        {"event_type": "interaction.completed", "interaction": {"id": "i", "status": "completed"}}
    )
    return events, {"event_type": "error", "error": {"code": "internal", "message": "Gone."}}


def converse_events(draw):
    first, second = ({"contentBlockIndex": index} for index in draw.choice([(0, 1), (3, 1)]))
    events = [{"messageStart": {"role": "assistant"}}]
    events += [
        {"contentBlockDelta": {"delta": {"text": w}, **first}} for w in draw.choices(WORDS, k=3)
    ]
    events.append(
        {"contentBlockStart": {"start": {"toolUse": {"toolUseId": "t", "name": "look"}}, **second}}
    )
    events += [
        {"contentBlockDelta": {"delta": {"toolUse": {"input": p}}, **second}} for p in ARGUMENTS
    ]
    return [*events, {"messageStop": {"stopReason": "tool_use"}}], None


def converse_frame(event):
    return frame(*next(iter(event.items())))


def random_response(draw, events_of, encode):
    events, error = events_of(draw)
    for event in draw.sample(events, 2):
        (event if encode is not converse_frame else next(iter(event.values())))["unknown"] = [
            {"x": 1.5}
        ]
    pieces, is_amazons = list(map(encode, events)), encode is not sse
    if draw.random() < 0.3:
        failure = (
            frame("throttlingException", {"message": "Gone."}, "exception")
            if is_amazons
            else sse(error)
        )
        pieces.insert(draw.randrange(len(pieces)), failure)
    body = b"".join(pieces) + b"data: [DONE]\n\n" * (
        events_of is chat_events and draw.random() < 0.7
    )
    cuts = sorted({0, len(body), *draw.choices(range(len(body)), k=draw.randrange(12))})
    pieces = [body[start:end] for start, end in itertools.pairwise(cuts)]
    cut = draw.randrange(len(body)) if draw.random() < 0.35 else None
    if draw.random() < 0.1:
        return whole({"error": {"message": "No."}, "message": "No."}, draw.choice([400, 404]))
    return Raw(pieces, AMAZON if is_amazons else SSE, chunked=draw.random() < 0.7, cut=cut)


# Each returns what starts a stream.


def openai_chat(url, is_async):
    sdk = pytest.importorskip("openai")
    client = (sdk.AsyncOpenAI if is_async else sdk.OpenAI)(base_url=url, api_key=KEY, max_retries=0)
    return functools.partial(client.chat.completions.create, model="m", messages=HI, stream=True)


def openai_responses(url, is_async):
    sdk = pytest.importorskip("openai")
    client = (sdk.AsyncOpenAI if is_async else sdk.OpenAI)(base_url=url, api_key=KEY, max_retries=0)
    return functools.partial(client.responses.create, model="m", input="Hi.", stream=True)


def anthropic(url, is_async, name="Anthropic", **options):
    kind = getattr(pytest.importorskip("anthropic"), "Async" * is_async + name)
    client = kind(base_url=url, max_retries=0, **options or {"api_key": KEY})
    return functools.partial(
        client.messages.create, model="m", max_tokens=9, messages=HI, stream=True
    )


def anthropic_on_bedrock(url, is_async):
    pytest.importorskip("botocore")
    return anthropic(url, is_async, "AnthropicBedrock", aws_region="us-east-1")


def google(url, is_async):
    httpx, sdk = pytest.importorskip("httpx"), pytest.importorskip("google.genai")
    # Bare, aiohttp drops what the program has not read when a cut comes, which is down to chance.
    options = {"base_url": url, "httpx_async_client": httpx.AsyncClient()}
    client = sdk.Client(api_key=KEY, http_options=options)
    return client, client.aio if is_async else client


def gemini(url, is_async):
    clients = google(url, is_async)
    return lambda: clients[1].models.generate_content_stream(model="m", contents="Hi.")


def interactions(url, is_async):
    clients = google(url, is_async)
    return lambda: clients[1].interactions.create(model="m", input="Hi.", stream=True)


def boto3(url, _):
    client = pytest.importorskip("boto3").Session().client("bedrock-runtime", endpoint_url=url)
    messages = [{"role": "user", "content": [{"text": "Hi."}]}]
    return lambda: client.converse_stream(modelId="m", messages=messages)["stream"]


SDKS = {
    openai_chat: (chat_events, sse),
    openai_responses: (responses_events, sse),
    anthropic: (claude_events, sse),
    anthropic_on_bedrock: (claude_events, wrapped),
    gemini: (gemini_events, sse),
    interactions: (interaction_events, sse),
    boto3: (converse_events, converse_frame),
}


def plain(event):
    data = event if isinstance(event, dict) else event.model_dump(exclude={"sdk_http_response"})
    return type(event).__name__, json.dumps(data, default=str)


def described(error):
    return type(error).__name__, str(error), type(error.__cause__).__name__


def program(sdk, url, is_async):
    start = None if is_async else sdk(url, False)

    def main(text):
        got = []
        try:
            for event in start():
                got.append(plain(event))
        except Exception as error:
            got.append(described(error))
        return got

    async def amain(text):
        got = []
        try:
            async for event in await sdk(url, True)():
                got.append(plain(event))
        except Exception as error:
            got.append(described(error))
        return got

    return amain if is_async else main


@pytest.mark.parametrize(
    ("sdk", "is_async"),
    [(sdk, way) for sdk in SDKS for way in (False, True) if (sdk, way) != (boto3, True)],
)
def test_bare_simulated_forked_and_resumed_are_the_same(server, sdk, is_async):
    sdk(server.url, False)  # It skips here, and not inside the program.
    main, endings = program(sdk, server.url, is_async), set()
    for seed in range(STREAMS):
        raw = random_response(random.Random(f"{sdk.__name__} {is_async} {seed}"), *SDKS[sdk])
        server.answer = lambda _, raw=raw: raw
        endings |= {
            ending == "error"
            for ending in cannot_tell(server, main).model_calls.finish_reason.fillna("")
        }
    assert endings == {True, False}
