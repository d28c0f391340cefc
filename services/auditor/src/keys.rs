//! Ed25519 keys, in the PEM forms that `openssl genpkey` and `openssl pkey -pubout` write.

use std::path::Path;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, ParsedPublicKey};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lastevent::config::Proof;
use lastevent::{Error, Result};
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{PrivatePkcs8KeyDer, SubjectPublicKeyInfoDer};
use secrecy::{ExposeSecret, SecretString};

/// Signs heads, erasures and anchors.
pub struct SigningKey(Ed25519KeyPair);

/// The keys whose signatures count.
#[derive(Clone, Debug)]
pub struct PublicKeys(Vec<ParsedPublicKey>);

impl SigningKey {
    pub fn generate() -> Self {
        Self(Ed25519KeyPair::generate().expect("the system gives random bytes"))
    }

    pub fn from_pem(pem: &str) -> Result<Self> {
        let der = PrivatePkcs8KeyDer::from_pem_slice(pem.as_bytes()).ok();
        der.and_then(|der| Ed25519KeyPair::from_pkcs8(der.secret_pkcs8_der()).ok()).map(Self).ok_or_else(|| {
            Error::stop(
                "the signing key is not an unencrypted Ed25519 private key in PEM",
                "Make one with `lastevent keygen` or `openssl genpkey -algorithm ed25519`",
            )
        })
    }

    /// The config's key, if it has one. Refuses a set-up whose signatures `verify` would reject.
    pub fn configured(proof: &Proof) -> Result<Option<Self>> {
        let key = proof.signing_key()?.map(|pem| Self::from_pem(pem.expose_secret())).transpose()?;
        match (key, PublicKeys::configured(proof)?) {
            (None, Some(_)) => Err(missing_key()),
            (Some(key), Some(public)) if !public.accept(b"", &key.sign(b"")) => Err(Error::stop(
                "the signing key belongs to none of the keys in proof.public_key_file",
                "Add its public key to that file",
            )),
            (key, _) => Ok(key),
        }
    }

    /// [`configured`](Self::configured), for work that cannot do without a key.
    pub fn required(proof: &Proof) -> Result<Self> {
        Self::configured(proof)?.ok_or_else(missing_key)
    }

    pub fn private_pem(&self) -> SecretString {
        pem("PRIVATE KEY", self.0.to_pkcs8v1().expect("a key encodes").as_ref()).into()
    }

    pub fn public_pem(&self) -> String {
        pem("PUBLIC KEY", self.0.public_key().as_der().expect("a key encodes").as_ref())
    }

    pub(crate) fn sign(&self, message: &[u8]) -> Vec<u8> {
        self.0.sign(message).as_ref().to_vec()
    }
}

impl PublicKeys {
    /// Reads a file of one or more keys.
    pub fn read(path: &Path) -> Result<Self> {
        let pem = std::fs::read(path).map_err(crate::unreadable(path))?;
        let keys: Option<Vec<_>> = SubjectPublicKeyInfoDer::pem_slice_iter(&pem)
            .map(|der| ParsedPublicKey::new(&ED25519, der.ok()?).ok())
            .collect();
        keys.filter(|keys| !keys.is_empty()).map(Self).ok_or_else(|| {
            Error::stop(
                format!("{} does not hold Ed25519 public keys in PEM", path.display()),
                "Name the public key that `lastevent keygen` or `openssl pkey -pubout` wrote",
            )
        })
    }

    pub fn configured(proof: &Proof) -> Result<Option<Self>> {
        proof.public_key_file.as_deref().map(Self::read).transpose()
    }

    pub(crate) fn accept(&self, message: &[u8], signature: &[u8]) -> bool {
        self.0.iter().any(|key| key.verify_sig(message, signature).is_ok())
    }
}

fn missing_key() -> Error {
    Error::stop("the config has no signing key", "Set proof.signing_key_file; `lastevent keygen` makes a key pair")
}

/// An Ed25519 key fits on one of PEM's 64-character lines.
fn pem(label: &str, der: &[u8]) -> String {
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(der))
}
