//! `pbot backup` and `pbot restore`.

use super::args::{Options, Restore};
use crate::context::Context;
use crate::failure::{Coded, Failure, Result};
use crate::owner::{Folder, stores};
use crate::terminal;
use pbot::store::Restored;
use serde_json::json;
use std::path::PathBuf;

pub async fn back_up(context: &Context, options: &Options, folder: Option<PathBuf>) -> Result<()> {
    let folder = match folder {
        Some(folder) => std::path::absolute(folder).coded("INVALID_INPUT")?,
        None => dated(context, "")?,
    };
    let target = folder.clone();
    let rows = stores::with(context, move |stores| stores.back_up(&target)).await?;
    let shown = folder.to_string_lossy();
    let quoted = shlex::try_quote(&shown).coded("INVALID_INPUT")?;
    let text = format!("Backed up {rows} rows and your library. To restore them:\n  pbot restore {quoted}");
    terminal::print_either(options.json, &json!({"folder": shown, "rows": rows}), &text);
    Ok(())
}

pub async fn restore(
    context: &Context,
    options: &Options,
    Restore { folder, replace, library }: Restore,
) -> Result<()> {
    let lock = Folder::of(&context.root).try_lock().coded("STORAGE_FAILED")?;
    let _lock = lock.ok_or(Failure::new("CONFLICT", "this workspace is in use; run `pbot stop` first"))?;
    let aside = dated(context, "-replaced")?;
    let target = aside.clone();
    let Restored { rows, library } =
        stores::with(context, move |stores| stores.restore(&folder, replace, library, &target)).await?;
    let kept = aside.exists().then(|| aside.to_string_lossy());
    let mut text = match library {
        true => format!("Restored {rows} rows and your library."),
        false => format!("Restored {rows} rows. Your library is unchanged; --library restores it too."),
    };
    text.extend(kept.iter().map(|folder| format!("\nWhat was replaced is in {folder}")));
    terminal::print_either(options.json, &json!({"rows": rows, "library": library, "replaced": kept}), &text);
    Ok(())
}

fn dated(context: &Context, ending: &str) -> Result<PathBuf> {
    let now = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
    Ok(Folder::of(&context.root).backups().coded("STORAGE_FAILED")?.join(format!("{now}{ending}")))
}
