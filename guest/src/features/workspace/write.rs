//! The tools that change files: `write`, `edit` and `apply_patch`.

use super::change::Changes;
use super::disk::MAX_FILE_BYTES;
use super::patch::{self, Operation};
use super::{PATH, edit};
use crate::api::error::Result;
use crate::api::field::{Field, Kind, Shape};
use crate::api::validate::Args;
use crate::features::action::Tool;
use crate::kernel::Kernel;
use crate::turn::tool::{ToolStep, ToolUser};

const TEXT: Kind = Kind::Verbatim { max: MAX_FILE_BYTES };
const CONTENT: Field = Field::new("content", TEXT, "");
const OLD_TEXT: Field = Field::new("oldText", TEXT, "");
const NEW_TEXT: Field = Field::new("newText", TEXT, "");
const REPLACE_ALL: Field = Field::new("replaceAll", Kind::Flag, "");
const PATCH: Field = Field::new("patch", TEXT, "");

pub const WRITE: Tool = Tool {
    name: "write",
    description: "Create a file, or replace one that you have read.",
    shape: Shape { required: &[PATH, CONTENT], optional: &[] },
    writes: true,
    run: write,
};

pub const EDIT: Tool = Tool {
    name: "edit",
    description: "Replace exact text, which must occur once unless replaceAll.",
    shape: Shape { required: &[PATH, OLD_TEXT, NEW_TEXT], optional: &[REPLACE_ALL] },
    writes: true,
    run: replace,
};

pub const APPLY_PATCH: Tool = Tool {
    name: "apply_patch",
    description: "Change several files, all or nothing:\n*** Begin Patch\n*** Add File: a\n+line\n\
        *** Update File: b\n*** Move to: c (optional)\n@@\n context\n-old\n+new\n*** Delete File: d\n*** End Patch",
    shape: Shape { required: &[PATCH], optional: &[] },
    writes: true,
    run: apply_patch,
};

fn write(kernel: &mut Kernel, user: &ToolUser, args: &Args) -> Result<ToolStep> {
    let mut changes = Changes::new(kernel, user);
    changes.write(args.text(&PATH), args.text(&CONTENT))?;
    changes.finish(args.text(&CONTENT))
}

fn replace(kernel: &mut Kernel, user: &ToolUser, args: &Args) -> Result<ToolStep> {
    let (old, new, all) = (args.text(&OLD_TEXT), args.text(&NEW_TEXT), args.flag(&REPLACE_ALL));
    let mut changes = Changes::new(kernel, user);
    changes.rewrite(args.text(&PATH), |text| edit::replace(text, old, new, all))?;
    changes.finish(&format!("Replace{}:\n{old}\nWith:\n{new}", if all { " every" } else { "" }))
}

fn apply_patch(kernel: &mut Kernel, user: &ToolUser, args: &Args) -> Result<ToolStep> {
    let mut changes = Changes::new(kernel, user);
    let staged = patch::parse(args.text(&PATCH))?.iter().try_for_each(|operation| stage(&mut changes, operation));
    staged.map_err(|mut error| {
        error.message.push_str(". No file was changed.");
        error
    })?;
    changes.finish(args.text(&PATCH))
}

fn stage(changes: &mut Changes, operation: &Operation) -> Result<()> {
    match operation {
        Operation::Add { path, text } => changes.write(path, text),
        Operation::Delete { path } => changes.remove(path),
        Operation::Update { path, move_to, hunks } => {
            if !hunks.is_empty() {
                changes.rewrite(path, |text| patch::apply(text, hunks))?;
            }
            move_to.map_or(Ok(()), |target| changes.rename(path, target))
        }
    }
}
