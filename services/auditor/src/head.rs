//! A signed head: the statement that a trail had this hash at this position.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lastevent::config::Collection;
use lastevent::mongodb::Database;
use lastevent::{Error, Result, Time, Trail};
use serde::{Deserialize, Serialize};

use crate::keys::{PublicKeys, SigningKey};

const FORMAT: i32 = 1;

/// Kept outside MongoDB, it catches a cut tail and a rewritten chain. It displays as one line of JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Head {
    pub format: i32,
    pub database: String,
    pub collection: String,
    pub position: i64,
    /// In hex.
    pub hash: String,
    pub signed_on: String,
    /// In base64.
    pub signature: String,
}

impl Head {
    /// Signs the trail's last entry as it is now.
    pub async fn sign(database: &Database, collection: &Collection, key: &SigningKey) -> Result<Self> {
        let tip = Trail::new(database, collection).tip().await?;
        let unsigned = Self {
            format: FORMAT,
            database: database.name().into(),
            collection: collection.name.clone(),
            position: tip.position,
            hash: const_hex::encode(tip.hash),
            signed_on: Time::now().to_string(),
            signature: String::new(),
        };
        Ok(Self { signature: BASE64_STANDARD.encode(key.sign(unsigned.statement().as_bytes())), ..unsigned })
    }

    /// One collection's heads from a file of JSON values. Without a name, the file must be about only one.
    pub fn read(path: &Path, collection: Option<&str>) -> Result<Vec<Self>> {
        let refuse = |cause: String, remedy| Error::stop(format!("{} {cause}", path.display()), remedy);
        let mut file = BufReader::new(File::open(path).map_err(crate::unreadable(path))?);
        if file.fill_buf().map_err(crate::unreadable(path))?.starts_with(crate::BYTE_ORDER_MARK) {
            file.consume(crate::BYTE_ORDER_MARK.len());
        }
        let mut heads = Vec::new();
        for head in serde_json::Deserializer::from_reader(file).into_iter::<Self>() {
            let head = head.map_err(|error| {
                refuse(format!("has no head at line {}", error.line()), "Name a file that `lastevent head` wrote")
            })?;
            if head.format > FORMAT {
                return Err(Error::newer_format(format!("a head in {}", path.display()), head.format.into()));
            }
            heads.extend(collection.is_none_or(|name| name == head.collection).then_some(head));
        }
        match heads.first() {
            None => Err(refuse("holds no head of this trail".into(), "Check the file and the collection's name")),
            Some(first) if heads.iter().any(|head| head.collection != first.collection) => {
                Err(refuse("holds heads of several collections".into(), "Name the collection too"))
            }
            Some(_) => Ok(heads),
        }
    }

    pub fn is_signed_by(&self, keys: &PublicKeys) -> bool {
        let signature = BASE64_STANDARD.decode(&self.signature);
        signature.is_ok_and(|signature| keys.accept(self.statement().as_bytes(), &signature))
    }

    fn statement(&self) -> String {
        let Self { format, database, collection, position, hash, signed_on, .. } = self;
        format!("lastevent head {format}\n{database}\n{collection}\n{position}\n{hash}\n{signed_on}\n")
    }
}

impl std::fmt::Display for Head {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| std::fmt::Error)?)
    }
}
