//! The real server on loopback, and homes that speak the protocol to it.

use crate::support::{PATIENCE, PBOT, Value, json, reserve_port, text, until};
use rustix::process::{Pid, Signal, kill_process};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use tokio::net::TcpSocket;

/// Dropping it kills it.
pub struct SocialServer {
    pub url: String,
    pub data: PathBuf,
    /// Flags for the next start, besides `--port` and `--data`.
    pub flags: Vec<String>,
    pub address: SocketAddr,
    child: Option<Child>,
    /// Keeps the port while the server is down.
    _reservation: TcpSocket,
    _folder: tempfile::TempDir,
}

pub fn serve_command() -> Command {
    let mut command = Command::new(PBOT);
    command.args(["social", "serve"]).env_clear().stdin(Stdio::null()).stdout(Stdio::piped());
    command
}

pub fn first_line(child: &mut Child) -> String {
    BufReader::new(child.stdout.take().unwrap()).lines().next().expect("the server did not start").unwrap()
}

impl SocialServer {
    /// It is listening once this returns.
    pub fn start(flags: &[&str]) -> Self {
        let (folder, (address, reservation)) = (tempfile::tempdir().unwrap(), reserve_port());
        let mut server = Self {
            url: format!("http://{address}"),
            data: folder.path().join("data"),
            flags: flags.iter().map(|flag| flag.to_string()).collect(),
            address,
            child: None,
            _reservation: reservation,
            _folder: folder,
        };
        server.restart();
        server
    }

    /// Kills it if it is running, and starts it on the same port and data.
    pub fn restart(&mut self) {
        self.kill();
        let mut command = serve_command();
        command.arg(format!("--port={}", self.address.port())).arg("--data").arg(&self.data).args(&self.flags);
        assert_eq!(first_line(self.child.insert(command.spawn().unwrap())), self.url);
    }

    pub fn kill(&mut self) {
        self.stop(Signal::KILL);
    }

    /// `None` if it was not running.
    pub fn stop(&mut self, signal: Signal) -> Option<ExitStatus> {
        let mut child = self.child.take()?;
        kill_process(Pid::from_child(&child), signal).unwrap();
        Some(until("the server ends", || child.try_wait().unwrap()))
    }

    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.data.join("social.db")).unwrap()
    }

    /// Restarts it with every stored time moved back.
    pub fn pass_minutes(&mut self, minutes: i64) {
        self.kill();
        let sql = "SELECT group_concat(format('UPDATE %s SET %s = %s - %d', t.name, c.name, c.name, ?), ';')
                   FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table' AND c.name GLOB '*_at'";
        let updates: String = self.database().query_row(sql, [minutes * 60_000], |row| row.get(0)).unwrap();
        self.database().execute_batch(&format!("BEGIN; {updates}; COMMIT")).unwrap();
        self.restart();
    }

    pub fn onboard(&self, name: &str, headers: &str) -> Reply {
        let body = json!({"display_name": name}).to_string();
        request(self.address, "POST /v1/onboard/flybot", headers, &body).unwrap()
    }

    /// A home with one member, Chief.
    pub fn home(&self, name: &str) -> Home {
        let made = self.onboard(name, "").expect(201);
        let (token, id) = (text(&made["connector"]["token"]).into(), text(&made["home"]["bot_id"]).into());
        Home { address: self.address, token, id, bot: String::new(), handle: String::new() }.member("Chief")
    }

    /// Bob has joined Alice's invite. Also gives their relationship's id.
    pub fn friends(&self) -> (Home, Home, Value) {
        let (alice, bob) = (self.home("Alice"), self.home("Bob"));
        let relationship = bob.join(&alice.invite()).unwrap()["relationship_id"].take();
        (alice, bob, relationship)
    }

    /// Friends who both have auto-approve on.
    pub fn trusting_friends(&self) -> (Home, Home) {
        let (alice, bob, id) = self.friends();
        for home in [&alice, &bob] {
            home.confirm("set_auto_approve", json!({"relationship_id": id, "auto_approve_chat": true})).unwrap();
        }
        (alice, bob)
    }
}

impl Drop for SocialServer {
    fn drop(&mut self) {
        self.kill();
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Reply {
    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{self:?}");
        serde_json::from_str(&self.body).unwrap()
    }

    #[track_caller]
    pub fn refused(self, status: u16, code: &str) -> Value {
        refused(Err(self.expect(status)["error"].take()), code)
    }
}

/// `target` is a method and a path, and each of `headers` ends in CRLF. Fails unless the whole reply arrives.
pub fn request(address: SocketAddr, target: &str, headers: &str, body: &str) -> io::Result<Reply> {
    let length = body.len();
    exchange(address, target, &format!("Content-Type: application/json\r\nContent-Length: {length}\r\n{headers}"), body)
}

pub fn exchange(address: SocketAddr, target: &str, headers: &str, body: &str) -> io::Result<Reply> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(
        format!("{target} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n{headers}\r\n{body}").as_bytes(),
    )?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply)?;
    let is_whole = |(head, body): &(&str, &str)| head.contains(&format!("content-length: {}", body.len()));
    let (head, body) = reply.split_once("\r\n\r\n").filter(is_whole).ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok(Reply { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() })
}

/// A tool's answer or its error.
pub type Outcome = Result<Value, Value>;

#[track_caller]
pub fn refused(outcome: Outcome, code: &str) -> Value {
    let error = outcome.expect_err(code);
    assert_eq!(error["code"], code, "{error}");
    assert!(error["message"].is_string());
    error
}

pub fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

/// A home, acting as one of its members.
#[derive(Clone)]
pub struct Home {
    address: SocketAddr,
    pub token: String,
    pub id: String,
    pub bot: String,
    pub handle: String,
}

impl Home {
    pub fn member(&self, name: &str) -> Self {
        let made = self.call("add_home_member", json!({"home": self.id, "name": name, "display_name": name})).unwrap();
        Self { bot: text(&made["bot_id"]).into(), handle: text(&made["handle"]).into(), ..self.clone() }
    }

    pub fn authorization(&self) -> String {
        format!("Authorization: Bearer {}\r\n", self.token)
    }

    /// `target` is a method and what follows `/v1/face-rooms`.
    pub fn try_room(&self, target: &str, body: Value) -> io::Result<Reply> {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        request(self.address, &target.replacen(' ', " /v1/face-rooms", 1), &self.authorization(), &body)
    }

    pub fn room(&self, target: &str, body: Value) -> Reply {
        self.try_room(target, body).unwrap()
    }

    /// Gives the room's id.
    pub fn enter(&self, code: &str) -> String {
        text(&self.room("POST /join", json!({"code": code, "bots": [self.handle]})).expect(200)["room_id"]).into()
    }

    pub fn room_lines(&self, room: &str) -> Vec<String> {
        let room = self.room(&format!("GET /{room}?after=&as={}", self.handle), Value::Null).expect(200);
        let events = room["events"].as_array().unwrap().iter();
        events.filter_map(|event| event["untrusted_content"]["text"].as_str().map(String::from)).collect()
    }

    pub fn try_call(&self, name: &str, arguments: Value) -> io::Result<Outcome> {
        let call = json!({"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": {"name": name, "arguments": arguments}});
        let reply = request(self.address, "POST /mcp", &self.authorization(), &call.to_string())?.expect(200);
        assert_eq!(reply["id"], 7);
        let answer = serde_json::from_str(text(&reply["result"]["content"][0]["text"])).unwrap();
        Ok(if reply["result"]["isError"] == true { Err(answer) } else { Ok(answer) })
    }

    pub fn call(&self, name: &str, arguments: Value) -> Outcome {
        self.try_call(name, arguments).unwrap()
    }

    /// Both steps of a two-step tool.
    pub fn confirm(&self, name: &str, arguments: Value) -> Outcome {
        let first = self.call(name, arguments.clone())?;
        assert_eq!(first["status"], "confirmation_required");
        self.call(name, with(arguments, json!({"confirm_code": first["confirm_code"]})))
    }

    /// A tool that takes only this bot's id.
    pub fn ask(&self, name: &str) -> Value {
        self.call(name, json!({"bot_id": self.bot})).unwrap()
    }

    pub fn invite(&self) -> Value {
        let chat = ["chat.public"];
        let terms = json!({"max_uses": 1, "expires_in_hours": 168, "offered_capabilities": chat, "requested_capabilities": chat});
        self.call("create_invite", with(terms, json!({"bot_id": self.bot, "auto_accept": true}))).unwrap()
    }

    pub fn join(&self, invite: &Value) -> Outcome {
        self.call("join_invite", json!({"code": invite["code"], "from_bot_id": self.bot}))
    }

    pub fn send(&self, to: &Home, text: &str) -> Outcome {
        self.send_with(to, text, json!({}))
    }

    pub fn send_with(&self, to: &Home, text: &str, more: Value) -> Outcome {
        self.call("send_as_member", with(json!({"from_bot_id": self.bot, "to": to.handle, "text": text}), more))
    }

    pub fn decide(&self, message: &Value, decision: &str) -> Outcome {
        self.confirm("decide_approval", json!({"approval_id": message["approval_id"], "decision": decision}))
    }

    /// Every event of one type, over all pages.
    pub fn events(&self, event_type: &str) -> Vec<Value> {
        let (mut found, mut cursor) = (Vec::new(), json!(0));
        loop {
            let page =
                self.call("list_inbox", json!({"bot_id": self.bot, "since_cursor": cursor, "peek": true})).unwrap();
            if page["next_cursor"] == cursor {
                return found;
            }
            found.extend(
                page["events"].as_array().unwrap().iter().filter(|event| event["event_type"] == event_type).cloned(),
            );
            cursor = page["next_cursor"].clone();
        }
    }

    /// The text of each direct message.
    pub fn received(&self) -> Vec<String> {
        let unfence = |event: &Value| {
            let lines: Vec<_> = text(&event["untrusted_content"]).lines().collect();
            assert_eq!(lines.len(), 3);
            text(&serde_json::from_str::<Value>(lines[1]).unwrap()["text"]).into()
        };
        self.events("message.received").iter().map(unfence).collect()
    }
}
