//! What is done to a trail shows; a faithful copy passes.

use lastevent_stack::{output, tool};

use super::*;

/// Nine entries: three versions each of `c-1`, `c-2` and `c-3`, in turn.
async fn sealed_world() -> World<'static> {
    let world = World::new().await;
    world.configure(&keygen(&world).await);
    world.setup().await;
    for index in 0..9 {
        write(&world, format!("c-{}", index % 3 + 1), index / 3 + 1, &format!("Example {index}")).await;
    }
    audit(&world, 9).await;
    world
}

#[tokio::test]
async fn c5_verify_names_the_first_bad_position() {
    let world = sealed_world().await;
    let (head, original, entries) =
        (save_head(&world, "head.json").await, stored_entries(&world).await, entries(&world));
    let report = verify_green(&world, &["--head", &head]).await;
    assert_eq!([&report["entries"], &report["tip"]["position"], &report["signedThrough"]], [9, 9, 9]);

    let is_found = async |what: &str, kind: &str, position: i64| {
        let report = verify(&world, &["--head", &head]).await;
        assert_eq!(first_finding(&report), (kind, position), "{what}: {report:#}");
        assert_eq!(report["firstBadPosition"], position, "{what}");
        let offline =
            verify_offline(&world, &export(&world).await, &["--head", &head, "--public-key", "public-key.pem"]).await;
        assert_eq!(offline, report, "{what}");
        put_back(&world, &original).await;
    };
    for (what, update, kind) in [
        ("a value", doc! { "$set": { "state.name": "Other" } }, "altered"),
        ("an actor", doc! { "$set": { "actor": "u-99" } }, "altered"),
        ("a time", doc! { "$set": { "recordedOn": bson::DateTime::from_millis(0) } }, "altered"),
        ("a new field", doc! { "$set": { "approved": true } }, "altered"),
        ("one value field", doc! { "$unset": { "changes": "" } }, "altered"),
        ("the seal", doc! { "$unset": { "seal": "" } }, "altered"),
        ("all values", strip_values(), "stripped"),
    ] {
        entries.update_one(doc! { "_id": 4 }, update).await.unwrap();
        is_found(what, kind, 4).await;
    }
    for (what, filter, position) in [
        ("an entry", doc! { "_id": 5 }, 5),
        ("the first entry", doc! { "_id": 1 }, 1),
        ("an entity", doc! { "entityId": "c-2" }, 2),
        ("the tail", doc! { "_id": { "$gt": 6 } }, 7),
    ] {
        entries.delete_many(filter).await.unwrap();
        is_found(what, "missing", position).await;
    }
    for (from, to) in [(3, 7_i64), (7, 3)] {
        let mut moved = Document::try_from(original[from - 1].clone()).unwrap();
        moved.insert("_id", to);
        entries.replace_one(doc! { "_id": to }, moved).await.unwrap();
    }
    is_found("a swap", "altered", 3).await;
    reseal(&world, &original[5], None).await;
    is_found("one entry sealed again", "rewritten", 6).await;

    let mut previous = None;
    for stored in &original {
        previous = Some(reseal(&world, stored, previous).await);
    }
    verify_green(&world, &[]).await;
    is_found("all of it", "rewritten", 1).await;

    entries.insert_one(doc! { "_id": "10", "entityId": "c-1" }).await.unwrap();
    assert_eq!(first_finding(&verify(&world, &[]).await), ("foreign", 0));
    entries.drop().await.unwrap();
    let dropped = world.run(&["verify", "customers", "--head", &head]).await;
    assert_eq!(dropped.code, Some(1));
    assert!(dropped.stdout.contains("the first bad position is 1"), "{dropped:#?}");
}

#[tokio::test]
async fn an_edit_to_an_export_shows() {
    let world = sealed_world().await;
    let file = export(&world).await;
    let text = std::fs::read_to_string(&file).unwrap();
    let lines: Vec<_> = text.lines().collect();
    assert_eq!(serde_json::from_str::<Value>(lines[3]).unwrap()["state"]["name"], "Example 3");
    for (edited, expected) in [
        (format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")), ("none", 0)),
        (text.replacen("Example 3", "Example 33", 1), ("altered", 4)),
        (text.replace(lines[4], "{}"), ("foreign", 5)),
        (format!("{text}{}", lines[0]), ("foreign", 10)),
        (text[..text.len() - 40].into(), ("foreign", 9)),
    ] {
        std::fs::write(&file, edited).unwrap();
        assert_eq!(first_finding(&verify_offline(&world, &file, &[]).await), expected);
    }
    let other_file = run_without_config(&world, &["verify", "--export", "lastevent.toml"]).await.failure();
    assert!(other_file.contains("holds no sealed entry"), "{other_file}");
}

#[tokio::test]
async fn c4_a_dumped_and_restored_trail_verifies() {
    let (world, restored) = (World::new().await, World::new().await);
    world.configure(&keygen(&world).await);
    world.setup().await;
    let odd = doc! {
        "_id": bson::Timestamp { time: 0, increment: 0 }, "zero": -0.0, "nan": f64::NAN, "long": 7_i64,
        "decimal": "2.50".parse::<bson::Decimal128>().unwrap(), "z": { "b": 1, "a": 2 },
    };
    world.customers().insert_one(odd).await.unwrap();
    write(&world, "c-1", 1, &"x".repeat(LARGE_BYTES)).await;
    audit(&world, 2).await;
    let (head, archive) = (save_head(&world, "head.json").await, format!("--archive={}", path(&world, "dump")));

    let mut dump = tool("mongodump").unwrap();
    dump.args(["--uri", &world.mongo_uri, "--db", &world.name, &archive]);
    output(dump).await.unwrap();
    let mut restore = tool("mongorestore").unwrap();
    restore.args(["--uri", &world.mongo_uri, &archive]).arg(format!("--nsInclude={}.customers*", world.name));
    restore.args([format!("--nsFrom={}.*", world.name), format!("--nsTo={}.*", restored.name)]);
    output(restore).await.unwrap();

    let options = ["--head", &head, "--public-key", &path(&world, "public-key.pem"), "--live"];
    let report = verify_green(&restored, &options).await;
    assert_eq!([&report["entries"], &report["signedThrough"], &report["live"]["documents"]], [2, 2, 2]);
    trail(&restored).overflow().delete_one(doc! {}).await.unwrap();
    assert_eq!(first_finding(&verify(&restored, &[]).await), ("altered", 2));
}

#[tokio::test]
async fn a_trail_that_is_gone_does_not_pass() {
    let world = World::new().await;
    assert!(world.run(&["verify", "customers"]).await.failure().contains("holds no trail"));
    world.setup().await;
    verify_green(&world, &[]).await;
    write(&world, "c-1", 1, "Example Ltd").await;
    audit(&world, 1).await;
    trail(&world).entries().drop().await.unwrap();
    assert_eq!(first_finding(&verify(&world, &[]).await), ("missing", 1));
}

#[tokio::test]
async fn a_long_trail_is_checked_across_its_pages() {
    let world = World::new().await;
    lastevent_tests::seed_trail(&world.database, &world.config().collections[0], 5000).await.unwrap();
    assert_eq!(verify_green(&world, &[]).await["entries"], 5000);

    entries(&world).update_one(doc! { "_id": 4999 }, doc! { "$set": { "actor": "u-99" } }).await.unwrap();
    assert_eq!(first_finding(&verify(&world, &[]).await), ("altered", 4999));
    // The last entry of the first page, resealed: only the link from the next page shows it.
    reseal(&world, &stored_entries(&world).await[1999], None).await;
    assert_eq!(verify(&world, &[]).await["firstBadPosition"], 2000);
}
