//! What the chart makes of its values, without a cluster.

use lastevent::Config;
use lastevent_stack::repository;
use lastevent_tests::Finished;

use super::tool;

const LEAST: &str =
    r#"image.repository="lastevent",mongodb.database="shop",collections=[{"name":"customers","publish_fields":[]}]"#;
const JWT: &str = r#"auth.jwt={"issuer":"https://login.example.com/","audience":"lastevent","jwks_url":"https://login.example.com/keys"},auth.roles=[{"name":"auditor","rights":{"audit":["*"]}}]"#;
const HEADS: &str = r#"proof.heads.url="https://witness.example.com/",proof.heads.every_seconds=60"#;
const TOKENS: &str = r#"auth.tokens=[{"name":"a","secret":{"name":"s","key":"a"},"roles":["auditor"]},{"name":"b","secret":{"name":"s","key":"b"}}]"#;

async fn render(settings: &[&str]) -> Finished {
    let mut helm = tool("helm");
    helm.env_clear().args(["template", "lastevent", "--kube-version=1.30.0"]).arg(repository().join("deploy/chart"));
    helm.args(settings.iter().map(|setting| format!("--set-json={setting}")));
    Finished::run(helm).await
}

/// The manifest of one of a role's objects.
fn object<'a>(manifests: &'a str, kind: &str, role: &str) -> &'a str {
    let heading = format!("kind: {kind}\nmetadata:\n  name: lastevent-{role}\n");
    manifests.split("\n---\n").find(|manifest| manifest.contains(&heading)).unwrap()
}

fn config<'a>(manifests: &'a str, role: &str) -> &'a str {
    object(manifests, "ConfigMap", role).split_once("lastevent.toml: |").unwrap().1
}

#[tokio::test]
async fn mistakes_in_the_values_are_named_before_anything_is_installed() {
    for (settings, named) in [
        (&[][..], "/image/repository"),
        (&[LEAST, JWT, "auth.roles=[]"], "nobody could call serve"),
        (&[LEAST], "nobody could call serve"),
        (&[LEAST, JWT, r#"collections=[{"name":"orders"}]"#], "orders does not say which fields go on the bus"),
        (&[LEAST, JWT, "audit.replica=3"], "'replica' not allowed"),
        (&[LEAST, JWT, r#"audit.mongodb.uri="mongodb://in-the-clear""#], "/audit/mongodb/uri"),
        (&[LEAST, r#"auth.tokens=[{"name":"a","secret":"in-the-clear","rights":{}}]"#], "/auth/tokens/0/secret"),
    ] {
        let refused = render(settings).await;
        assert!(refused.code == Some(1) && refused.stderr.contains(named), "{named}: {refused:?}");
    }
}

#[tokio::test]
async fn each_role_gets_its_own_secrets_under_keys_that_the_binary_knows() {
    let references = [
        "mongodb.ca",
        "rabbitmq.ca",
        "auth.jwt.ca",
        "proof.signing_key",
        "proof.public_key",
        "proof.heads.token",
        "publish.mongodb.password",
        "publish.mongodb.cert_key",
        "publish.rabbitmq.password",
        "publish.rabbitmq.cert",
        "publish.rabbitmq.key",
    ];
    let references = references.map(|key| format!(r#"{key}={{"name":"s","key":"k"}}"#)).join(",");
    let manifests = render(&[LEAST, JWT, &references, HEADS, TOKENS]).await.success();
    for (role, files) in [("publish", 9), ("serve", 5), ("audit", 5)] {
        Config::parse(config(&manifests, role)).unwrap();
        assert_eq!(config(&manifests, role).matches("_file = ").count(), files, "{role}");
        assert_eq!(object(&manifests, "Deployment", role).matches("- secret:").count(), files, "{role}");
        assert_eq!(object(&manifests, "NetworkPolicy", role).contains("port: 443"), role != "publish");
    }
}

#[tokio::test]
async fn setup_prepares_only_the_workers_that_are_enabled() {
    for (disabled, expected) in [("publish.enabled=false", (false, true)), ("audit.enabled=false", (true, false))] {
        let manifests = render(&[LEAST, JWT, disabled]).await.success();
        let setup = Config::parse(config(&manifests, "setup")).unwrap();
        assert_eq!((setup.rabbitmq.is_some(), setup.collections[0].audit), expected);
    }
}

#[tokio::test]
async fn a_port_without_peers_is_closed() {
    let manifests = render(&[LEAST, JWT, "networkPolicy.clients=[],networkPolicy.scrapers=[]"]).await.success();
    assert!(object(&manifests, "NetworkPolicy", "serve").contains("ingress:\n    []"));
}
