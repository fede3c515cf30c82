//! Request keys: a caller that never got its reply can repeat a write without doing it twice.

use super::action::{Access, Outcome};
use crate::api::error::{Result, refuse};
use crate::api::field::{Field, Kind, Shape};
use crate::api::validate::{Writer, validate};
use crate::api::view::Plain;
use crate::kernel::Kernel;
use crate::kernel::store::decode;
use crate::kernel::text::{Text, sha256_hex};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub const REQUEST_KEY: Field = Field::new(
    "requestKey",
    Kind::Line { max: 128 },
    "Unique to this request. If you must repeat the call, use the same key, and nothing is done twice",
);

pub struct Keyed {
    key: String,
    /// Of the action and its input.
    digest: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Answered {
    digest: String,
    json: Text,
    text: Text,
    succeeded: bool,
}

/// Removes the key from `input`. Only a write needs it.
pub fn take(input: &mut Map<String, Value>, subject: &str, access: Access) -> Result<Option<Keyed>> {
    let Some(entry) = input.shift_remove_entry(REQUEST_KEY.name) else { return Ok(None) };
    let shape = Shape { required: &[], optional: &[REQUEST_KEY] };
    let args = validate(subject, shape, &[], Map::from_iter([entry]), Writer::Model)?;
    let mut fields = Value::Object(input.clone());
    fields.sort_all_objects();
    let key = args.maybe_text(&REQUEST_KEY).filter(|_| matches!(access, Access::Write));
    Ok(key.map(|key| Keyed { key: key.into(), digest: sha256_hex(format!("{subject} {fields}").as_bytes()) }))
}

impl Keyed {
    /// The result is stored in the same commit as the write.
    pub fn run_once(
        self,
        kernel: &mut Kernel,
        session: &str,
        write: impl FnOnce(&mut Kernel) -> Result<Outcome>,
    ) -> Result<Outcome> {
        let row = format!("request-key/{session}/{}", self.key);
        if let Some(first) = kernel.store.get::<Answered>(&row)? {
            if first.digest != self.digest {
                refuse!(Conflict, "requestKey {:?} was used for another request; choose a new one", self.key);
            }
            let json = decode(&row, first.json.read(&kernel.store)?.as_bytes())?;
            let view = Plain { json, text: first.text.read(&kernel.store)?.into_owned() };
            return Ok(Outcome::Done { view: Box::new(view), succeeded: first.succeeded });
        }
        let outcome = write(kernel)?;
        if let Outcome::Done { view, succeeded } = &outcome {
            let (json, text) = (Text::new(&mut kernel.store, view.json()), Text::new(&mut kernel.store, view.text()));
            kernel.store.put(row, Answered { digest: self.digest, json, text, succeeded: *succeeded });
        }
        Ok(outcome)
    }
}
