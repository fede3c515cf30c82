//! JSON as other hosts write it. They cut strings at any UTF-16 unit, which leaves lone surrogates.

use super::attachment_mark;
use serde::Deserialize;
use serde::de::{Deserializer, Error, SeqAccess, Visitor};

/// A string, or a message's list of blocks, as the text that people wrote or read.
#[derive(Default)]
pub struct Content {
    pub text: String,
    pub calls_tool: bool,
}

#[derive(Deserialize)]
struct Block {
    r#type: String,
    text: Option<Content>,
    name: Option<Content>,
    attachment: Option<Attachment>,
}

#[derive(Deserialize)]
struct Attachment {
    name: Option<Content>,
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Asked for bytes, serde_json lets a lone surrogate through, and still takes a list.
        deserializer.deserialize_bytes(Self::default())
    }
}

impl<'de> Visitor<'de> for Content {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("text")
    }

    fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<Self, E> {
        Ok(Self { text: encoding_rs::UTF_8.decode_without_bom_handling(bytes).0.into_owned(), ..self })
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut blocks: A) -> Result<Self, A::Error> {
        while let Some(Block { r#type, text, name, attachment }) = blocks.next_element()? {
            let name = attachment.and_then(|attachment| attachment.name).or(name).map(|name| name.text);
            self.calls_tool |= matches!(&r#type[..], "toolCall" | "tool-call");
            let part = match &r#type[..] {
                "text" => text.unwrap_or_default().text,
                "image" | "file" => attachment_mark(r#type == "image", name.as_deref()),
                _ => continue,
            };
            if self.text.is_empty() {
                self.text = part;
            } else {
                self.text.extend(["\n", &part]);
            }
        }
        Ok(self)
    }
}

/// An ISO 8601 time, as milliseconds.
pub struct Time(pub i64);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let time = crate::api::dates::exact(&text);
        time.map(Self).ok_or_else(|| D::Error::custom("a time is not in ISO 8601 with a zone"))
    }
}
