use lastevent::bson::doc;
use lastevent::host::{Admin, Host};
use lastevent::projection::{Projection, Writes};
use lastevent::{Config, Event, Operation, Result};
use library::Book;

/// The shelf holds the books that can be borrowed.
fn shelve(event: &Event, writes: &mut Writes) -> Result<()> {
    match event.state_as::<Book>()? {
        Some(book) if book.reader.is_none() && event.operation != Operation::Delete => {
            writes.put(&event.entity_id, &doc! { "title": book.title })?
        }
        _ => writes.delete(&event.entity_id),
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let config = Config::load("lastevent.toml".as_ref(), std::env::vars_os())?;
    let (database, host) = (config.mongodb.connect().await?, Host::start(&Admin::default()).await?);
    Projection::new(&database, config.collection("books")?, "shelf", shelve).run(host.shutdown()).await
}
