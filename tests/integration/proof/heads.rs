//! Keys and signed heads.

use std::process::Command;

use axum::http::{HeaderMap, StatusCode};
use lastevent_stack::output;
use lastevent_tests::eventually;

use super::*;

async fn shell(world: &World<'_>, script: &str) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(world.folder.path());
    output(shell).await.unwrap()
}

#[tokio::test]
async fn keys_and_heads_work_with_openssl() {
    let world = World::new().await;
    world.setup().await;
    write(&world, "c-1", 1, "Example Ltd").await;
    audit(&world, 1).await;
    assert!(world.run(&["head", "customers"]).await.failure().contains("lastevent keygen"));

    let section = keygen(&world).await;
    assert!(run_without_config(&world, &["keygen"]).await.failure().contains("never overwritten"));
    shell(&world, "openssl pkey -in signing-key.pem -pubout | cmp - public-key.pem; test -n \"$(find signing-key.pem -perm 600)\"").await;
    world.configure(&section);
    let earlier = save_head(&world, "earlier.json").await;

    shell(&world, "openssl genpkey -algorithm ed25519 -out signing-key.pem").await;
    assert!(world.run(&["head", "customers"]).await.failure().contains("belongs to none of the keys"));
    shell(&world, "openssl pkey -in signing-key.pem -pubout | tee new.pem >> public-key.pem").await;
    let head = world.run(&["head", "customers"]).await.json();
    let [hash, signed_on, signature] = ["hash", "signedOn", "signature"].map(|key| head[key].as_str().unwrap());
    let statement = format!("lastevent head 1\n{}\ncustomers\n1\n{hash}\n{signed_on}\n", world.name);
    std::fs::write(path(&world, "statement"), statement).unwrap();
    shell(&world, &format!("echo {signature} | openssl base64 -d -A > signature")).await;
    shell(&world, "openssl pkeyutl -verify -pubin -inkey new.pem -rawin -in statement -sigfile signature").await;

    assert_eq!(verify_green(&world, &["--head", &earlier]).await["signedThrough"], 1);
    let by_other_key = verify(&world, &["--head", &earlier, "--public-key", &path(&world, "new.pem")]).await;
    assert_eq!(first_finding(&by_other_key), ("unusableHead", 0));
    world.configure("");
    assert!(world.run(&["verify", "customers", "--head", &earlier]).await.failure().contains("--public-key"));
}

#[tokio::test]
async fn the_audit_worker_leaves_heads_in_a_file_and_at_a_url() {
    let (sender, mut posted) = tokio::sync::mpsc::unbounded_channel();
    let is_first = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(true));
    let receive = async move |headers: HeaderMap, body: String| {
        if is_first.swap(false, std::sync::atomic::Ordering::Relaxed) {
            return StatusCode::SERVICE_UNAVAILABLE;
        }
        _ = sender.send((headers["authorization"].clone(), body));
        StatusCode::NO_CONTENT
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/heads", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route("/heads", axum::routing::post(receive))).into_future(),
    );

    let world = World::new().await;
    let (keys, file) = (keygen(&world).await, path(&world, "heads.jsonl"));
    world.configure(&format!("{keys}[proof.heads]\nfile = '{file}/absent'"));
    assert!(world.run(&["audit"]).await.failure().contains("proof.heads.file"));
    world.configure(&format!("{keys}[proof.heads]\nevery_seconds = 1\nfile = '{file}'\nurl = '{url}'\ntoken = 't-1'"));
    let mut command = world.command("lastevent", &["audit"]);
    command.env("NO_PROXY", "127.0.0.1");
    let worker = lastevent_tests::Running::spawn(command).ready().await;
    for position in 1..=2 {
        write(&world, "c-1", position, "Example Ltd").await;
        let mark = format!(r#""position":{position},"#);
        let (authorization, line) =
            eventually("a posted head", async || posted.try_recv().ok().filter(|(_, line)| line.contains(&mark))).await;
        assert_eq!(authorization, "Bearer t-1");
        eventually("the same head in the file", async || {
            std::fs::read_to_string(&file).unwrap().contains(&line).then_some(())
        })
        .await;
    }
    assert!(worker.log().contains("answered 503"));
    worker.terminate().await.unwrap();

    assert_eq!(verify_green(&world, &["--head", &file]).await["signedThrough"], 2);
    reseal(&world, &stored_entries(&world).await[1], None).await;
    assert_eq!(
        first_finding(&verify(&world, &["--head", &file]).await),
        ("rewritten", 2),
        "the earlier head still holds"
    );
}
