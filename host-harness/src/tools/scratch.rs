//! A private temporary folder, made at first use and removed with its owner.

use anyhow::{Context, Result};
use std::path::PathBuf;
use std::sync::OnceLock;
use tempfile::TempDir;

#[derive(Default)]
pub(super) struct Scratch(OnceLock<TempDir>);

impl Scratch {
    /// It holds no link.
    pub fn path(&self, prefix: &str) -> Result<PathBuf> {
        let folder = match self.0.get() {
            Some(folder) => folder,
            None => {
                let made = crate::private::temp_folder(&std::env::temp_dir(), prefix);
                let made = made.context("cannot make a temporary folder")?;
                self.0.get_or_init(|| made)
            }
        };
        Ok(crate::files::real(folder.path()))
    }
}
