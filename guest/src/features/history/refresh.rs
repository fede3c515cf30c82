//! Bringing the archive up to date, which every query does first: cutting new exchanges, following
//! Personal Bot's archives in the workspace, and indexing full blocks.

use super::index::shelf::Shelf;
use super::rows::unless_fatal;
use super::sources::{file, own};
use super::{WRITE_SLICE_MS, archive, is_slice_over, warnings};
use crate::api::error::Result;
use crate::features::action::Outcome;
use crate::kernel::Kernel;
use crate::kernel::attachment::absolute;
use crate::wit::command::Fraction;
use crate::wit::filesystem::{FileKind, FsError, Metadata};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const KEY: &str = "history/watched";
const FOLDERS: [&str; 2] = [".pi/pbot/history", ".dsh/pbot/history"];

/// A file's size, and when it was modified.
type Stamp = (u64, u64);

#[derive(Clone, Serialize, Deserialize)]
struct Watched {
    stamp: Stamp,
    session: Option<u32>,
}

/// By path from the workspace root, so that a copied workspace finds its own files.
type Files = BTreeMap<String, Watched>;

/// Does one slice of the work. Gives the call's outcome if there is more, and `None` once up to date.
pub fn first(kernel: &mut Kernel) -> Result<Option<Outcome>> {
    if kernel.is_reader {
        return Ok(None);
    }
    let present = survey(kernel)?;
    let known = kernel.store.get_or_default::<Files>(KEY)?;
    let mut files = None;
    let (mut done, total) = (0, present.len() as u64);
    let mut is_over = true;
    for (path, gone) in known.iter().filter(|(path, _)| !present.contains_key(*path)) {
        let files = files.get_or_insert_with(|| Files::clone(&known));
        files.remove(path);
        warnings::set(&mut kernel.store, path, None)?;
        if let Some(number) = gone.session {
            unless_fatal(kernel.attempt(|kernel| archive::withdraw(&mut kernel.store, number, path))).map(drop)?;
            // A copy of the file may still hold the same exchanges.
            files.values_mut().filter(|copy| copy.session == gone.session).for_each(|copy| copy.stamp = (0, 0));
        }
    }
    for (path, stamp) in present {
        let watched = files.as_ref().unwrap_or(&known).get(&path);
        if watched.is_none_or(|watched| watched.stamp != stamp) {
            is_over = is_over && !(files.is_some() && is_slice_over(kernel, WRITE_SLICE_MS));
            if !is_over {
                continue;
            }
            let session = follow(kernel, &path, stamp.0, watched.and_then(|watched| watched.session))?;
            files.get_or_insert_with(|| Files::clone(&known)).insert(path, Watched { stamp, session });
        }
        done += 1;
    }
    files.map(|files| kernel.store.put(KEY.into(), files));
    if is_over && catch_up(kernel)? {
        return Ok(None);
    }
    Outcome::again(kernel, &(), (done < total).then_some(Fraction { done, total })).map(Some)
}

/// Cuts and indexes for one slice, and says whether that was all.
pub fn catch_up(kernel: &mut Kernel) -> Result<bool> {
    while own::cut_next(kernel)? || Shelf::index_next(&mut kernel.store, false)? {
        if is_slice_over(kernel, WRITE_SLICE_MS) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn survey(kernel: &mut Kernel) -> Result<BTreeMap<String, Stamp>> {
    let mut present = BTreeMap::new();
    for folder in FOLDERS {
        let place = absolute(&kernel.options.workspace_root, folder);
        let (entries, fault) = match kernel.host.fs_list(&place, "", u32::MAX) {
            Ok(entries) => (entries, None),
            Err(FsError::NotFound(_)) => (vec![], None),
            Err(FsError::Denied(why) | FsError::Changed(why) | FsError::Failed(why)) => (vec![], Some(why)),
        };
        // A folder that cannot be listed has not lost its files.
        if fault.is_some() {
            let known = kernel.store.get_or_default::<Files>(KEY)?;
            let inside = known.iter().filter(|(path, _)| path.starts_with(folder));
            present.extend(inside.map(|(path, watched)| (path.clone(), watched.stamp)));
        }
        warnings::set(&mut kernel.store, folder, fault.map(|why| file::skipped(folder, &why)))?;
        for entry in entries.into_iter().filter(|entry| entry.name.ends_with(".json") && !entry.name.starts_with('.')) {
            let found = file::through_link(kernel.host.as_ref(), &place, &entry);
            if let Some(Metadata { kind: FileKind::File, size, modified_ns }) = found {
                present.insert(format!("{folder}/{}", entry.name), (size, modified_ns));
            }
        }
    }
    Ok(present)
}

/// Returns the file's session. One that has become unreadable leaves what it last held.
fn follow(kernel: &mut Kernel, path: &str, size: u64, mut session: Option<u32>) -> Result<Option<u32>> {
    let (draft, mut warning) = file::read(kernel.host.as_ref(), &absolute(&kernel.options.workspace_root, path), size);
    if let Some(mut draft) = draft {
        draft.original = path.into();
        let merged = kernel.attempt(|kernel| {
            let number = archive::merge(&mut kernel.store, draft, Some(path))?.number;
            let former = session.filter(|_| session != number);
            former.map_or(Ok(()), |former| archive::withdraw(&mut kernel.store, former, path)).map(|()| number)
        });
        match unless_fatal(merged)? {
            Ok(number) => session = number,
            Err(why) => warning = Some(file::skipped(path, &why)),
        }
    }
    warnings::set(&mut kernel.store, path, warning).map(|()| session)
}
