//! `pbot social serve`: a Bot Social server, which shares nothing with the engine.

use crate::failure::{Failure, Result};
use std::ffi::OsString;

/// `arguments` begin with `serve`.
pub async fn run(_arguments: &[OsString]) -> Result<()> {
    Err(Failure::new("UNAVAILABLE", "this build has no server"))
}
