//! Output of any length, kept in bounded memory as its start and its end.

use crate::Secrets;
use tokio::io::{AsyncRead, AsyncReadExt};

pub(super) struct Capture {
    head: usize,
    tail: usize,
    /// Kept beyond each side of the cut, so that a key which the cut splits is still recognised.
    margin: usize,
    kept: Vec<u8>,
    total: u64,
    secrets: Secrets,
}

impl Capture {
    /// The end gets most of `limit`, since that is where errors are.
    pub fn new(limit: usize, secrets: &Secrets) -> Self {
        let (head, margin) = (limit / 3, secrets.margin());
        Self { head, tail: limit - head, margin, kept: Vec::new(), total: 0, secrets: secrets.clone() }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        self.kept.extend_from_slice(bytes);
        let (head, tail) = (self.head + self.margin, self.tail + self.margin);
        if self.kept.len() > head + 2 * tail {
            self.kept.drain(head..self.kept.len() - tail);
        }
    }

    /// Reads to the end. Nothing that was read is lost if the future is dropped.
    pub async fn fill(&mut self, source: &mut (impl AsyncRead + Unpin)) {
        let mut piece = vec![0; 64 << 10];
        while let Ok(length @ 1..) = source.read(&mut piece).await {
            self.push(&piece[..length]);
        }
    }

    /// With keys masked and the cut marked.
    pub fn into_text(mut self) -> String {
        self.secrets.mask_bytes(&mut self.kept);
        match self.total.saturating_sub((self.head + self.tail) as u64) {
            0 => String::from_utf8_lossy(&self.kept).into_owned(),
            cut => format!(
                "{}\n[... {cut} bytes left out ...]\n{}",
                String::from_utf8_lossy(&self.kept[..self.head]),
                String::from_utf8_lossy(&self.kept[self.kept.len() - self.tail..]),
            ),
        }
    }
}

pub(super) fn bounded(text: &str, limit: usize, secrets: &Secrets) -> String {
    let mut capture = Capture::new(limit, secrets);
    capture.push(text.as_bytes());
    capture.into_text()
}
