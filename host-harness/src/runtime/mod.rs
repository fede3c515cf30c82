mod events;
pub use events::{Deltas, Event};
