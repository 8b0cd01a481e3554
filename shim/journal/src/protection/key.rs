//! The user's key, which is an age key, its public half, or a passphrase.

use std::io::{self, Write as _};

use age::{Decryptor, Encryptor, Identity, Recipient, pq, scrypt, x25519};
use os::environment::text_variable;

pub const KEY_VARIABLE: &str = "TFSHIM_PROTECT_KEY";
/// age's own choice on a quick machine. Left to itself it measures, and a slower machine then refuses the file.
const WORK_FACTOR: u8 = 18;

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("{KEY_VARIABLE} begins like an age key, and is not one ({0}); copy the key again, from `age-keygen`")]
    Malformed(&'static str),
    #[error("it is encrypted; set {KEY_VARIABLE} to the key that the run had")]
    Missing,
    #[error("{KEY_VARIABLE} is a public key, which only encrypts; set it to the secret key that belongs to it")]
    OnlyPublic,
    #[error("{KEY_VARIABLE} is not the key that it was encrypted with; set it to the key that the run had")]
    Wrong,
    #[error("cannot encrypt with {KEY_VARIABLE}")]
    Encrypt(#[source] Box<age::EncryptError>),
}

pub struct Key {
    recipient: Box<dyn Recipient>,
    /// Absent for a public key.
    identity: Option<Box<dyn Identity>>,
}

impl Key {
    pub fn from_environment() -> Result<Option<Self>, KeyError> {
        text_variable(KEY_VARIABLE).map(|text| Self::parse(&text)).transpose()
    }

    /// It may be the whole file that `age-keygen` writes, with its comments.
    #[expect(deprecated, reason = "age prefers its newer kind of key, and users have the classic one too")]
    pub(super) fn parse(text: &str) -> Result<Self, KeyError> {
        let text = text.trim_start_matches('\u{feff}').trim();
        Ok(match text.lines().map(str::trim).find(|line| line.starts_with("AGE-")) {
            Some(line) if line.starts_with("AGE-SECRET-KEY-PQ-") => {
                let identity: pq::Identity = line.parse().map_err(KeyError::Malformed)?;
                Self::secret(identity.to_public(), identity)
            }
            Some(line) => {
                let identity: x25519::Identity = line.parse().map_err(KeyError::Malformed)?;
                Self::secret(identity.to_public(), identity)
            }
            None if text.starts_with("age1pq1") => {
                Self::public(text.parse::<pq::Recipient>().map_err(KeyError::Malformed)?)
            }
            None if text.starts_with("age1") => {
                Self::public(text.parse::<x25519::Recipient>().map_err(KeyError::Malformed)?)
            }
            None => {
                let mut recipient = scrypt::Recipient::new(text.to_owned().into());
                let mut identity = scrypt::Identity::new(text.to_owned().into());
                recipient.set_work_factor(WORK_FACTOR);
                identity.set_max_work_factor(WORK_FACTOR);
                Self::secret(recipient, identity)
            }
        })
    }

    fn secret(recipient: impl Recipient + 'static, identity: impl Identity + 'static) -> Self {
        Self { identity: Some(Box::new(identity)), ..Self::public(recipient) }
    }

    fn public(recipient: impl Recipient + 'static) -> Self {
        Self { recipient: Box::new(recipient), identity: None }
    }

    /// Gives a file that the `age` program can open too.
    pub fn encrypt(&self, clear: &[u8]) -> Result<Vec<u8>, KeyError> {
        let write = || {
            let mut output = Encryptor::with_recipients([&*self.recipient].into_iter())?.wrap_output(Vec::new())?;
            output.write_all(clear)?;
            Ok(output.finish()?)
        };
        write().map_err(|error| KeyError::Encrypt(Box::new(error)))
    }

    pub(super) fn decrypt(&self, encrypted: &[u8]) -> Result<String, KeyError> {
        let identity = self.identity.as_deref().ok_or(KeyError::OnlyPublic)?;
        let opened = Decryptor::new(encrypted).and_then(|file| file.decrypt([identity].into_iter()));
        opened.ok().and_then(|clear| io::read_to_string(clear).ok()).ok_or(KeyError::Wrong)
    }
}
