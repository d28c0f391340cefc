//! `lastevent init`: looks at a database, changes nothing in it, and writes a config.

mod names;
mod sample;
mod survey;
mod text;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;

use lastevent::{Config, Error, Result};

use self::text::Connection;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The collections to follow [default: those with a stamp, or all if none has one]
    collections: Vec<String>,
    /// The database to look at
    #[arg(long, env = "LASTEVENT_MONGODB__DATABASE", value_name = "NAME")]
    database: String,
    /// MongoDB's connection string; one with credentials is used, but not written
    #[arg(long, env = "LASTEVENT_MONGODB__URI", hide_env_values = true, required_unless_present = "uri_file")]
    uri: Option<String>,
    /// A file that holds MongoDB's connection string
    #[arg(long, env = "LASTEVENT_MONGODB__URI_FILE", value_name = "FILE", conflicts_with = "uri")]
    uri_file: Option<String>,
    /// The CA that signed MongoDB's certificate
    #[arg(long, env = "LASTEVENT_MONGODB__CA_FILE", value_name = "FILE")]
    ca_file: Option<String>,
    /// RabbitMQ's address, if events are to be published; one with credentials is not written
    #[arg(long, env = "LASTEVENT_RABBITMQ__URI", hide_env_values = true, value_name = "URI")]
    rabbitmq_uri: Option<String>,
    /// Print the config instead of writing the file
    #[arg(long)]
    print: bool,
}

impl Args {
    pub async fn run(self, path: &Path) -> Result<()> {
        if !self.print && path.symlink_metadata().is_ok() {
            return Err(Error::stop(
                format!("{} exists already", path.display()),
                "Name another file with --config, or pass --print to compare",
            ));
        }
        let mut keys = vec![("database", self.database.as_str())];
        keys.extend(self.uri_file.as_deref().map(|file| ("uri_file", file)));
        keys.extend(self.ca_file.as_deref().map(|file| ("ca_file", file)));
        let mongodb = Connection { section: "mongodb", uri: self.uri.as_deref(), keys };
        let rabbitmq = self.rabbitmq_uri.as_deref().map(|uri| Connection {
            section: "rabbitmq",
            uri: Some(uri),
            keys: vec![("exchange", "events")],
        });

        let database = Config::parse_with(&mongodb.to_string(), variables(&mongodb))?.mongodb.connect().await?;
        lastevent::mongo::cluster_time(&database).await?;
        let findings = survey::run(&database, &self.collections).await?;
        let config = text::config(&mongodb, rabbitmq.as_ref(), &findings);
        Config::parse(&config)?;
        if self.print {
            output::line(config.trim_end());
            return Ok(());
        }

        let written = std::fs::File::create_new(path).and_then(|mut file| file.write_all(config.as_bytes()));
        written.map_err(|error| {
            Error::stop(format!("cannot write {}: {error}", path.display()), "Name another file with --config")
        })?;
        output::table(["COLLECTION", "FOLLOWED", "STAMPED", "SECRET"], findings.iter().map(summary));
        output::line(format!("\nWrote {}. Check `secret` and `publish_fields` in it.", path.display()));
        for connection in [Some(mongodb), rabbitmq].iter().flatten().filter(|connection| connection.is_withheld()) {
            output::line(format!("A URI with credentials was left out: set {}.", connection.variable("uri")));
        }
        output::line("Then run `lastevent setup`.");
        Ok(())
    }
}

/// The environment's MongoDB settings, such as a password, and over them the options.
fn variables(mongodb: &Connection<'_>) -> impl Iterator<Item = (OsString, OsString)> {
    let options = mongodb.keys.iter().copied().chain(mongodb.uri.map(|uri| ("uri", uri)));
    std::env::vars_os()
        .filter(|(name, _)| name.to_string_lossy().starts_with(&mongodb.variable("")))
        .chain(options.map(|(key, value)| (mongodb.variable(key).into(), value.into())))
}

fn summary(finding: &survey::Finding) -> [String; 4] {
    let sample = &finding.sample;
    [
        finding.name.clone(),
        if finding.is_followed { "yes" } else { "no" }.into(),
        format!("{} of {}", sample.stamped, sample.documents),
        sample.secrets.iter().map(String::as_str).collect::<Vec<_>>().join(" "),
    ]
}
