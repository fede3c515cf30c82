//! The configured keys, so that they can be masked in whatever leaves the host.

use std::sync::{Arc, PoisonError, RwLock};

/// Shorter values, such as the `none` that local servers take, would mask ordinary words.
const MIN_SECRET_BYTES: usize = 8;

/// A shared set of secret strings. Clones see one another's additions.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Vec<String>>>);

impl Secrets {
    /// Masks `secret` from now on.
    pub fn add(&self, secret: &str) {
        let mut secrets = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if secret.len() >= MIN_SECRET_BYTES && !secrets.iter().any(|known| known == secret) {
            secrets.push(secret.to_owned());
            // A secret that holds another must be masked first, or its remainder would show.
            secrets.sort_by_key(|known| std::cmp::Reverse(known.len()));
        }
    }

    /// The longest secret's length: the margin to read around a piece so that none is cut in two.
    pub fn margin(&self) -> usize {
        let secrets = self.0.read().unwrap_or_else(PoisonError::into_inner);
        secrets.first().map_or(0, String::len)
    }

    /// Overwrites each secret with as many `*`, and says whether it found any.
    pub fn mask_bytes(&self, bytes: &mut [u8]) -> bool {
        let mut masked = false;
        for secret in self.0.read().unwrap_or_else(PoisonError::into_inner).iter() {
            let starts: Vec<usize> = memchr::memmem::find_iter(bytes, secret).collect();
            for start in starts {
                bytes[start..start + secret.len()].fill(b'*');
                masked = true;
            }
        }
        masked
    }

    /// `text` with each secret overwritten.
    pub fn mask(&self, text: &str) -> String {
        let mut bytes = text.as_bytes().to_vec();
        self.mask_bytes(&mut bytes);
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
