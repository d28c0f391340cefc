//! The oracle of the chaos run passes a real run, and notices each kind of fault planted in it.

use lastevent_tests::oracle::{Answer, Effects, Evidence, Record, Verdict, Violation};
use lastevent_tests::{Load, World};

/// The index of the first entry of this type.
fn first(evidence: &Evidence, event_type: &str) -> usize {
    evidence.trail.iter().position(|(_, entry)| entry.event_type == event_type).unwrap()
}

fn entry<'a>(evidence: &'a mut Evidence, event_type: &str) -> &'a mut Record {
    let index = first(evidence, event_type);
    &mut evidence.trail[index].1
}

fn append(evidence: &mut Evidence, event_type: &str, edit: fn(&mut Record)) {
    let mut copy = Record { id: "another".into(), ..entry(evidence, event_type).clone() };
    edit(&mut copy);
    evidence.trail.push((evidence.trail.len() as i64 + 1, copy));
}

fn effects(evidence: &mut Evidence) -> &mut Effects {
    evidence.effects.as_mut().unwrap()
}

type Plant = fn(&mut Evidence);

const PLANTS: &[(Violation, Plant)] = &[
    (Violation::MissingFromTrail, |run| _ = run.trail.pop()),
    (Violation::MissingFromTrail, |run| _ = run.trail.remove(first(run, "Upgraded"))),
    (Violation::MissingFromTrail, |run| _ = run.trail.remove(first(run, "Unattributed"))),
    (Violation::RepeatedInTrail, |run| append(run, "Relocated", |_| {})),
    (Violation::RepeatedInTrail, |run| append(run, "Unattributed", |_| {})),
    (Violation::RepeatedInTrail, |run| run.trail[1].1.id = run.trail[0].1.id.clone()),
    (Violation::InventedInTrail, |run| append(run, "Relocated", |copy| copy.correlation_id = Some("unsent".into()))),
    (Violation::InventedInTrail, |run| append(run, "Unattributed", |copy| copy.entity = "c-untouched".into())),
    (Violation::InventedInTrail, |run| append(run, "Unattributed", |copy| copy.operation = "gap".into())),
    (Violation::Misattributed, |run| entry(run, "Closed").actor = Some("u-99".into())),
    (Violation::Misattributed, |run| entry(run, "Relocated").event_type = "EmailChanged".into()),
    (Violation::Misattributed, |run| entry(run, "Unattributed").actor = Some("u-17".into())),
    (Violation::WrongState, |run| entry(run, "Relocated").state = entry(run, "Registered").state.clone()),
    (Violation::HoleInPositions, |run| run.trail.last_mut().unwrap().0 += 1),
    (Violation::TrailOutOfOrder, |run| entry(run, "Relocated").sequence = "0".into()),
    (Violation::TrailOutOfOrder, |run| entry(run, "Relocated").version = Some(1000)),
    (Violation::BrokenPatch, |run| entry(run, "Relocated").changes = "[]".into()),
    (Violation::BrokenPatch, |run| {
        let changed = entry(run, "EmailChanged");
        changed.changes = changed.changes.replace(r#""old":""#, r#""old":"x"#);
    }),
    (Violation::LiveDocumentDiffers, |run| run.live.values_mut().next().unwrap()["name"] = "Other Ltd".into()),
    (Violation::LiveDocumentDiffers, |run| _ = run.live.pop_first()),
    (Violation::LiveDocumentDiffers, |run| _ = run.live.insert("c-unseen".into(), serde_json::json!({}))),
    (Violation::MissingFromQueue, |run| run.messages.retain(|message| message.id != run.trail[5].1.id)),
    (Violation::InventedInQueue, |run| run.messages.push(Record { id: "another".into(), ..run.messages[0].clone() })),
    (Violation::MessageDiffers, |run| run.messages.push(Record { actor: None, ..run.trail[0].1.clone() })),
    (Violation::QueueOutOfOrder, |run| {
        let early = entry(run, "Relocated").clone();
        run.messages.insert(0, early);
    }),
    (Violation::ReadModelDiffers, |run| effects(run).summaries.get_mut("c-last").unwrap()["events"] = 2.into()),
    (Violation::ReadModelDiffers, |run| _ = effects(run).summaries.pop_first()),
    (Violation::ConsumerCountDiffers, |run| effects(run).activity.get_mut("c-last").unwrap().0 += 1),
    (Violation::ConsumerCountDiffers, |run| effects(run).activity.get_mut("c-last").unwrap().1.clear()),
    (Violation::VouchersDiffer, |run| _ = effects(run).vouchers.insert("c-last".into(), 2)),
    (Violation::VouchersDiffer, |run| _ = effects(run).vouchers.pop_first()),
];

#[tokio::test]
async fn the_oracle_notices_every_planted_fault() {
    let world = World::new().await;
    world.configure(&Load::tokens());
    let mut queue = world.queue("#").await;
    let _running = tokio::join!(world.start_workers(), world.start_followers());
    let (_service, url) = world.serve("customers", &[]).await;
    let mut load = Load::new(1, &[url], world.customers(), 30);
    load.during(600, async {}).await;
    let mut ledger = load.finish().await.unwrap();
    let evidence = Evidence::gather(&world.database, &mut queue, &ledger).await.unwrap();
    let mut evidence = evidence.with_effects(&world.database).await.unwrap();

    // Delivery is at least once, so a late repeat is no fault.
    evidence.messages.push(evidence.messages[0].clone());
    Verdict::of(&ledger, &evidence).assert_clean();

    for (index, (violation, plant)) in PLANTS.iter().enumerate() {
        let mut spoiled = evidence.clone();
        plant(&mut spoiled);
        let verdict = Verdict::of(&ledger, &spoiled);
        assert!(verdict.has(*violation), "plant {index} should be {violation:?}, and gave: {verdict}");
    }

    ledger.commands.last_mut().unwrap().answer = Answer::default();
    assert!(Verdict::of(&ledger, &evidence).has(Violation::InventedInTrail), "a refused command left an entry");
}
