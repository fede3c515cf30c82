//! `pbot web`: the management page.

use crate::cli::Options;
use crate::context::Context;
use crate::failure::{Failure, Result};

#[derive(clap::Args)]
pub struct Web {}

pub async fn run(_: Context, _: &Options, _: Web) -> Result<()> {
    Err(Failure::new("UNAVAILABLE", "this build has no page"))
}
