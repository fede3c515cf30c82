//! `pbot web`, as a script meets it.
