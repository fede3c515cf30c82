//! Files sent with a call. The engine takes files by path, so each lies in a private temporary folder for that one call.

use crate::failure::{Coded, Failure, Result};
use base64::Engine as _;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE};
use serde::Deserialize;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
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

/// A call that is repeated under its request key must have the same input, and so the same paths.
fn new_folder(request_key: Option<&Value>) -> std::io::Result<TempDir> {
    let mut prefix = "pbot-attached-".to_owned();
    let mut builder = tempfile::Builder::new();
    if let Some(key) = request_key.and_then(Value::as_str).filter(|key| !key.is_empty()) {
        prefix += &BASE64_URL_SAFE.encode(&Sha256::digest(format!("{} {key}", std::process::id()))[..12]);
        builder.rand_bytes(0);
    }
    builder.prefix(&prefix).permissions(PermissionsExt::from_mode(0o700)).tempdir()
}

impl Staged {
    pub fn new(uploads: Vec<Upload>, input: &mut Map<String, Value>) -> Result<Self> {
        if uploads.is_empty() {
            return Ok(Self(None));
        }
        if uploads.len() > MAX_UPLOADS {
            return Err(Failure::new("LIMIT_REACHED", format!("a call takes at most {MAX_UPLOADS} uploads")));
        }
        let folder = new_folder(input.get("requestKey")).coded("HOST_ERROR")?;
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
