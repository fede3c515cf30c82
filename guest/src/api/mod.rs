//! What every command shares: field declarations, validation, schemas, paging, lookup and errors.

pub mod dates;
pub mod error;
pub mod field;
pub mod lookup;
pub mod paging;
pub mod schema;
pub mod validate;
pub mod view;
