//! `history import`: other hosts' files, taken in for good.

use super::index::shelf::Shelf;
use super::rows::unless_fatal;
use super::sources::file::{self, UNKNOWN};
use super::{WRITE_SLICE_MS, archive, is_slice_over, resumed, warnings};
use crate::api::error::{Error, Result, refuse};
use crate::api::field::{Field, Kind};
use crate::api::view::{Show, count};
use crate::features::action::{Action, Call, Callers, Outcome};
use crate::kernel::Kernel;
use crate::kernel::attachment::absolute;
use crate::wit::command::Fraction;
use crate::wit::filesystem::{FileKind, Metadata};
use serde::{Deserialize, Serialize};

const MAX_FILES: usize = 100_000;
const MAX_WARNINGS: usize = 1000;
const ENDINGS: [&str; 4] = [".json", ".jsonl", ".zstd", ".zst"];

const PATHS: Field = Field::new(
    "paths",
    Kind::List { item: &Kind::PATH, min: 1, max: MAX_FILES },
    "Files or folders, absolute or from the workspace root",
);

pub const IMPORT: Action =
    Action::new("import", "Add Personal Bot archives, pi sessions and dsh session logs.", &[PATHS], &[], import)
        .callers(Callers::Human);

#[derive(Default, Serialize, Deserialize)]
struct Import {
    /// Yet to be listed.
    folders: Vec<String>,
    /// Yet to be read, with their sizes. The next is last.
    files: Vec<(String, u64)>,
    total_bytes: u64,
    report: Report,
}

#[derive(Default, Serialize, Deserialize)]
struct Report {
    /// Read, in whole or in part.
    files: u32,
    skipped: u32,
    /// Exchanges that were new or had changed.
    added: u32,
    warnings: Vec<String>,
}

impl Show for Report {
    fn show(&self) -> String {
        let (added, files) = (count(self.added, "exchange"), count(self.files, "file"));
        let skipped = if self.skipped > 0 { format!(" Skipped {}.", count(self.skipped, "file")) } else { "".into() };
        format!("Added {added} from {files}.{skipped}{}", warnings::show(&self.warnings))
    }
}

impl Report {
    fn warn(&mut self, warning: String) {
        match self.warnings.len() {
            ..MAX_WARNINGS => self.warnings.push(warning),
            MAX_WARNINGS => self.warnings.push("and more, which are not listed".into()),
            _ => {}
        }
    }

    fn skip(&mut self, path: &str, why: &str) {
        self.skipped += 1;
        self.warn(file::skipped(path, why));
    }
}

fn import(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let mut import = resumed(call)?.map_or_else(|| Import::of(kernel, &call.args.texts(&PATHS)), Ok)?;
    while import.step(kernel)? {
        if is_slice_over(kernel, WRITE_SLICE_MS) {
            let (total, left) = (import.total_bytes, import.files.iter().map(|(_, size)| size).sum::<u64>());
            return Outcome::again(kernel, &import, Some(Fraction { done: total.saturating_sub(left), total }));
        }
    }
    let mut report = import.report;
    if report.files + report.skipped == 0 {
        report.warn("there is no file in the folders given".into());
    }
    Ok(Outcome::Done { succeeded: report.files > 0, view: Box::new(report) })
}

/// The format version in the name of a dsh log.
fn log_version(name: &str) -> Option<u32> {
    let version = name.strip_prefix("session.")?.trim_end_matches(".zstd").strip_suffix("jsonl")?;
    if version.is_empty() { Some(0) } else { version.strip_prefix('v')?.strip_suffix('.')?.parse().ok() }
}

impl Import {
    fn of(kernel: &Kernel, paths: &[&str]) -> Result<Self> {
        let mut import = Self::default();
        for given in paths.iter().rev() {
            let path = kernel.host.fs_resolve(&absolute(&kernel.options.workspace_root, given))?.path;
            match kernel.host.fs_stat(&path)? {
                None => refuse!(NotFound, "paths: {given} does not exist (looked for {path}), so nothing was imported"),
                Some(Metadata { kind: FileKind::Directory, .. }) => import.folders.push(path),
                Some(Metadata { size, .. }) => import.queue(path, size),
            }
        }
        Ok(import)
    }

    fn queue(&mut self, path: String, size: u64) {
        self.total_bytes += size;
        self.files.push((path, size));
    }

    /// Says whether there was anything left to do.
    fn step(&mut self, kernel: &mut Kernel) -> Result<bool> {
        if let Some(folder) = self.folders.pop() {
            self.list(kernel, &folder)?;
        } else if !Shelf::index_next(&mut kernel.store, !self.files.is_empty())? {
            let Some((path, size)) = self.files.pop() else { return Ok(false) };
            self.read(kernel, &path, size)?;
        }
        Ok(true)
    }

    /// A link to a folder is not followed, since it could lead back.
    fn list(&mut self, kernel: &Kernel, folder: &str) -> Result<()> {
        let entries = kernel.host.fs_list(folder, "", u32::MAX).unwrap_or_else(|cause| {
            self.report.skip(folder, &Error::from(cause).message);
            vec![]
        });
        let newest_log = entries.iter().filter_map(|entry| log_version(&entry.name)).max();
        for entry in entries.iter().rev() {
            let (path, name) = (absolute(folder, &entry.name), entry.name.to_lowercase());
            let is_outdated = log_version(&entry.name).is_some_and(|version| Some(version) < newest_log);
            if entry.metadata.kind == FileKind::Directory {
                self.folders.push(path);
            } else if !name.starts_with('.') && !is_outdated {
                match file::through_link(kernel.host.as_ref(), folder, entry) {
                    Some(Metadata { kind: FileKind::File, size, .. })
                        if ENDINGS.iter().any(|end| name.ends_with(end)) =>
                    {
                        self.queue(path, size);
                    }
                    _ => self.report.skip(&path, UNKNOWN),
                }
            }
        }
        if self.files.len() + self.folders.len() > MAX_FILES {
            refuse!(
                LimitReached,
                "paths: there are over {MAX_FILES} files, so none was imported; name smaller folders"
            );
        }
        Ok(())
    }

    fn read(&mut self, kernel: &mut Kernel, path: &str, size: u64) -> Result<()> {
        let (draft, warning) = file::read(kernel.host.as_ref(), path, size);
        warning.into_iter().for_each(|warning| self.report.warn(warning));
        let merged = draft.map(|draft| kernel.attempt(|kernel| archive::merge(&mut kernel.store, draft, None)));
        match merged.map(unless_fatal).transpose()? {
            Some(Ok(merged)) => {
                (self.report.files, self.report.added) = (self.report.files + 1, self.report.added + merged.added)
            }
            Some(Err(why)) => self.report.skip(path, &why),
            None => self.report.skipped += 1,
        }
        Ok(())
    }
}
