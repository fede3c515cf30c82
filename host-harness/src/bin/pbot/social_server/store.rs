//! The data folder, and the one thread that uses its database.
//!
//! Jobs that wait together share a commit, so a slow disk costs each of them one sync and not a queue of them.
//! No job is answered before that commit.

use super::options::Config;
use super::refusal::Result;
use super::tx::{SECOND, Tx};
use super::{expiry, files};
use anyhow::{anyhow, bail, ensure};
use rusqlite::Connection;
use serde_json::Value;
use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use tokio::sync::oneshot;

const DATABASE: &str = "social.db";
/// Each brings the schema to the next version.
const MIGRATIONS: [&str; 1] = [include_str!("schema.sql")];
const SETUP: &str = "
    PRAGMA auto_vacuum = FULL;
    PRAGMA journal_mode = WAL;
    PRAGMA journal_size_limit = 16777216;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA foreign_keys = ON;
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY;
    CREATE TEMP TABLE presence (bot TEXT, place TEXT, expires_at INTEGER, PRIMARY KEY (place, bot));
    CREATE TEMP TABLE passing_uses (name TEXT, subject TEXT, expires_at INTEGER);
    CREATE INDEX passing_uses_by_subject ON passing_uses (name, subject, expires_at);
    CREATE INDEX passing_uses_by_expiry ON passing_uses (expires_at);";
const JOBS_PER_COMMIT: usize = 64;
const IDLE_SWEEP: Duration = Duration::from_secs(60);

type Work = Box<dyn FnOnce(&Tx) -> Result<Value> + Send>;

enum Message {
    Job(Work, oneshot::Sender<Result<Value>>),
    Close(oneshot::Sender<()>),
}

#[derive(Clone)]
pub struct Store(mpsc::Sender<Message>);

impl Store {
    pub fn open(config: Arc<Config>) -> anyhow::Result<Self> {
        let lock = claim(&config.data)?;
        let database = connect(&config.data.join(DATABASE))?;
        let mut worker = Worker { database, config, swept_at: 0, _lock: lock };
        let tidied = worker.commit(Vec::new()).and_then(|_| files::remove_strays(&worker.tx()));
        tidied.map_err(|_| anyhow!("the database cannot be brought up to date"))?;
        let (sender, receiver) = mpsc::channel();
        std::thread::Builder::new().name("store".into()).spawn(move || worker.serve(&receiver))?;
        Ok(Self(sender))
    }

    /// Runs `work` whole or not at all, and answers once that is durable.
    pub async fn run(&self, work: impl FnOnce(&Tx) -> Result<Value> + Send + 'static) -> Result<Value> {
        let (reply, answer) = oneshot::channel();
        // A job that cannot be sent is dropped with its reply.
        let _ = self.0.send(Message::Job(Box::new(work), reply));
        answer.await?
    }

    pub async fn close(&self) {
        let (done, closed) = oneshot::channel();
        let _ = self.0.send(Message::Close(done));
        let _ = closed.await;
    }
}

struct Worker {
    database: Connection,
    config: Arc<Config>,
    swept_at: i64,
    _lock: File,
}

impl Worker {
    fn serve(mut self, queue: &mpsc::Receiver<Message>) {
        let mut closer = None;
        while closer.is_none() {
            let first = match queue.recv_timeout(IDLE_SWEEP) {
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
                received => received.ok(),
            };
            let (mut jobs, mut replies) = (Vec::new(), Vec::new());
            for message in first.into_iter().chain(queue.try_iter()).take(JOBS_PER_COMMIT) {
                match message {
                    Message::Job(work, reply) => {
                        jobs.push(work);
                        replies.push(reply);
                    }
                    Message::Close(done) => closer = Some(done),
                }
            }
            let outcomes = self.commit(jobs).unwrap_or_else(|refusal| {
                // This fails only if SQLite has rolled back by itself.
                let _ = self.database.execute_batch("ROLLBACK");
                vec![Err(refusal); replies.len()]
            });
            for (reply, outcome) in replies.into_iter().zip(outcomes) {
                let _ = reply.send(outcome);
            }
        }
        // The database is closed before whoever waits for that is woken.
        drop(self);
    }

    fn tx(&self) -> Tx<'_> {
        Tx { database: &self.database, config: &self.config, now: jiff::Timestamp::now().as_millisecond(), owner: "" }
    }

    fn commit(&mut self, jobs: Vec<Work>) -> Result<Vec<Result<Value>>> {
        let tx = self.tx();
        tx.run("BEGIN", [])?;
        // So no job meets anything that expired more than a second ago.
        let sweeps = (tx.now - self.swept_at).abs() >= SECOND;
        let expired_files = if sweeps { expiry::sweep(&tx)? } else { Vec::new() };
        let mut outcomes = Vec::new();
        for work in jobs {
            let keeps = |outcome: &Result<Value>| outcome.as_ref().err().is_none_or(|refusal| refusal.keeps_effects);
            match tx.attempt(|| work(&tx), keeps) {
                // After a full disk or an I/O error, SQLite may have undone the earlier jobs too.
                Err(refusal) if self.database.is_autocommit() => return Err(refusal),
                outcome => outcomes.push(outcome),
            }
        }
        tx.run("COMMIT", [])?;
        expired_files.iter().for_each(|id| files::remove(tx.config, id));
        if sweeps {
            self.swept_at = tx.now;
        }
        Ok(outcomes)
    }
}

/// Makes the folder private, and locks it against a second server.
fn claim(folder: &Path) -> anyhow::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let lock = File::open(folder)?;
    let metadata = lock.metadata()?;
    ensure!(metadata.uid() == rustix::process::geteuid().as_raw(), "it belongs to another user");
    // The server deletes files that it does not know, so it must not settle among somebody's own.
    let has_others = fs::read_dir(folder)?.flatten().any(|entry| entry.file_name() != "lost+found");
    ensure!(!has_others || folder.join(DATABASE).exists(), "it holds other files; name a new or empty folder");
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => bail!("another server is using it"),
        locked => locked?,
    }
    lock.set_permissions(Permissions::from_mode(0o700))?;
    File::options().create(true).append(true).mode(0o600).open(folder.join(DATABASE))?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder.join(files::FOLDER))?;
    lock.sync_all()?;
    Ok(lock)
}

fn connect(file: &Path) -> anyhow::Result<Connection> {
    let database = Connection::open(file)?;
    let version: u32 = database.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let Some(pending) = MIGRATIONS.get(version as usize..) else {
        bail!("a newer pbot wrote it (schema {version}; this one knows {})", MIGRATIONS.len());
    };
    database.set_prepared_statement_cache_capacity(256);
    database.execute_batch(SETUP)?;
    for (migration, next) in pending.iter().zip(version + 1..) {
        database.execute_batch(&format!("BEGIN; {migration} PRAGMA user_version = {next}; COMMIT;"))?;
    }
    Ok(database)
}
