//! Stands for a secret without giving it away: equal secrets have equal tokens under one key.

use aws_lc_rs::{digest, hmac};
use serde::{Deserialize, Serialize};

/// It is never stored with its tokens, so even a short secret cannot be found by trying.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TokenKey(String);

impl TokenKey {
    pub fn generate() -> std::io::Result<Self> {
        os::random::secret().map(Self)
    }

    pub fn token(&self, secret: &[u8]) -> String {
        hex::encode(&hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, self.0.as_bytes()), secret).as_ref()[..8])
    }
}

/// The first `bytes` bytes of a SHA-256 digest, in hexadecimal. With no key, it is for what is no secret.
pub fn fingerprint(data: impl AsRef<[u8]>, bytes: usize) -> String {
    hex::encode(&digest::digest(&digest::SHA256, data.as_ref()).as_ref()[..bytes])
}

/// Gives the [`fingerprint`] of all that is written to it.
pub struct Fingerprinter(digest::Context);

impl Default for Fingerprinter {
    fn default() -> Self {
        Self(digest::Context::new(&digest::SHA256))
    }
}

impl Fingerprinter {
    pub fn finish(self, bytes: usize) -> String {
        hex::encode(&self.0.finish().as_ref()[..bytes])
    }
}

impl std::io::Write for Fingerprinter {
    fn write(&mut self, data: &[u8]) -> std::io::Result<usize> {
        self.0.update(data);
        Ok(data.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
