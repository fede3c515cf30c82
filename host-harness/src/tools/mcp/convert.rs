//! Fitting what MCP servers offer and return to what model providers accept.

use crate::Secrets;
use crate::tools::capture::bounded;
use crate::wit::model::Image;
use crate::wit::tools::Output;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rmcp::model::{CallToolResult, ContentBlock, JsonObject, ResourceContents};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

const MAX_NAME_BYTES: usize = 64;
const MAX_TEXT_BYTES: usize = 48 << 10;
const MAX_IMAGES: usize = 4;
const MAX_IMAGE_BASE64_BYTES: usize = 5 << 20;

/// `mcp__SERVER__tool`. One that is too long or already taken ends in a digest of the real names.
pub(super) fn tool_name(server: &str, tool: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let name = format!("mcp__{server}__{tool}").replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if name.len() <= MAX_NAME_BYTES && !is_taken(&name) {
        return name;
    }
    let digest = hex::encode(Sha256::digest(format!("{server}\0{tool}")));
    format!("{name:.kept$}_{digest:.8}", kept = MAX_NAME_BYTES - 9)
}

/// Providers take only a plain object at the root, so alternatives there are merged. The server still validates.
pub(super) fn object_schema(schema: &JsonObject) -> Value {
    let original = Value::Object(schema.clone());
    let mut root = schema.clone();
    let mut parts = vec![original.clone()];
    for keyword in ["allOf", "anyOf", "oneOf"] {
        if let Some(Value::Array(branches)) = root.shift_remove(keyword) {
            parts.extend(branches);
        }
    }
    let mut properties = JsonObject::new();
    for part in &parts {
        let referred = part["$ref"].as_str().and_then(|reference| original.pointer(reference.strip_prefix('#')?));
        for (name, property) in
            [Some(part), referred].into_iter().flatten().flat_map(|p| p["properties"].as_object()).flatten()
        {
            match properties.get_mut(name) {
                Some(known) if known == property => {}
                Some(known) => *known = json!({"anyOf": [known.take(), property]}),
                None => drop(properties.insert(name.clone(), property.clone())),
            }
        }
    }
    root.retain(|keyword, value| !value.is_null() && !["$schema", "$ref", "enum", "not"].contains(&keyword.as_str()));
    root.extend([("type".into(), "object".into()), ("properties".into(), properties.into())]);
    root.into()
}

pub(super) fn output(result: CallToolResult, secrets: &Secrets) -> Output {
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    let has_text = result.content.iter().any(|block| matches!(block, ContentBlock::Text(_)));
    texts.extend(result.structured_content.filter(|_| !has_text).map(|value| value.to_string()));
    for block in result.content {
        match block {
            ContentBlock::Text(block) => texts.push(block.text),
            ContentBlock::Image(_) if images.len() == MAX_IMAGES => {
                texts.push(format!("[image left out: a result holds at most {MAX_IMAGES}]"));
            }
            ContentBlock::Image(block) => match image(block.data) {
                Some(image) => images.push(image),
                None => texts.push("[image left out: it is too large, or not PNG, JPEG, GIF or WebP]".into()),
            },
            ContentBlock::Resource(block) => texts.push(match block.resource {
                ResourceContents::TextResourceContents { uri, text, .. } => format!("[{uri}]\n{text}"),
                _ => "[binary resource left out]".into(),
            }),
            ContentBlock::ResourceLink(link) => texts.push(format!("[{}: {}]", link.name, link.uri)),
            _ => texts.push("[content left out: it is neither text nor an image]".into()),
        }
    }
    let text = if texts.is_empty() && images.is_empty() { "[no output]".into() } else { texts.join("\n") };
    Output { text: bounded(&text, MAX_TEXT_BYTES, secrets), images, failed: result.is_error == Some(true) }
}

/// The bytes decide the type, because a provider that refuses one image refuses every later turn too.
fn image(base64: String) -> Option<Image> {
    let bytes = (base64.len() <= MAX_IMAGE_BASE64_BYTES).then(|| STANDARD.decode(&base64).ok())??;
    let kind = match bytes[..] {
        [0x89, b'P', b'N', b'G', ..] => "png",
        [0xff, 0xd8, 0xff, ..] => "jpeg",
        [b'G', b'I', b'F', b'8', ..] => "gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "webp",
        _ => return None,
    };
    Some(Image { media_type: format!("image/{kind}"), base64 })
}
