//! Long reads past their limit are refused at once, and admitted again later.

use futures_util::future::join_all;
use lastevent_stack::Mongo;
use lastevent_tests::{World, eventually, shared_rabbit};

use super::{Server, seed};

#[tokio::test]
async fn a_ninth_export_and_a_second_verification_are_refused() {
    let mongo = Mongo::start().await.unwrap();
    let world = World::on(&mongo, shared_rabbit().await).await;
    seed(&world, 20).await;
    let server = Server::start(&world).await;
    let status = async |path| server.request(path).send().await.unwrap().status().as_u16();

    for (path, limit) in [("export", 8), ("verification", 1)] {
        mongo.member(0).freeze();
        // Only the refused request can end while MongoDB is frozen, and it lets the others go on.
        let mut statuses = join_all((0..=limit).map(async |_| {
            let status = status(path).await;
            mongo.member(0).thaw();
            status
        }))
        .await;
        statuses.sort_unstable();
        assert_eq!(statuses, [vec![200; limit], vec![429]].concat(), "{path}");
        eventually("room for another", async || (status(path).await == 200).then_some(())).await;
    }
}
