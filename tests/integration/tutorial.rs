//! The tutorial: its page shows the example's files, and its steps have the results that it promises.

use bson::{Document, doc};
use futures_util::TryStreamExt;
use lastevent_stack::{Process, free_port, repository};
use lastevent_tests::{World, binary, eventually, http};
use serde_json::json;

fn read(path: &str) -> String {
    std::fs::read_to_string(repository().join(path)).unwrap()
}

#[test]
fn the_page_shows_each_file_as_it_is() {
    let page = read("docs/tutorial.md");
    let sources = ["src/lib.rs", "tests/lending.rs", "src/bin/books.rs", "src/bin/loans.rs", "src/bin/shelf.rs"];
    for name in ["Cargo.toml", "lastevent.toml"].iter().chain(&sources) {
        let language = if name.ends_with(".rs") { "rust" } else { "toml" };
        let block = format!("`{name}`:\n\n```{language}\n{}```\n", read(&format!("examples/tutorial/{name}")));
        assert!(page.contains(&block), "docs/tutorial.md should hold\n{block}");
    }
    assert_eq!(page.matches("```rust").count(), sources.len(), "the page has code that nothing compiles");
}

#[tokio::test]
async fn a_loan_reaches_the_consumer_and_the_read_model() {
    let world = World::new().await;
    let config = read("examples/tutorial/lastevent.toml");
    world.configure_collections(&config[config.find("[[collection]]").unwrap()..]);
    let start = |program: &str, arguments: &[&str]| {
        let mut command = binary(program);
        command.args(arguments).current_dir(world.folder.path());
        Process::spawn(command).unwrap()
    };
    let port = free_port();
    let books = start("books", &[&format!("127.0.0.1:{port}")]);
    let _publisher = world.start("publish").await;
    books.wait_for_port(port).await.unwrap();
    let send = async |path: &str, input| {
        http().post(format!("http://127.0.0.1:{port}/books/{path}")).json(&input).send().await.unwrap().status()
    };
    assert_eq!(send("b-1/add", json!({ "title": "Tide Tables" })).await, 201);
    assert_eq!(send("b-1/lend", json!({ "reader": "u-17" })).await, 200);
    assert_eq!(send("b-1/lend", json!({ "reader": "u-42" })).await, 422);
    world.caught_up("publish").await;

    let holds = async |name: &str, expected: &[Document]| {
        let found: Vec<Document> =
            world.database.collection(name).find(doc! {}).await.ok()?.try_collect().await.ok()?;
        (found == expected).then_some(())
    };
    let loans = start("loans", &[]);
    let counted = async || {
        world.run(&["parked", "retry"]).await;
        holds("readers", &[doc! { "_id": "u-17", "loans": 1 }]).await
    };
    loans.wait_for("the loan", counted).await.unwrap();
    assert!(loans.log().contains("u-17 has borrowed b-1"));

    let _shelf = start("shelf", &[]);
    assert_eq!(send("b-2/add", json!({ "title": "Knots" })).await, 201);
    eventually("the book on the shelf", async || holds("shelf", &[doc! { "_id": "b-2", "title": "Knots" }]).await)
        .await;
    assert_eq!(send("b-2/lend", json!({ "reader": "u-42" })).await, 200);
    eventually("an empty shelf", async || holds("shelf", &[]).await).await;
}
