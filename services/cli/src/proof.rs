//! `lastevent keygen`, `head` and `verify`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use lastevent::config::{Collection, Proof};
use lastevent::{Config, Error, Result, host};
use lastevent_auditor::{self as auditor, Checks, Progress, PublicKeys, Report, Signature, SigningKey};
use secrecy::ExposeSecret;

use crate::{Context, output};

#[derive(clap::Args)]
pub struct Keygen {
    /// Where to write the private key
    #[arg(long, value_name = "FILE", default_value = "signing-key.pem")]
    signing_key: PathBuf,
    /// Where to write the public key
    #[arg(long, value_name = "FILE", default_value = "public-key.pem")]
    public_key: PathBuf,
}

impl Keygen {
    pub fn run(self) -> Result<()> {
        let key = SigningKey::generate();
        create(&self.signing_key, key.private_pem().expose_secret(), 0o600)?;
        create(&self.public_key, &key.public_pem(), 0o644)
            .inspect_err(|_| _ = std::fs::remove_file(&self.signing_key))?;
        output::line("# Add this to the config. Keep the signing key from those who can write to MongoDB.\n[proof]");
        for (name, path) in [("signing_key_file", self.signing_key), ("public_key_file", self.public_key)] {
            output::line(format!("{name} = {}", serde_json::json!(path.to_string_lossy())));
        }
        Ok(())
    }
}

fn create(path: &Path, text: &str, #[cfg_attr(not(unix), expect(unused))] mode: u32) -> Result<()> {
    let mut options = std::fs::OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, mode);
    options.write(true).create_new(true).open(path).and_then(|mut file| file.write_all(text.as_bytes())).map_err(
        |error| {
            Error::stop(
                format!("cannot create {} ({error})", path.display()),
                "Name a new file: a key is never overwritten",
            )
        },
    )
}

#[derive(clap::Args)]
pub struct Head {
    collection: String,
}

impl Head {
    pub async fn run(self, Context { config, database }: &Context) -> Result<()> {
        let (collection, key) = (audited(config, &self.collection)?, SigningKey::required(&config.proof)?);
        output::line(auditor::Head::sign(database, collection, &key).await?);
        Ok(())
    }
}

/// What a trail is held against.
#[derive(clap::Args)]
pub struct Evidence {
    /// A file of signed heads that the trail must agree with
    #[arg(long, value_name = "FILE")]
    head: Option<PathBuf>,
    /// The keys that must have signed heads, erasures and anchors [default: proof.public_key_file]
    #[arg(long, value_name = "FILE")]
    public_key: Option<PathBuf>,
}

impl Evidence {
    pub fn checks(&self, proof: &Proof, collection: Option<&str>, live: bool) -> Result<Checks> {
        let keys = self.public_key.as_deref().or(proof.public_key_file.as_deref()).map(PublicKeys::read).transpose()?;
        let heads = self.head.as_deref().map(|path| auditor::Head::read(path, collection)).transpose()?;
        Ok(Checks { keys, heads: heads.unwrap_or_default(), live })
    }
}

#[derive(clap::Args)]
pub struct Verify {
    #[arg(required_unless_present = "export")]
    collection: Option<String>,
    #[command(flatten)]
    evidence: Evidence,
    /// Also compare each document with its last entry
    #[arg(long, conflicts_with = "export")]
    live: bool,
    /// Check a file from `export --format sealed` instead, with no config and no database
    #[arg(long, value_name = "FILE")]
    export: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Verify {
    pub async fn run(self, options: &host::Options) -> Result<ExitCode> {
        let name = self.collection.as_deref();
        let report = match &self.export {
            Some(path) => {
                auditor::verify_export(path, &self.evidence.checks(&Proof::default(), name, false)?, progress_bar())?
            }
            None => {
                let Context { config, database } = Context::open(options).await?;
                let collection = audited(&config, name.unwrap_or_default())?;
                let checks = self.evidence.checks(&config.proof, name, self.live)?;
                auditor::verify(&database, collection, &checks, progress_bar()).await?
            }
        };
        if self.json {
            output::json(&report);
        } else {
            describe(&report).iter().for_each(|line| output::line(output::printable(line)));
        }
        Ok(if report.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

pub fn audited<'c>(config: &'c Config, name: &str) -> Result<&'c Collection> {
    let collection = config.collection(name)?;
    let unaudited = || Error::stop(format!("{name} has audit = false, and so no trail"), "Set audit = true");
    collection.audit.then_some(&**collection).ok_or_else(unaudited)
}

/// Draws on standard error if that is a terminal, and clears itself when dropped.
pub fn progress_bar() -> impl FnMut(Progress) + Send {
    const STEPS: f64 = 1000.0;
    let style = ProgressStyle::with_template("{bar:30} {percent}% {msg}").expect("a valid template");
    let bar = ProgressBar::new(STEPS as u64).with_style(style).with_finish(ProgressFinish::AndClear);
    move |progress| match progress {
        Progress::Chain { entries, share } if (share * STEPS) as u64 != bar.position() => {
            bar.set_position((share * STEPS) as u64);
            bar.set_message(format!("{} entries", HumanCount(entries)));
        }
        Progress::Chain { .. } => {}
        Progress::Live { entities } => bar.set_message(format!("{} entities compared", HumanCount(entities))),
    }
}

fn describe(report: &Report) -> Vec<String> {
    let by = |actor: &Option<String>, signature| {
        let signature = match signature {
            Signature::Absent => "unsigned",
            Signature::Unchecked => "signature not checked",
            Signature::Valid => "signed",
            Signature::Invalid => "wrongly signed",
        };
        format!("by {} ({signature})", actor.as_deref().unwrap_or("nobody"))
    };
    let mut lines = vec![format!("Entries checked: {}, through position {}", report.entries, report.tip.position)];
    lines.extend(report.pruned.iter().map(|prune| {
        let (cut, kept, by) = (prune.cut, prune.kept, by(&prune.actor, prune.signature));
        format!("Pruned: through position {cut}, keeping {kept}, {by}")
    }));
    lines.extend(report.erasures.iter().map(|erasure| {
        let (by, reason) = (by(&erasure.actor, erasure.signature), erasure.reason.as_deref().unwrap_or_default());
        format!(
            "Erased: {} at position {} on {}, {by}: {reason}",
            erasure.entity_id, erasure.position, erasure.recorded_on
        )
    }));
    lines.extend(report.live.map(|live| {
        format!("Documents compared: {}; with no state in the trail to compare: {}", live.documents, live.unknown)
    }));
    lines.extend(report.findings.iter().map(|finding| format!("Finding: {}", finding.message)));
    lines.push(match (report.ok, report.first_bad_position, report.signed_through) {
        (true, _, Some(signed)) => {
            format!("OK: the trail is intact, and a signed head vouches for it through position {signed}")
        }
        (true, ..) => {
            "OK: the chain is intact. Only a signed head (--head) shows a cut tail or a rewritten chain".into()
        }
        (false, Some(first), _) => {
            format!("FAILED: the first bad position is {first}; findings: {}", report.finding_count)
        }
        (false, None, _) => format!("FAILED: findings: {}", report.finding_count),
    });
    lines
}
