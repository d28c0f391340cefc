"""Keeps a copy of each customer by applying the events' patches, and prints it after each event.

Usage: consumer.py AMQP_URI EXCHANGE QUEUE

The copies live in memory. A real consumer stores each with its sequence, in one write, before the ack.
"""

import json
import sys
from dataclasses import dataclass
from typing import Any

import jsonpatch
import pika
from cloudevents.core.bindings.rabbitmq import RabbitMQMessage, from_structured_event
from cloudevents.core.v1.event import CloudEvent

Document = dict[str, Any]


@dataclass
class Copy:
    state: Document | None = None
    """None for a customer who is gone, or whose state is not known."""
    sequence: str = ""


def next_state(state: Document | None, data: Document) -> Document | None:
    if data["operation"] in ("delete", "erasure", "gap") or "omitted" in data:
        return None
    # Patches chain only from a known state. Without one, take the whole state from the message.
    if state is None or data["operation"] != "update":
        whole: Document | None = data["state"]
        return whole
    # All events of a command carry its final state, but only the last one carries the patch.
    if data["changes"] and state != data["state"]:
        patched: Document = jsonpatch.apply_patch(state, data["changes"])
        return patched
    return state


def handle(copies: dict[str, Copy], event: CloudEvent) -> None:
    data, customer_id, sequence = event.get_data(), event.get_subject(), str(event.get_extension("sequence"))
    if not isinstance(data, dict):
        raise ValueError("the event has no data")
    if customer_id is None:
        # A gap in the whole collection. A baseline follows it.
        for copy in copies.values():
            copy.state = None
        return
    copy = copies.setdefault(customer_id, Copy())
    # Delivery is at least once, and one customer's sequences sort as text.
    if sequence > copy.sequence:
        copy.state, copy.sequence = next_state(copy.state, data), sequence
        print(json.dumps({"type": event.get_type(), "customer": customer_id, "copy": copy.state}), flush=True)


def main(uri: str, exchange: str, queue: str) -> None:
    channel = pika.BlockingConnection(pika.URLParameters(uri)).channel()
    channel.queue_declare(queue, durable=True, arguments={"x-queue-type": "quorum", "x-single-active-consumer": True})
    channel.queue_bind(queue, exchange, routing_key="customer.#")
    channel.basic_qos(prefetch_count=100)
    print("listening", file=sys.stderr, flush=True)

    copies: dict[str, Copy] = {}
    for delivery, _, body in channel.consume(queue):
        if delivery and delivery.delivery_tag and body:
            handle(copies, from_structured_event(RabbitMQMessage(headers={}, content_type=None, body=body)))
            channel.basic_ack(delivery.delivery_tag)


if __name__ == "__main__":
    main(*sys.argv[1:])
