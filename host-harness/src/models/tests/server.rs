//! A loopback HTTP server that sends the bytes it is told to.

use serde_json::Value;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

const LAST_CHUNK: &[u8] = b"0\r\n\r\n";

#[derive(Clone)]
enum Ending {
    Clean,
    Cut,
    /// Sent again and again until the client leaves.
    Repeat(String),
}

#[derive(Clone)]
pub struct Response {
    head: String,
    body: Vec<u8>,
    chunk_bytes: usize,
    ending: Ending,
}

impl Response {
    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self::status(200, "", body)
    }

    /// Each of `headers` ends in CRLF.
    pub fn status(code: u16, headers: &str, body: impl Into<Vec<u8>>) -> Self {
        let head = format!("HTTP/1.1 {code} X\r\n{headers}transfer-encoding: chunked\r\n\r\n");
        Self { head, body: body.into(), chunk_bytes: usize::MAX, ending: Ending::Clean }
    }

    /// A recorded response, head and all.
    pub fn recorded(bytes: &str) -> Self {
        Self { head: bytes.to_owned(), ..Self::ok("").then_cut() }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    pub fn in_chunks_of(self, chunk_bytes: usize) -> Self {
        Self { chunk_bytes, ..self }
    }

    pub fn then_cut(self) -> Self {
        Self { ending: Ending::Cut, ..self }
    }

    pub fn then_repeat(self, text: &str) -> Self {
        Self { ending: Ending::Repeat(text.to_owned()), ..self }
    }

    async fn write(&self, socket: &mut TcpStream) -> std::io::Result<()> {
        let chunk = |bytes: &[u8]| [format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat();
        let mut bytes = self.head.clone().into_bytes();
        bytes.extend(self.body.chunks(self.chunk_bytes).flat_map(chunk));
        if matches!(self.ending, Ending::Clean) {
            bytes.extend(LAST_CHUNK);
        }
        socket.write_all(&bytes).await?;
        match &self.ending {
            Ending::Clean => Ok(()),
            Ending::Cut => socket.shutdown().await,
            Ending::Repeat(text) => loop {
                socket.write_all(&chunk(text.as_bytes())).await?;
                tokio::time::sleep(Duration::from_millis(5)).await;
            },
        }
    }
}

#[derive(Clone)]
pub struct Received {
    /// Counts from 0.
    pub connection: usize,
    pub path: String,
    pub credentials: Vec<(String, String)>,
    pub body: Value,
}

pub struct Server {
    pub url: String,
    state: Arc<State>,
}

struct State {
    responses: Vec<Response>,
    received: Mutex<Vec<Received>>,
    hang_ups: Notify,
}

impl Server {
    /// Gives `responses` in order, and the last of them from then on.
    pub async fn start(responses: impl IntoIterator<Item = Response>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let responses = responses.into_iter().collect();
        let state = Arc::new(State { responses, received: Mutex::default(), hang_ups: Notify::new() });
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: state.clone() };
        tokio::spawn(async move {
            for connection in 0.. {
                tokio::spawn(state.clone().serve(listener.accept().await.unwrap().0, connection));
            }
        });
        server
    }

    pub fn count(&self) -> usize {
        self.state.received.lock().unwrap().len()
    }

    pub fn last(&self) -> Received {
        self.state.received.lock().unwrap().last().expect("no request arrived").clone()
    }

    pub async fn hung_up(&self) {
        self.state.hang_ups.notified().await;
    }
}

impl State {
    async fn serve(self: Arc<Self>, mut socket: TcpStream, connection: usize) {
        let mut bytes = Vec::new();
        while socket.read_buf(&mut bytes).await.is_ok_and(|count| count > 0) {
            let Some(request) = parse(&bytes, connection) else { continue };
            bytes.clear();
            let response = {
                let mut received = self.received.lock().unwrap();
                received.push(request);
                &self.responses[received.len().min(self.responses.len()) - 1]
            };
            if response.write(&mut socket).await.is_err() {
                break;
            }
        }
        self.hang_ups.notify_one();
    }
}

fn parse(bytes: &[u8], connection: usize) -> Option<Received> {
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut request = httparse::Request::new(&mut headers);
    let httparse::Status::Complete(head) = request.parse(bytes).unwrap() else { return None };
    let credentials =
        request.headers.iter().filter(|header| header.name.contains("auth") || header.name.contains("key"));
    Some(Received {
        connection,
        body: serde_json::from_slice(&bytes[head..]).ok()?,
        path: request.path?.to_owned(),
        credentials: credentials
            .map(|header| (header.name.into(), String::from_utf8_lossy(header.value).into()))
            .collect(),
    })
}
