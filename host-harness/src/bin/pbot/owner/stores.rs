//! The command line's way to a workspace's store.

use super::folder::Folder;
use super::service::Purpose;
use crate::context::Context;
use crate::failure::{Coded, Failure, Result};
use pbot::store::{OwnedElsewhere, Stores, Tenure};
use pbot::{Secrets, Storage, settings};

pub const OWNER_ELSEWHERE: &str = "OWNER_ELSEWHERE";

/// Runs `work` off the async thread, since a store blocks.
pub async fn with<T: Send + 'static>(
    context: &Context,
    work: impl FnOnce(Stores) -> anyhow::Result<T> + Send + 'static,
) -> Result<T> {
    let stores = Stores {
        workspace_root: context.root.clone(),
        workspace_file: Folder::of(&context.root).store_file(),
        library_file: settings::data_dir().coded("INVALID_SETTINGS")?.join("library/library.db"),
        settings: context.settings.store.clone(),
    };
    let outcome = tokio::task::spawn_blocking(move || work(stores)).await.coded("HOST_ERROR")?;
    outcome.map_err(|cause| {
        Failure::new(
            if cause.is::<OwnedElsewhere>() { OWNER_ELSEWHERE } else { "STORAGE_FAILED" },
            format!("{cause:#}"),
        )
    })
}

pub(super) async fn open(context: &Context, purpose: Purpose, secrets: &Secrets) -> Result<(Box<dyn Storage>, Tenure)> {
    let secrets = secrets.clone();
    with(context, move |stores| {
        stores.add_secrets(&secrets);
        if purpose == Purpose::ReadNothing { Ok((stores.library_alone()?, Tenure::default())) } else { stores.own() }
    })
    .await
}
