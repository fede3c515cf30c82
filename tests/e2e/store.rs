//! The store: its format, backups, the doctor, and PostgreSQL.
