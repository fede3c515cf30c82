//! Specialists whose loop is a child process.
