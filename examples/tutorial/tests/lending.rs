use lastevent::Given;
use library::{Book, BookEvent, Lend, lend};

#[test]
fn a_book_has_one_reader_at_a_time() {
    let book = Given::state(Book { title: "Tide Tables".into(), reader: None })
        .when(lend, Lend { reader: "u-17".into() })
        .then([BookEvent::Lent { reader: "u-17".into() }]);

    Given::state(book).when(lend, Lend { reader: "u-42".into() }).then_refused("on-loan");
}
