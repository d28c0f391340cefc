use lastevent::bson::{Document, doc};
use lastevent::consumer::{Consumer, Kind};
use lastevent::host::{Admin, Host};
use lastevent::{Config, Result};
use library::BookEvent;

#[tokio::main]
async fn main() -> Result<()> {
    let config = Config::load("lastevent.toml".as_ref(), std::env::vars_os())?;
    let (database, host) = (config.mongodb.connect().await?, Host::start(&Admin::default()).await?);
    let readers = database.collection::<Document>("readers");

    let consumer = Consumer::new(config.rabbitmq()?, &database, "loans").follow("book");
    let counting = consumer.run(host.shutdown(), async |message, session| {
        if let Kind::Event(BookEvent::Lent { reader }) = &message.kind {
            let one_more = doc! { "$inc": { "loans": 1 } };
            readers.update_one(doc! { "_id": reader }, one_more).upsert(true).session(session).await?;
            println!("{reader} has borrowed {}", message.entity_id);
        }
        Ok(())
    });
    counting.await
}
