//! `make demo`.

use lastevent_tests::{Finished, binary};

#[tokio::test]
async fn the_demo_shows_the_whole_path() {
    let mut demo = binary("stack");
    demo.arg("demo").env("LASTEVENT_MONGODB__DATABASE", "a_real_one");
    let shown = Finished::run(demo).await.success();

    let lines: Vec<_> = shown.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for row in [
        "POST relocate customer.Relocated 2 u-17 /address/city: Linz → Graz",
        "POST change-credit-limit customer.CreditLimitChanged 3 u-42 /creditLimit: 0 → 5000",
        "updateOne, by hand customer.Unattributed 4 - /tier: standard → premium",
        "POST close customer.Closed 5 u-42 deleted, last state kept",
    ] {
        assert!(lines.iter().any(|line| line == row), "no {row:?} in:\n{shown}");
    }
    let (_, after_the_edit) = shown.rsplit_once("$ lastevent verify").unwrap();
    assert!(after_the_edit.to_lowercase().contains("entry 3"), "{shown}");
}
