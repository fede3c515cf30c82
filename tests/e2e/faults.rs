//! The real binary under faults.
