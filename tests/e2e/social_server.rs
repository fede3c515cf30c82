//! `pbot social serve`, as a client meets it.
