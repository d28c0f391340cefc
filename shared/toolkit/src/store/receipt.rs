//! Receipts: the first result for each idempotency key, stored in the command's own transaction.

use bson::{DateTime, RawDocumentBuf, doc};
use lastevent_core::raw::{Value, Writer};
use mongodb::Database;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::{CommandError, Outcome, Refusal};
use crate::error::Result;
use crate::mongo;

pub const COLLECTION: &str = "lastevent_receipts";

/// The promised 24 hours, and one for clocks that disagree.
const LIFETIME_SECONDS: i32 = 25 * 3600;

/// An idempotency key, and the request that it stands for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Key {
    pub id: [u8; 20],
    request: [u8; 20],
}

impl Key {
    pub fn new(scoped_key: &impl Serialize, request: &impl Serialize) -> Self {
        fn digest(value: &impl Serialize) -> [u8; 20] {
            let digest = Sha256::digest(serde_json::to_vec(value).unwrap_or_default());
            std::array::from_fn(|index| digest[index])
        }
        Self { id: digest(scoped_key), request: digest(request) }
    }

    pub fn receipt(
        &self,
        collection: &str,
        entity_id: Value<'_>,
        result: &Result<Outcome, CommandError>,
    ) -> Result<RawDocumentBuf> {
        let mut receipt = Writer::with_capacity(384);
        receipt
            .binary("_id", &self.id)
            .text("collection", collection)
            .value("entityId", entity_id)
            .date("createdOn", DateTime::now());
        receipt
            .binary("request", &self.request)
            .value("result", (&bson::serialize_to_raw_document_buf(result)?).into());
        Ok(receipt.finish())
    }

    /// The answer to a request whose key already has this receipt.
    pub fn replay(&self, receipt: Value<'_>) -> Result<Outcome, CommandError> {
        if receipt.get("request").and_then(Value::as_binary).is_some_and(|(_, request)| request != self.request) {
            return Err(CommandError::KeyReused);
        }
        let result = receipt.get("result").and_then(|result| bson::deserialize_from_slice(result.bytes).ok());
        let result: Result<Outcome, CommandError> = result.unwrap_or_else(|| {
            Err(Refusal::new("erased", "the first request with this key was refused; the details are erased").into())
        });
        result.map(|outcome| Outcome { replayed: true, ..outcome })
    }
}

/// Creates the collection, with the index that expires its receipts.
pub async fn prepare(database: &Database) -> Result<()> {
    let expiry = doc! { "name": "expiry", "key": { "createdOn": 1 }, "expireAfterSeconds": LIFETIME_SECONDS };
    mongo::ensure_indexes(database, COLLECTION, vec![expiry]).await
}

/// Removes what an entity's receipts reveal of its values: the hash of each request, and the words
/// of each refusal. The keys stay spent. Returns how many receipts changed.
pub async fn erase(database: &Database, collection: &str, entity_id: bson::Bson) -> Result<u64> {
    let (filter, values) =
        (doc! { "collection": collection, "entityId": { "$eq": entity_id } }, doc! { "request": "", "result.Err": "" });
    // Not watched: with no index to slow commands down, this reads a day's receipts.
    Ok(mongo::durable::<bson::Document>(database, COLLECTION)
        .update_many(filter, doc! { "$unset": values })
        .await?
        .modified_count)
}
