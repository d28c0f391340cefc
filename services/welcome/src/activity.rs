//! How many events each customer has had: `{ _id, events, lastSequence }`.

use lastevent::bson::{Document, doc};
use lastevent::consumer::{Failure, Message};
use lastevent::mongodb::{ClientSession, Database};

pub const COLLECTION: &str = "customer_activity";

/// A count shows every duplicate, so it is right only because it commits with the inbox.
pub async fn count<E>(database: &Database, message: &Message<E>, session: &mut ClientSession) -> Result<(), Failure> {
    let one_more = doc! { "$inc": { "events": 1_i64 }, "$set": { "lastSequence": &message.sequence } };
    let activity = database.collection::<Document>(COLLECTION);
    activity.update_one(doc! { "_id": &message.entity_id }, one_more).upsert(true).session(session).await?;
    Ok(())
}
