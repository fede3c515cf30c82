//! Files sent with a call. The engine takes files by path, so each lies in a private temporary folder for that one call.

use crate::failure::{Coded, Failure, Result};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use tempfile::TempDir;

const MAX_UPLOADS: usize = 32;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Upload {
    /// The field of the input that gets the file's path. If it holds a list, the path is added to that.
    field: String,
    name: String,
    base64: String,
}

/// Dropping it deletes the files.
pub struct Staged(Option<TempDir>);

impl Staged {
    pub fn new(uploads: Vec<Upload>, input: &mut Map<String, Value>) -> Result<Self> {
        if uploads.is_empty() {
            return Ok(Self(None));
        }
        if uploads.len() > MAX_UPLOADS {
            return Err(Failure::new("LIMIT_REACHED", format!("a call takes at most {MAX_UPLOADS} uploads")));
        }
        let private = PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("pbot-attached-").permissions(private).tempdir();
        let folder = folder.coded("HOST_ERROR")?;
        for (index, Upload { field, name, base64 }) in uploads.into_iter().enumerate() {
            let invalid = |problem: &str| Failure::new("INVALID_INPUT", format!("uploads[{index}]: {problem}"));
            let name = Path::new(&name).file_name().ok_or_else(|| invalid("name must be a file's name"))?;
            let bytes = BASE64_STANDARD.decode(base64).map_err(|_| invalid("base64 is not valid"))?;
            // A folder each, since two may share a name.
            let own = folder.path().join(index.to_string());
            let path = own.join(name);
            let written = std::fs::create_dir(&own).and_then(|()| std::fs::write(&path, bytes));
            written.map_err(|cause| invalid(&format!("cannot be stored: {cause}")))?;
            match input.entry(field).or_insert(Value::Null) {
                Value::Array(paths) => paths.push(path.to_string_lossy().into()),
                single => *single = path.to_string_lossy().into(),
            }
        }
        Ok(Self(Some(folder)))
    }

    /// Has a failure name the files as their sender did.
    pub fn explain(&self, mut failure: Failure) -> Failure {
        for folder in
            self.0.iter().flat_map(|folder| (0..MAX_UPLOADS).map(|index| folder.path().join(index.to_string())))
        {
            failure.message = failure.message.replace(&format!("{}/", folder.display()), "");
        }
        failure
    }
}
