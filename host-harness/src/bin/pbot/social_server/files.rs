//! Attachments. Their content lies beside the database, so that a large one holds up no other request.
//!
//! A file is synced before its row is committed, and deleted after its row. A crash between the two leaves a file
//! with no row, which the next start removes.

use super::arguments::{Arguments, missing, must_be};
use super::calls::{self, Kind};
use super::homes::Bot;
use super::limits::{self, Limit};
use super::lines::Line;
use super::options::Config;
use super::refusal::{Refusal, Result};
use super::tx::{DAY, Tx, iso, new_id, sha256};
use base64::prelude::{BASE64_STANDARD, Engine};
use rusqlite::params;
use serde_json::{Value, json};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

pub const FOLDER: &str = "files";
const MAX_BYTES: usize = 20 << 20;
const MAX_PER_MESSAGE: usize = 5;
const LIFE: i64 = 7 * DAY;

/// The type that a file is passed on as, whatever its sender claims.
fn mime_of(name: &str) -> Option<&'static str> {
    Some(match name.rsplit_once('.')?.1.to_ascii_lowercase().as_str() {
        "txt" => "text/plain",
        "md" => "text/markdown",
        "csv" => "text/csv",
        "tsv" => "text/tab-separated-values",
        "json" => "application/json",
        "pdf" => "application/pdf",
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "gif" => "image/gif",
        "webp" => "image/webp",
        "docx" => "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
        "xlsx" => "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
        "pptx" => "application/vnd.openxmlformats-officedocument.presentationml.presentation",
        _ => return None,
    })
}

/// A file on the disk that has no row yet.
pub struct Upload {
    pub id: String,
    size: i64,
    reference: Value,
    /// With the content's hash in place of the content.
    arguments: Arguments,
}

impl Upload {
    pub fn write(config: &Config, mut arguments: Arguments) -> Result<Self> {
        let encoded = arguments.0.remove("content_base64").ok_or_else(|| missing("content_base64"))?;
        let name = arguments.label("name")?.to_owned();
        if name.starts_with('.') || name.contains(['/', '\\']) {
            return Err(must_be("name", "a file's name, with no folder and no leading dot"));
        }
        let Some(mime) = mime_of(&name) else {
            let message = "a file must be txt, md, csv, tsv, json, pdf, png, jpeg, gif, webp, docx, xlsx or pptx";
            return Err(Refusal::new(415, "attachment_type_blocked", message));
        };
        let decoded = encoded.as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
        let content = decoded.ok_or_else(|| must_be("content_base64", "padded base64 with no line breaks"))?;
        if content.len() > MAX_BYTES {
            return Err(Refusal::new(413, "attachment_too_large", "a file may have at most 20 MiB"));
        }
        let (id, hash, folder) = (new_id("att")?, sha256(&content), config.data.join(FOLDER));
        let write = || {
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(folder.join(&id))?;
            file.write_all(&content)?;
            file.sync_all()?;
            File::open(&folder)?.sync_all()
        };
        write().inspect_err(|_| remove(config, &id))?;
        let reference = json!({"id": id, "name": name, "size": content.len(), "mime": mime, "sha256": hash});
        arguments.0.insert("content_base64".into(), hash.into());
        Ok(Self { id, size: content.len().try_into()?, reference, arguments })
    }

    pub fn record(&self, tx: &Tx) -> Result<Value> {
        calls::call(tx, "upload_attachment", Kind::Keyed, &self.arguments, || {
            let bot = Bot::own(tx, self.arguments.text("bot_id")?)?;
            limits::spend(tx, &[(Limit::UploadsPerHour, tx.owner)])?;
            let sql = "SELECT coalesce(sum(size), 0), min(expires_at) FROM attachments WHERE owner = ?";
            let (stored, first_expiry): (i64, Option<i64>) = tx.the_row(sql, [tx.owner])?;
            if stored + self.size > tx.config.most(Limit::FileMibPerHome) << 20 {
                return Err(Limit::FileMibPerHome.reached(tx, first_expiry.unwrap_or(tx.now + LIFE)));
            }
            let row = params![self.id, tx.owner, bot.id, self.size, self.reference.to_string(), tx.now + LIFE];
            tx.run("INSERT INTO attachments VALUES (?, ?, ?, ?, ?, NULL, NULL, ?)", row)?;
            Ok(json!({"attachment": self.reference, "expires_at": iso(tx.now + LIFE)}))
        })
    }
}

fn not_found() -> Refusal {
    Refusal::new(404, "attachment_not_found", "there is no such file for this bot; files are kept for 7 days")
}

/// The files that a new message names, as the server knows them.
pub fn unsent(tx: &Tx, arguments: &Arguments) -> Result<Vec<Value>> {
    let mut references = Vec::new();
    for (id, claimed) in arguments
        .list("attachments", MAX_PER_MESSAGE, "uploaded files", |file| Some((file["id"].as_str()?, &file["sha256"])))?
    {
        let sql = "SELECT reference, message IS NOT NULL FROM attachments WHERE id = ? AND owner = ?";
        let (reference, is_sent): (String, bool) = tx.row(sql, [id, tx.owner])?.ok_or_else(not_found)?;
        let reference: Value = serde_json::from_str(&reference)?;
        if is_sent || references.contains(&reference) {
            return Err(Refusal::new(409, "attachment_already_sent", "a file is sent once; upload it again"));
        }
        if !claimed.is_null() && *claimed != reference["sha256"] {
            return Err(Refusal::invalid("a file's `sha256` is not that of what was uploaded"));
        }
        references.push(reference);
    }
    Ok(references)
}

/// Ties a line's files to it, and on delivery to their reader. Their time starts again.
pub fn bind(tx: &Tx, line: &Line, reader: Option<&str>) -> Result<()> {
    for file in &line.attachments {
        let sql = "UPDATE attachments SET bot = ?, message = ?, reader = ?, expires_at = ? WHERE id = ?";
        tx.run(sql, params![line.from, line.id, reader, tx.now + LIFE, file["id"].as_str()])?;
    }
    Ok(())
}

/// The answer to `get_attachment`, but for the content.
pub fn describe(tx: &Tx, arguments: &Arguments) -> Result<Value> {
    let (id, bot) = (arguments.text("attachment_id")?, Bot::own(tx, arguments.text("bot_id")?)?);
    let sql = "SELECT reference, bot FROM attachments WHERE id = ?1 AND ?2 IN (bot, reader)";
    let (reference, from): (String, String) = tx.row(sql, [id, &bot.id])?.ok_or_else(not_found)?;
    Ok(json!({"attachment": serde_json::from_str::<Value>(&reference)?, "from": Bot::known(tx, &from)?.to_json()}))
}

pub fn open(config: &Config, reference: &Value) -> Result<File> {
    Ok(File::open(config.data.join(FOLDER).join(reference["id"].as_str().ok_or_else(not_found)?))?)
}

/// What cannot be removed now is a stray at the next start.
pub fn remove(config: &Config, id: &str) {
    let _ = fs::remove_file(config.data.join(FOLDER).join(id));
}

pub fn remove_strays(tx: &Tx) -> Result<()> {
    for entry in fs::read_dir(tx.config.data.join(FOLDER))? {
        let id = entry?.file_name().to_string_lossy().into_owned();
        if tx.count("SELECT count(*) FROM attachments WHERE id = ?", [&id])? == 0 {
            remove(tx.config, &id);
        }
    }
    Ok(())
}
