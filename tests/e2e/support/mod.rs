mod model;
mod pty;
mod world;

pub use model::{Answer, Held, ModelServer, Request, call, say};
pub use pty::Terminal;
pub use serde_json::{Value, json};
pub use world::{PBOT, World, component};

use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};
use tokio::net::TcpSocket;

/// Only a test that is failing ever waits this long. One that passes may compile a component on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(240);

/// Polls until `probe` gives something.
pub fn until<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A port that refuses connections, and that no other test is given while the socket lives.
pub fn reserve_port() -> (SocketAddr, TcpSocket) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    (socket.local_addr().unwrap(), socket)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}"))
}

/// The value at `pointer` in each item of a list.
pub fn each(list: &Value, pointer: &str) -> Vec<Value> {
    let items = list.as_array().unwrap_or_else(|| panic!("not a list: {list}"));
    items.iter().map(|item| item.pointer(pointer).cloned().unwrap_or_default()).collect()
}

/// Asserts that `actual` has at least the fields of `expected`, at any depth. Lists must be as long.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    fn has(actual: &Value, expected: &Value) -> bool {
        match (actual, expected) {
            (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(name, value)| has(&actual[name], value)),
            (Value::Array(items), Value::Array(wanted)) => {
                items.len() == wanted.len() && items.iter().zip(wanted).all(|(item, wanted)| has(item, wanted))
            }
            _ => actual == expected,
        }
    }
    assert!(has(actual, &expected), "expected {expected:#}\nin {actual:#}");
}

#[track_caller]
pub fn assert_contains(haystack: &str, needle: &str) {
    assert!(haystack.contains(needle), "expected {needle:?} in:\n{haystack}");
}
