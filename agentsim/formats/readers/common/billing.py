"""A logged response that is in its provider's own form, which is priced as a live one is."""

import contextlib

from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.common.drafts import DraftMessage
from agentsim.log.replies import Usage
from agentsim.log.values import capture
from agentsim.providers.bills import bill_of
from agentsim.providers.codec import MALFORMED, Codec


def add_bill(codec: Codec, response: Node, reply: DraftMessage) -> None:
    """Give `reply` its bill, unless the log counts tokens in a dialect that the codec misses."""
    counted = Usage(
        reply.input_tokens,
        reply.output_tokens,
        cache_read_tokens=reply.cache_read_tokens,
        cache_write_tokens=reply.cache_write_tokens,
    )
    with contextlib.suppress(*MALFORMED):
        if reply.input_tokens is not None and codec.read(response.value).usage == counted:
            reply.bill = capture(bill_of(codec, "", response.value))
