//! Stands for a secret without giving it away: equal secrets have equal tokens under one key.

use aws_lc_rs::hmac;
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
