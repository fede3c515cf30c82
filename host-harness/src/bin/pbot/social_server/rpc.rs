//! The JSON-RPC envelope of `/mcp`.

use super::bodies;
use super::refusal::Result;
use serde_json::{Value, json};

pub const UPLOAD: &str = "upload_attachment";
/// Far more than an upload has.
const MAX_VALUES_IN_LARGE: usize = 1000;

pub struct Call {
    pub id: Value,
    pub name: String,
    pub arguments: Value,
}

impl Call {
    /// Fails with a JSON-RPC error.
    pub fn read(bytes: &[u8]) -> Result<Self, Value> {
        let error = |id: &Value, code: i32, message: &str| json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}});
        let mut request: Value = serde_json::from_slice(bytes)
            .map_err(|cause| error(&Value::Null, -32700, &format!("parse error: {cause}")))?;
        let id = request["id"].clone();
        let name = match (request["method"].as_str(), request["params"]["name"].as_str()) {
            (Some("tools/call"), Some(name)) => name.into(),
            (Some("tools/call"), None) => return Err(error(&id, -32602, "invalid params: `name` is missing")),
            (Some(_), _) => return Err(error(&id, -32601, "method not found: only tools/call is served")),
            (None, _) => return Err(error(&id, -32600, "invalid request: send one JSON-RPC 2.0 object")),
        };
        Ok(Self { id, name, arguments: request["params"]["arguments"].take() })
    }

    /// Only a file's content may make a body large. Many small values would take far more memory than their text.
    pub fn large(bytes: &[u8]) -> Result<Result<Self, Value>> {
        if memchr::memchr3_iter(b',', b'[', b'{', bytes).nth(MAX_VALUES_IN_LARGE).is_some() {
            return Err(bodies::too_large());
        }
        match Self::read(bytes) {
            Ok(call) if call.name != UPLOAD => Err(bodies::too_large()),
            call => Ok(call),
        }
    }
}

/// A tool's refusal is an answer too, but a failure of the server is left to HTTP.
pub fn reply(id: Value, outcome: Result<Value>) -> Result<Value> {
    let (answer, is_error) = match outcome {
        Ok(answer) => (answer, false),
        Err(refusal) if refusal.is_internal() => return Err(refusal),
        Err(refusal) => (refusal.to_json(), true),
    };
    let content = json!([{"type": "text", "text": answer.to_string()}]);
    Ok(json!({"jsonrpc": "2.0", "id": id, "result": {"content": content, "isError": is_error}}))
}
