//! A chat-completions server on loopback. A test answers each request by hand, or sets a rule.

use super::PATIENCE;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

type Rule = Arc<dyn Fn(&Request) -> Option<Answer> + Send + Sync>;

pub struct ModelServer {
    pub port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    arrived: Condvar,
}

#[derive(Default)]
struct State {
    rule: Option<Rule>,
    seen: Vec<Request>,
    held: Vec<Held>,
}

#[derive(Clone)]
pub struct Request {
    pub body: Arc<Value>,
    pub authorization: Option<String>,
}

/// A request that awaits the test's answer. Dropping it closes the connection.
pub struct Held {
    pub request: Request,
    stream: TcpStream,
    is_streaming: bool,
}

#[derive(Clone)]
pub enum Answer {
    /// With no finish reason, the stream is cut.
    Stream {
        deltas: Vec<Value>,
        finish: Option<&'static str>,
        usage: Option<Value>,
    },
    Status {
        code: u16,
        headers: &'static str,
        body: Value,
    },
}

/// Reports 60 uncached, 40 cached and 10 output tokens.
pub fn say(text: &str) -> Answer {
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 40}});
    Answer::Stream { deltas: vec![json!({"content": text})], finish: Some("stop"), usage: Some(usage) }
}

pub fn call(tool: &str, arguments: Value) -> Answer {
    say("").and_call(tool, arguments)
}

impl Answer {
    pub fn and_call(self, tool: &str, arguments: Value) -> Self {
        self.and_raw_call(tool, &arguments.to_string())
    }

    /// Every answer numbers its calls from 0, as some real servers do.
    pub fn and_raw_call(mut self, tool: &str, arguments: &str) -> Self {
        if let Self::Stream { deltas, finish, .. } = &mut self {
            let index = deltas.iter().filter(|delta| delta.get("tool_calls").is_some()).count();
            let function = json!({"name": tool, "arguments": arguments});
            deltas.push(json!({"tool_calls": [{"index": index, "id": format!("call_{index}"), "type": "function", "function": function}]}));
            *finish = Some("tool_calls");
        }
        self
    }

    pub fn finish(mut self, reason: Option<&'static str>) -> Self {
        if let Self::Stream { finish, .. } = &mut self {
            *finish = reason;
        }
        self
    }

    pub fn usage(mut self, reported: Option<Value>) -> Self {
        if let Self::Stream { usage, .. } = &mut self {
            *usage = reported;
        }
        self
    }

    pub fn error(code: u16, message: &str) -> Self {
        Self::Status { code, headers: "", body: json!({"error": {"message": message}}) }
    }
}

impl Request {
    pub fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().unwrap()
    }

    pub fn system(&self) -> String {
        content(&self.messages()[0])
    }

    /// The text of the last message.
    pub fn last(&self) -> String {
        content(self.messages().last().unwrap())
    }

    /// The text of every message but the system's.
    pub fn transcript(&self) -> String {
        self.messages()[1..].iter().map(content).collect::<Vec<_>>().join("\n")
    }

    pub fn tool_results(&self) -> Vec<String> {
        self.messages().iter().filter(|message| message["role"] == "tool").map(content).collect()
    }

    pub fn tool_names(&self) -> Vec<&str> {
        let tools = self.body["tools"].as_array().into_iter().flatten();
        tools.map(|tool| tool["function"]["name"].as_str().unwrap()).collect()
    }

    pub fn is_coordinator(&self) -> bool {
        self.system().starts_with("You are the coordinator")
    }

    pub fn is_compaction(&self) -> bool {
        self.system().starts_with("You condense")
    }

    /// The team member that is asked, if one is.
    pub fn member(&self) -> String {
        let transcript = self.transcript();
        let line = transcript.lines().rev().find_map(|line| line.strip_prefix("You are ")?.split_once(" ("));
        line.map(|(name, _)| name.to_owned()).unwrap_or_default()
    }
}

fn content(message: &Value) -> String {
    match &message["content"] {
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n"),
        other => other.as_str().unwrap_or_default().into(),
    }
}

impl Held {
    /// Sends some text and keeps the stream open.
    pub fn stream(&mut self, text: &str) {
        self.event(&json!({"choices": [{"index": 0, "delta": {"content": text}}]}).to_string());
    }

    fn event(&mut self, data: &str) {
        if !std::mem::replace(&mut self.is_streaming, true) {
            let _ = self
                .stream
                .write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n");
        }
        let _ = self.stream.write_all(format!("data: {data}\n\n").as_bytes());
    }

    pub fn answer(mut self, answer: Answer) {
        match answer {
            Answer::Status { code, headers, body } => {
                let head = format!(
                    "HTTP/1.1 {code} Error\r\ncontent-type: application/json\r\nconnection: close\r\n{headers}\r\n"
                );
                let _ = self.stream.write_all(format!("{head}{body}").as_bytes());
            }
            Answer::Stream { deltas, finish, usage } => {
                deltas
                    .iter()
                    .for_each(|delta| self.event(&json!({"choices": [{"index": 0, "delta": delta}]}).to_string()));
                if let Some(reason) = finish {
                    self.event(&json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}).to_string());
                    usage.iter().for_each(|usage| self.event(&json!({"choices": [], "usage": usage}).to_string()));
                    self.event("[DONE]");
                }
            }
        }
    }

    /// Sends nothing but comment lines, for as long as pbot listens.
    pub fn keep_alive_until_abandoned(mut self) {
        self.stream("");
        super::until("the request is abandoned", || self.stream.write_all(b": keep-alive\n\n").err());
    }

    /// Returns once pbot has closed the connection.
    pub fn expect_abandoned(mut self) {
        self.stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let outcome = self.stream.read(&mut [0]).map_err(|error| error.kind());
        assert!(matches!(outcome, Ok(0) | Err(std::io::ErrorKind::ConnectionReset)), "the request was never abandoned");
    }
}

impl ModelServer {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), shared: Arc::default() };
        let shared = server.shared.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = shared.clone();
                thread::spawn(move || receive(&shared, stream));
            }
        });
        server
    }

    /// Answers from now on by `rule`. A request for which it gives `None` is held for `next`.
    pub fn rule(&self, rule: impl Fn(&Request) -> Option<Answer> + Send + Sync + 'static) {
        self.shared.state.lock().unwrap().rule = Some(Arc::new(rule));
    }

    /// The oldest held request.
    #[track_caller]
    pub fn next(&self) -> Held {
        self.next_where(|_| true)
    }

    #[track_caller]
    pub fn next_where(&self, wanted: impl Fn(&Request) -> bool) -> Held {
        let position = |state: &State| state.held.iter().position(|held| wanted(&held.request));
        let state = self.shared.state.lock().unwrap();
        let (mut state, _) =
            self.shared.arrived.wait_timeout_while(state, PATIENCE, |state| position(state).is_none()).unwrap();
        let held = position(&state).map(|index| state.held.remove(index));
        drop(state);
        held.expect("the model request never came")
    }

    /// Answers the oldest held request, and returns it.
    #[track_caller]
    pub fn reply(&self, answer: Answer) -> Request {
        let held = self.next();
        let request = held.request.clone();
        held.answer(answer);
        request
    }

    /// For work with a deadline, which may pass before its request arrives.
    pub fn expect_all_abandoned(&self) {
        let held = std::mem::take(&mut self.shared.state.lock().unwrap().held);
        held.into_iter().for_each(Held::expect_abandoned);
    }

    /// Every request so far.
    pub fn seen(&self) -> Vec<Request> {
        self.shared.state.lock().unwrap().seen.clone()
    }
}

fn receive(shared: &Shared, stream: TcpStream) -> Option<()> {
    let mut reader = BufReader::new(stream.try_clone().ok()?);
    let head: Vec<String> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| {
        head.iter().filter_map(|line| line.split_once(": ")).find(|(key, _)| key.eq_ignore_ascii_case(name))
    };
    let mut body = vec![0; header("content-length")?.1.parse().ok()?];
    reader.read_exact(&mut body).ok()?;
    let authorization = header("authorization").map(|(_, value)| value.to_owned());
    let request = Request { body: Arc::new(serde_json::from_slice(&body).unwrap()), authorization };
    let held = Held { request: request.clone(), stream, is_streaming: false };
    let mut state = shared.state.lock().unwrap();
    state.seen.push(request.clone());
    match state.rule.as_ref().and_then(|rule| rule(&request)) {
        Some(answer) => {
            drop(state);
            held.answer(answer);
        }
        None => {
            state.held.push(held);
            shared.arrived.notify_all();
        }
    }
    Some(())
}
