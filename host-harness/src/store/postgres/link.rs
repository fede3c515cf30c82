//! A blocking connection that gives up on a silent server, and connects again by itself.

use crate::Secrets;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::runtime::Runtime;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Config, Row, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

const TIMEOUT: Duration = Duration::from_secs(5);
/// Added to the timeout for a large request.
const BYTES_PER_SECOND: usize = 1 << 20;
const RETRY_AFTER: Duration = Duration::from_millis(100);

/// The keepalives have the server drop a vanished client, whose locks would otherwise hold up a takeover.
/// Every query has an index, which a plan made while the table was small would pass over.
const SESSION: &str = "
    SET default_transaction_isolation = 'read committed';
    SET enable_seqscan = off;
    SET jit = off;
    SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 5;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

pub struct Dial {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    pub secrets: Secrets,
    /// How long one request keeps trying.
    pub patience: Duration,
}

#[derive(Debug)]
pub struct Fault {
    pub message: String,
    /// A request was sent and never answered, so it may have been carried out.
    pub is_in_doubt: bool,
    /// Another connection may fare better.
    is_passing: bool,
}

pub struct Link {
    pub dial: Arc<Dial>,
    session: Option<Session>,
    /// The last request was answered. If not, the next gets one attempt, so that an outage holds nobody for long.
    was_up: bool,
    transaction: Transaction,
}

#[derive(Clone, Copy)]
enum Transaction {
    None,
    /// To be begun with this statement, by the next request.
    Wanted(&'static str),
    /// It ends with its connection, so no request may move to another.
    Open,
}

struct Session {
    client: Client,
    statements: HashMap<&'static str, Statement>,
    driver: Driver,
}

/// A runtime that may be dropped inside another, and that closes its connection when it is.
struct Driver(Option<Runtime>);

impl Drop for Driver {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Driver {
    fn finish<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, Fault> {
        let runtime = self.0.as_ref().expect("it is taken only on drop");
        let outcome = runtime.block_on(async { tokio::time::timeout(limit, work).await });
        Ok(outcome.map_err(|_| Fault::broken(format!("no answer in {} seconds", limit.as_secs())))??)
    }
}

impl Fault {
    fn broken(message: String) -> Self {
        Self { message, is_in_doubt: true, is_passing: true }
    }

    fn before_sending(self) -> Self {
        Self { is_in_doubt: false, ..self }
    }
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(refusal) = error.as_db_error() else {
            return Self::broken(format!("{:#}", anyhow::Error::from(error)));
        };
        let (code, message) = (refusal.code().code(), refusal.message().into());
        // A connection's end, a shutdown; then no room for a connection, a server that has become a standby.
        let is_in_doubt = code.starts_with("08") || code.starts_with("57P");
        Self { message, is_in_doubt, is_passing: is_in_doubt || ["53300", "25006"].contains(&code) }
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "PostgreSQL: {}", self.message)
    }
}

impl std::error::Error for Fault {}

impl Session {
    fn open(dial: &Dial) -> Result<Self, Fault> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let driver = Driver(Some(runtime.map_err(|cause| Fault::broken(cause.to_string()))?));
        let client = driver.finish(TIMEOUT, async {
            let (client, connection) = dial.config.connect(dial.tls.clone()).await?;
            tokio::spawn(connection);
            client.batch_execute(SESSION).await.map(|()| client)
        })?;
        Ok(Self { client, statements: HashMap::new(), driver })
    }

    fn execute(&self, script: &str) -> Result<(), Fault> {
        self.driver.finish(TIMEOUT, self.client.batch_execute(script))
    }

    fn query(&mut self, sql: &'static str, parameters: Parameters, limit: Duration) -> Result<Vec<Row>, Fault> {
        if !self.statements.contains_key(sql) {
            let statement = self.driver.finish(TIMEOUT, self.client.prepare(sql)).map_err(Fault::before_sending)?;
            self.statements.insert(sql, statement);
        }
        self.driver.finish(limit, self.client.query(&self.statements[sql], parameters))
    }
}

impl Link {
    pub fn new(dial: Arc<Dial>) -> Self {
        Self { dial, session: None, was_up: false, transaction: Transaction::None }
    }

    /// For a statement that does no harm if it runs twice.
    pub fn query(&mut self, sql: &'static str, parameters: Parameters) -> Result<Vec<Row>, Fault> {
        self.query_bulk(sql, parameters, 0).map(|(rows, _)| rows)
    }

    /// As `query`, with time to move `bytes`. Also says whether an earlier attempt went unanswered.
    pub fn query_bulk(
        &mut self,
        sql: &'static str,
        parameters: Parameters,
        bytes: usize,
    ) -> Result<(Vec<Row>, bool), Fault> {
        let limit = TIMEOUT + Duration::from_secs((bytes / BYTES_PER_SECOND) as u64);
        self.persist(|session| session.query(sql, parameters, limit))
    }

    /// Statements that together are one transaction, and do no harm if they run twice.
    pub fn execute(&mut self, script: &str) -> Result<(), Fault> {
        self.persist(|session| session.execute(script)).map(drop)
    }

    /// The requests until `end` are one transaction.
    pub fn begin(&mut self, statement: &'static str) {
        self.transaction = Transaction::Wanted(statement);
    }

    pub fn end(&mut self, statement: &str) -> Result<(), Fault> {
        let ended = if matches!(self.transaction, Transaction::Open) { self.execute(statement) } else { Ok(()) };
        self.transaction = Transaction::None;
        ended
    }

    fn persist<T>(&mut self, request: impl Fn(&mut Session) -> Result<T, Fault>) -> Result<(T, bool), Fault> {
        let (began, mut is_in_doubt) = (Instant::now(), false);
        loop {
            let had_session = self.session.is_some();
            let fault = match self.attempt(&request) {
                Ok(answer) => {
                    self.was_up = true;
                    return Ok((answer, is_in_doubt));
                }
                Err(fault) => fault,
            };
            is_in_doubt |= fault.is_in_doubt;
            if fault.is_passing {
                self.session = None;
            }
            // An old connection's failure says little, so a new one is always tried.
            let has_patience = had_session || (self.was_up && began.elapsed() < self.dial.patience);
            if !fault.is_passing || !has_patience || matches!(self.transaction, Transaction::Open) {
                self.was_up = !fault.is_passing;
                return Err(Fault { message: self.dial.secrets.mask(&fault.message), is_in_doubt, ..fault });
            }
            std::thread::sleep(RETRY_AFTER);
        }
    }

    fn attempt<T>(&mut self, request: impl Fn(&mut Session) -> Result<T, Fault>) -> Result<T, Fault> {
        let session = match (&mut self.session, self.transaction) {
            (Some(session), _) => session,
            (None, Transaction::Open) => return Err(Fault::broken("the connection was lost".into()).before_sending()),
            (unopened, _) => unopened.insert(Session::open(&self.dial).map_err(Fault::before_sending)?),
        };
        if let Transaction::Wanted(begin) = self.transaction {
            session.execute(begin).map_err(Fault::before_sending)?;
            self.transaction = Transaction::Open;
        }
        request(session)
    }
}
