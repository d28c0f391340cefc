use lastevent::{Context, Creation, Decision, Entity, Refusal};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Book {
    pub title: String,
    pub reader: Option<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum BookEvent {
    Added,
    Lent { reader: String },
}

impl Entity for Book {
    type Event = BookEvent;
    const COLLECTION: &'static str = "books";
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Add {
    pub title: String,
}

pub fn add(input: &Add, _: &Context) -> Creation<Book> {
    Ok((Book { title: input.title.clone(), reader: None }, BookEvent::Added.into()))
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Lend {
    pub reader: String,
}

pub fn lend(book: &mut Book, input: &Lend, _: &Context) -> Decision<BookEvent> {
    if book.reader.is_some() {
        return Err(Refusal::new("on-loan", "this book is already on loan"));
    }
    book.reader = Some(input.reader.clone());
    Ok(BookEvent::Lent { reader: input.reader.clone() }.into())
}
