"""Writes customers with a `lastEvent` stamp, using only MongoDB's own driver.

Usage: writer.py MONGODB_URI DATABASE
"""

import sys
import uuid
from datetime import UTC, datetime
from typing import Any

from pymongo import MongoClient, WriteConcern
from pymongo.collection import Collection

Document = dict[str, Any]


def stamp(actor: str, event_type: str, data: Document, **more: object) -> Document:
    """The fields that say why a document changed. The command id is new for every command."""
    return {
        "lastEvent": {"type": event_type, "data": data, "commandId": str(uuid.uuid4()), **more},
        "lastModifiedOn": datetime.now(UTC),
        "lastModifiedBy": actor,
    }


def register(customers: Collection[Document], actor: str, customer_id: str, city: str) -> None:
    customer = {"_id": customer_id, "address": {"city": city}, "version": 1}
    customers.insert_one(customer | stamp(actor, "Registered", {}))


def relocate(customers: Collection[Document], actor: str, customer_id: str, city: str) -> None:
    """The change and its stamp are one write, so neither can exist without the other."""
    fields = {"address.city": city} | stamp(actor, "Relocated", {"city": city})
    customers.update_one({"_id": customer_id}, {"$set": fields, "$inc": {"version": 1}})


def close(customers: Collection[Document], actor: str, customer_id: str) -> None:
    """A delete has no document to stamp, so the stamp goes first, in the same transaction."""
    mark = {"$set": stamp(actor, "Closed", {}, deletes=True), "$inc": {"version": 1}}
    with (
        customers.database.client.start_session() as session,
        session.start_transaction(write_concern=WriteConcern("majority")),
    ):
        customers.update_one({"_id": customer_id}, mark, session=session)
        customers.delete_one({"_id": customer_id}, session=session)


def main(uri: str, database: str) -> None:
    client: MongoClient[Document] = MongoClient(uri, w="majority")
    customers = client[database]["customers"]
    register(customers, "u-17", "c-1", "Sofia")
    relocate(customers, "u-17", "c-1", "Graz")
    close(customers, "u-42", "c-1")


if __name__ == "__main__":
    main(*sys.argv[1:])
