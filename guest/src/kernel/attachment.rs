//! Files and images in a conversation. Their bytes are stored when they are admitted.

use super::Kernel;
use super::board::fenced;
use super::record::Piece;
use super::store::Store;
use super::text::{Text, get_blob, put_blob};
use crate::api::error::{Result, refuse};
use crate::wit::filesystem::FileKind;
use crate::wit::model::Image;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use std::path::Path;

const MAX_TEXT_BYTES: usize = 1 << 20;
/// The least that any supported provider takes.
pub const MAX_IMAGE_BYTES: usize = 5 << 20;
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

#[derive(Clone, Serialize, Deserialize)]
pub struct Attachment {
    pub name: String,
    pub content: Content,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Content {
    Text(Text),
    Image { media_type: String, blob: String },
}

/// `path` itself if it is absolute, or else under `base`.
pub fn absolute(base: &str, path: &str) -> String {
    Path::new(base).join(path).to_string_lossy().into_owned()
}

pub fn image_type(bytes: &[u8]) -> Option<&'static str> {
    infer::get(bytes).map(|kind| kind.mime_type()).filter(|media_type| IMAGE_TYPES.contains(media_type))
}

/// `bytes` as text, if they are any. A byte order mark is honoured and dropped.
pub fn decode_text(bytes: &[u8]) -> Option<std::borrow::Cow<'_, str>> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    (!malformed && !text.contains('\0')).then_some(text)
}

impl Attachment {
    /// The pieces of a message: its text unless that is blank, and its files, relative to `base`.
    pub fn message(kernel: &mut Kernel, text: &str, base: &str, files: &[&str]) -> Result<Vec<Piece>> {
        let text = (!text.trim().is_empty()).then(|| Ok(Piece::text(&mut kernel.store, text)));
        text.into_iter()
            .chain(files.iter().map(|path| Self::admit(kernel, base, path).map(Piece::Attachment)))
            .collect()
    }

    fn admit(kernel: &mut Kernel, base: &str, path: &str) -> Result<Self> {
        let resolved = kernel.host.fs_resolve(&absolute(base, path))?.path;
        match kernel.host.fs_stat(&resolved)? {
            None => refuse!(NotFound, "files: {path} does not exist (looked for {resolved})"),
            Some(found) if found.kind == FileKind::Directory => {
                refuse!(InvalidInput, "files: {path} is a directory; attach the files in it one by one")
            }
            Some(_) => {}
        }
        let bytes = kernel.host.fs_read(&resolved, 0, MAX_IMAGE_BYTES as u32 + 1)?.bytes;
        if let Some(media_type) = image_type(&bytes) {
            return Self::image(&mut kernel.store, path, media_type, bytes);
        }
        if bytes.len() > MAX_TEXT_BYTES {
            refuse!(LimitReached, "files: {path} is over 1 MiB; name it in the message, to be read in pages");
        }
        let Some(text) = decode_text(&bytes) else {
            refuse!(InvalidInput, "files: {path} is neither UTF-8 text nor a PNG, JPEG, GIF or WebP image");
        };
        Ok(Self { name: path.into(), content: Content::Text(Text::new(&mut kernel.store, text)) })
    }

    pub fn image(store: &mut Store, name: &str, media_type: &str, bytes: Vec<u8>) -> Result<Self> {
        if bytes.len() > MAX_IMAGE_BYTES {
            refuse!(LimitReached, "the image {name} is over 5 MiB; scale it down");
        }
        let content = Content::Image { media_type: media_type.into(), blob: put_blob(store, bytes) };
        Ok(Self { name: name.into(), content })
    }

    pub fn render(&self, store: &Store) -> Result<String> {
        Ok(match &self.content {
            Content::Text(text) => format!("Attached file {}:\n{}", self.name, fenced(&text.read(store)?)),
            Content::Image { .. } => format!("Attached image {}", self.name),
        })
    }

    pub fn picture(&self, store: &Store) -> Result<Option<Image>> {
        let Content::Image { media_type, blob } = &self.content else { return Ok(None) };
        Ok(Some(Image { media_type: media_type.clone(), base64: BASE64_STANDARD.encode(get_blob(store, blob)?) }))
    }
}
