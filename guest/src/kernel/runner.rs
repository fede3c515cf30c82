//! Which loop runs an agent's cycles.

use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Runner {
    #[default]
    Builtin,
}
