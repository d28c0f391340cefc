//! A scan of the trail, across the pages that it reads ahead.

use bson::doc;
use futures_util::TryStreamExt;
use lastevent::Trail;
use lastevent::mongo::Raw;
use lastevent_tests::{World, seed_trail};

fn positions(entries: &[Raw]) -> Vec<i64> {
    entries.iter().map(|stored| stored.get_i64("_id").unwrap()).collect()
}

async fn seeded(world: &World<'_>, entries: usize) -> Trail {
    let collection = &world.config().collections[0];
    seed_trail(&world.database, collection, entries).await.unwrap();
    Trail::new(&world.database, collection)
}

#[tokio::test]
async fn each_match_comes_once_and_in_order_wherever_positions_are_skipped() {
    let world = World::new().await;
    let trail = seeded(&world, 8000).await;
    for (after, skipped) in [(0, 0..0), (1, 0..0), (0, 2001..2002), (0, 3000..5500), (0, 4001..6001), (0, 6000..8001)] {
        let filter = doc! { "_id": { "$not": { "$gte": skipped.start, "$lt": skipped.end } } };
        let found = trail.scan(after, filter).try_concat().await.unwrap();
        let expected = Vec::from_iter((after + 1..=8000).filter(|position| !skipped.contains(position)));
        assert_eq!(positions(&found), expected, "after {after}, without {skipped:?}");
    }
}

#[tokio::test]
async fn a_page_that_was_read_early_does_not_end_the_scan() {
    let world = World::new().await;
    let mut pages = seeded(&world, 4000).await.scan(0, doc! {});
    let mut found = pages.try_next().await.unwrap().unwrap();
    found.extend(pages.try_next().await.unwrap().unwrap());
    seeded(&world, 1).await;
    found.extend(pages.try_concat().await.unwrap());
    assert_eq!(positions(&found), Vec::from_iter(1..=4001));
}
