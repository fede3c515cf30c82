//! Files in messages. What is sent is the copy taken for the draft, so it is what a person approved.

use super::chat::{self, Chat, File};
use super::home::Home;
use super::queue::{self, Need};
use super::task::{Place, Taken, Task, sound};
use super::wire::{FileRef, Query, Trouble, parse};
use super::{envoy, fence};
use crate::api::error::{Result, refuse};
use crate::kernel::Kernel;
use crate::kernel::attachment::{absolute, decode_text};
use crate::kernel::text::{get_blob, put_blob, sha256_hex};
use crate::wit::filesystem::Zone;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

pub const MAX_FILES: usize = 5;
const MAX_BYTES: u32 = 20 << 20;
const MAX_DAILY_BYTES: u64 = 100 << 20;
const OFFICE: &str = "application/vnd.openxmlformats-officedocument";
const CREDENTIAL_WORDS: [&str; 12] = [
    "credential",
    "credentials",
    "secret",
    "secrets",
    "password",
    "passwords",
    "passwd",
    "token",
    "tokens",
    "apikey",
    "keystore",
    "auth",
];
const CREDENTIAL_NAMES: [&str; 5] = ["id_rsa", "id_ed25519", "api_key", "private_key", "service_account"];

fn media_type(name: &str) -> Option<String> {
    Some(match name.rsplit_once('.')?.1.to_lowercase().as_str() {
        "txt" => "text/plain".into(),
        "md" => "text/markdown".into(),
        "csv" => "text/csv".into(),
        "tsv" => "text/tab-separated-values".into(),
        "jpg" => "image/jpeg".into(),
        kind @ ("json" | "pdf") => format!("application/{kind}"),
        kind @ ("png" | "jpeg" | "gif" | "webp") => format!("image/{kind}"),
        "docx" => format!("{OFFICE}.wordprocessingml.document"),
        "xlsx" => format!("{OFFICE}.spreadsheetml.sheet"),
        "pptx" => format!("{OFFICE}.presentationml.presentation"),
        _ => return None,
    })
}

fn looks_like_credentials(name: &str) -> bool {
    let name = name.to_lowercase().replace(['-', ' '], "_");
    name.split(['_', '.']).any(|word| CREDENTIAL_WORDS.contains(&word))
        || CREDENTIAL_NAMES.iter().any(|known| name.contains(known))
}

/// Takes a copy of a file to send. A bot may name only one in the workspace.
pub fn admit(kernel: &mut Kernel, base: &str, path: &str, by_person: bool) -> Result<File> {
    let resolved = kernel.host.fs_resolve(&absolute(base, path))?;
    let name = resolved.path.rsplit('/').next().unwrap_or_default();
    let below_root =
        resolved.path.strip_prefix(&kernel.options.workspace_root).filter(|_| resolved.zone != Zone::Outside);
    // Outside, only the name counts, since a person's own folders and uploads often lie under a hidden one.
    if resolved.zone == Zone::Hidden || below_root.unwrap_or(name).split('/').any(|part| part.starts_with('.')) {
        refuse!(Forbidden, "files: {path} is hidden, so it is not sent");
    } else if below_root.is_none() && !by_person {
        refuse!(Forbidden, "files: {path} is outside the workspace; only the user can send it");
    } else if looks_like_credentials(name) {
        refuse!(Forbidden, "files: {path} is named like a file of credentials, so it is not sent");
    }
    let Some(mime) = media_type(name) else {
        refuse!(
            InvalidInput,
            "files: {path} is not of a type that can be sent: txt, md, csv, tsv, json, pdf, png, jpeg, gif, webp, docx, xlsx or pptx"
        )
    };
    let chunk = kernel.host.fs_read(&resolved.path, 0, MAX_BYTES + 1)?;
    if chunk.masked {
        refuse!(Forbidden, "files: {path} holds one of your keys, so it is not sent");
    } else if chunk.bytes.len() > MAX_BYTES as usize {
        refuse!(LimitReached, "files: {path} is over 20 MiB");
    }
    let (size, sha256) = (chunk.bytes.len() as u64, put_blob(&mut kernel.store, chunk.bytes));
    Ok(File { name: name.into(), mime, size, sha256, is_here: true, remote: None, error: None })
}

pub fn upload(kernel: &Kernel, home: &Home, (id, seq): &Place, index: usize) -> Result<Option<Query>> {
    let line = chat::line(kernel, id, *seq)?;
    let (file, member) = (&line.files[index], line.bot.as_ref().and_then(|bot| home.member(bot)));
    let content = BASE64_STANDARD.encode(get_blob(&kernel.store, &file.sha256)?);
    let arguments = json!({"bot_id": member.map(|member| &member.id), "name": file.name, "mime": file.mime, "content_base64": content});
    Ok((line.state == chat::State::Queued).then(|| Query::tool("upload_attachment", arguments)))
}

fn mismatch() -> Trouble {
    Trouble::Refused { code: "hash_mismatch".into(), message: "the file is not the one that its hash names".into() }
}

pub fn uploaded(kernel: &mut Kernel, (id, seq): &Place, index: usize, answer: &Value) -> Taken {
    let remote: FileRef = sound!(parse(&answer["attachment"]));
    if remote.sha256.0 != chat::line(kernel, id, *seq)?.files[index].sha256 {
        return Ok(Err(mismatch()));
    }
    chat::update_line(kernel, id, *seq, |line| line.files[index].remote = Some(remote)).map(|()| Ok(vec![]))
}

/// The files of the line that a chat is about to take in. They are fetched at once, up to a daily limit.
pub fn expect(kernel: &mut Kernel, home: &mut Home, chat: &Chat, files: &[FileRef]) -> Result<Vec<File>> {
    let mut expected = vec![];
    for (index, remote) in files.iter().take(MAX_FILES).enumerate() {
        let fits = envoy::spend(kernel, home, chat, |allowance| {
            allowance.file_bytes = allowance.file_bytes.saturating_add(remote.size);
            allowance.file_bytes <= MAX_DAILY_BYTES
        })?;
        if fits {
            queue::add(kernel, home, Need::Lasting, "", [Task::Download((chat.id.clone(), chat.lines), index)]);
        }
        let name = remote.name.replace(['/', '\\', ':'], "_");
        let name = Some(name.trim_start_matches('.')).filter(|name| !name.is_empty()).unwrap_or("file").to_owned();
        expected.push(File {
            mime: media_type(&name).unwrap_or("application/octet-stream".into()),
            name,
            size: remote.size,
            sha256: remote.sha256.0.clone(),
            is_here: false,
            remote: Some(remote.clone()),
            error: (!fits).then(|| "over 100 MiB came today, so it is fetched only when you save it".into()),
        });
    }
    Ok(expected)
}

pub fn download(kernel: &Kernel, home: &Home, (id, seq): &Place, index: usize) -> Result<Option<Query>> {
    let (chat, line) = (chat::get(kernel, id)?, chat::line(kernel, id, *seq)?);
    let member = chat.seats.iter().find_map(|seat| home.member(&seat.bot)).map(|member| &member.id);
    let remote = line.files[index].remote.as_ref().filter(|_| !line.files[index].is_here);
    Ok(remote.map(|remote| Query::tool("get_attachment", json!({"attachment_id": remote.id, "bot_id": member}))))
}

pub fn downloaded(kernel: &mut Kernel, (id, seq): &Place, index: usize, answer: &Value) -> Taken {
    let bytes = answer["content_base64"].as_str().and_then(|content| BASE64_STANDARD.decode(content).ok());
    let bytes = sound!(bytes.ok_or(Trouble::Unknown("a file's content is not Base64".into())));
    let file = &chat::line(kernel, id, *seq)?.files[index];
    if bytes.len() as u64 != file.size || file.size > MAX_BYTES.into() || sha256_hex(&bytes) != file.sha256 {
        return Ok(Err(mismatch()));
    }
    put_blob(&mut kernel.store, bytes);
    chat::update_line(kernel, id, *seq, |line| (line.files[index].is_here, line.files[index].error) = (true, None))?;
    Ok(Ok(vec![]))
}

/// A friend's file as a model reads it.
pub fn render(kernel: &Kernel, file: &File) -> Result<String> {
    let is_text = file.is_here && (file.mime.starts_with("text/") || file.mime == "application/json");
    let bytes = if is_text { get_blob(&kernel.store, &file.sha256)? } else { vec![] };
    let text = decode_text(&bytes).filter(|_| is_text);
    Ok(fence::file(&file.name, &text.unwrap_or(format!("({} bytes that are not shown)", file.size).into())))
}
