//! A server that is down, slow, strict or senseless, and kills at every step.

use super::*;
use rustix::process::{Signal, kill_process};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

/// Stands between a home and the server, and stops at the requests that a test asks for.
struct Relay {
    url: String,
    /// A text to look for in requests, and how many such to let by first.
    trap: Arc<Mutex<Option<(&'static str, usize)>>>,
    caught: Receiver<Caught>,
}

/// Dropping it closes the home's connection.
struct Caught {
    home: TcpStream,
    request: Vec<u8>,
    server: SocketAddr,
}

impl Caught {
    /// Gives the server's answer.
    fn pass_on(&self) -> std::io::Result<Vec<u8>> {
        let (mut server, mut answer) = (TcpStream::connect(self.server)?, vec![]);
        server.write_all(&self.request)?;
        server.read_to_end(&mut answer).map(|_| answer)
    }
}

impl Relay {
    fn to(server: SocketAddr) -> Self {
        let (listener, (catch, caught)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
        let relay = Self { url: format!("http://{}", listener.local_addr().unwrap()), trap: Arc::default(), caught };
        let trap = relay.trap.clone();
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|home| _ = Self::serve(home, server, &trap, &catch))
        });
        relay
    }

    fn serve(
        home: TcpStream,
        server: SocketAddr,
        trap: &Mutex<Option<(&str, usize)>>,
        catch: &Sender<Caught>,
    ) -> Option<()> {
        let mut reader = BufReader::new(home.try_clone().ok()?);
        let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let mut body =
            vec![0; head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap_or(0)];
        reader.read_exact(&mut body).ok()?;
        let request = format!("{}\r\nconnection: close\r\n\r\n{}", head.join("\r\n"), String::from_utf8_lossy(&body));
        let mut trap = trap.lock().unwrap();
        let sprung = trap.take_if(|(needle, left)| {
            request.contains(*needle) && std::mem::replace(left, left.saturating_sub(1)) == 0
        });
        let mut caught = Caught { home, request: request.into(), server };
        if sprung.is_some() {
            catch.send(caught).ok()
        } else {
            caught.pass_on().and_then(|answer| caught.home.write_all(&answer)).ok()
        }
    }

    /// Runs `start`, and gives the request that it leads to.
    fn catch<T>(&self, needle: &'static str, skipped: usize, start: impl FnOnce() -> T) -> (Caught, T) {
        *self.trap.lock().unwrap() = Some((needle, skipped));
        let started = start();
        (self.caught.recv_timeout(PATIENCE).expect("the request never came"), started)
    }
}

/// Bob reaches the server through a relay, and Ann's Chief passes on everything.
fn relayed(flags: &[&str]) -> (SocialServer, Relay, Home, Home) {
    let server = SocialServer::start(&[flags, &UNHURRIED].concat());
    let relay = Relay::to(server.address);
    let (ann, bob) = (Home::on(&server.url, "Ann"), Home::on(&relay.url, "Bob"));
    bob.social(&["join", text(&ann.social(&["invite", "Chief"])["code"])]);
    ann.model.rule(|_| Some(say("PASS")));
    (server, relay, ann, bob)
}

fn await_states(home: &Home, chat: &str, state: &str) {
    until("the lines have settled", || {
        home.pbot(&["social", "sync"]);
        home.lines(chat).iter().all(|line| line["state"] == state || line["state"] == "received").then_some(())
    });
}

#[test]
fn killing_the_sender_or_the_server_around_each_request_delivers_each_message_once() {
    let (mut server, relay, ann, bob) = relayed(&[]);
    bob.write("note.txt", "attached");
    let mut sent = vec![];
    for (needle, skipped) in
        [("upload_attachment", 0), ("send_as_member", 0), ("decide_approval", 0), ("decide_approval", 1)]
    {
        for (has_arrived, kills_home) in [(false, true), (true, true), (true, false)] {
            sent.push(format!("line {}", sent.len()));
            let send = || bob.spawn(&["social", "send", "Ann", &sent[sent.len() - 1], "--file", "note.txt"]);
            let (caught, _command) = relay.catch(needle, skipped, send);
            if has_arrived {
                caught.pass_on().unwrap();
            }
            if kills_home {
                bob.kill_owner()
            } else {
                server.restart()
            }
            drop(caught);
            await_states(&bob, "Ann", "sent");
        }
    }
    assert_eq!(ann.heard("Bob"), sent);
}

#[test]
fn killing_the_receiver_around_each_request_takes_each_message_in_once() {
    let (_server, relay, ann, bob) = relayed(&[]);
    ann.write("note.txt", "attached");
    bob.social(&["send", "Ann", "Anything for me?"]);
    ann.social(&["sync"]);
    let mut sent = vec![];
    for (needle, skipped) in [("list_inbox", 0), ("get_attachment", 0), ("list_inbox", 1)] {
        sent.push(format!("line {}", sent.len()));
        bob.social(&["pause"]);
        ann.social(&["send", "Bob", &sent[sent.len() - 1], "--file", "note.txt"]);
        let (caught, _commands) = relay.catch(needle, skipped, || {
            let connect = bob.spawn(&["social", "connect"]);
            until("it is going again", || (bob.social(&[])["state"] != "paused").then_some(()));
            [connect, bob.spawn(&["social", "sync"]), bob.spawn(&["social", "sync"])]
        });
        caught.pass_on().unwrap();
        // One of those commands may be late, and start the next owner at once.
        let owner = bob.owner().unwrap();
        kill_process(owner, Signal::KILL).unwrap();
        until("the owner has gone", || (bob.owner() != Some(owner)).then_some(()));
        drop(caught);
        assert_eq!(bob.heard("Ann"), sent);
    }
    until("the files are here", || {
        bob.lines("Ann")[1..].iter().all(|line| line["files"][0]["here"] == true).then_some(())
    });
}

#[test]
fn a_kill_while_the_bot_answers_replays_nothing_and_a_held_draft_outlasts_one() {
    let (_server, ann, bob) = friends(&[]);
    bob.social(&["send", "Ann", "Hello?"]);
    let _cut_short = ann.asked();
    ann.kill_owner();
    ann.social(&["sync"]);
    assert_contains(&ann.pbot(&["social", "read", "Bob"]).stdout, "Chief did not answer");
    ann.social(&["answer", "Bob"]);
    assert_eq!(ann.model.reply(say("Hello")).transcript().matches("Hello?").count(), 1);
    ann.await_draft();
    ann.kill_owner();
    ann.decide(&["approve"]);
    bob.await_heard("Ann", &["Hello"]);
    assert_eq!(ann.model.seen().len(), 2);
}

#[test]
fn a_room_post_whose_answer_is_lost_goes_once_under_its_key_and_reads_unknown_without_keys() {
    for (flags, state) in [(&[][..], "sent"), (&["--without=idempotency_keys"], "unknown")] {
        let (_server, relay, ann, bob) = relayed(flags);
        [&ann, &bob].iter().for_each(|home| drop(home.social(&["room", "123456"])));
        bob.social(&["enter", "Room 123456"]);
        bob.social(&["auto", "Room 123456", "on"]);
        bob.model.rule(|_| Some(say("PASS")));
        let (caught, send) = relay.catch("/messages", 0, || bob.spawn(&["social", "send", "Room 123456", "@all once"]));
        caught.pass_on().unwrap();
        drop(caught);
        send.finish().exited(i32::from(state == "unknown"));
        await_states(&bob, "Room 123456", state);
        assert_eq!(ann.heard("Room 123456"), ["@all once"]);
    }
}

#[test]
fn a_server_that_is_down_senseless_or_strict_shows_as_a_status_and_loses_nothing() {
    let (mut server, ann, bob) = friends(&[]);
    server.kill();
    assert_eq!(bob.social(&["send", "Ann", "one"])["state"], "queued");
    assert_contains(&bob.refused(&["social", "invite", "Chief"], "UNAVAILABLE"), "cannot be reached");
    until("the status says why", || {
        bob.pbot(&["social"]).stdout.contains("the server cannot be reached").then_some(())
    });
    server.flags = vec!["--limit=sends_per_minute=1".into()];
    server.restart();
    await_states(&bob, "Ann", "sent");
    assert_contains(text(&bob.social(&["send", "Ann", "two"])["reason"]), "asks for a wait");
    assert_eq!((&bob.social(&["sync"])["state"], ann.heard("Bob").len()), (&json!("trouble"), 1));

    let (_server, relay, ann, bob) = relayed(&[]);
    let ok = "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n";
    let answers = [
        format!("{ok}<html>"),
        format!(r#"{ok}{{"result":{{"content":[{{"text":"{{}}"}}]}}}}"#),
        "HTTP/1.1 502 Bad Gateway\r\nconnection: close\r\n\r\n".into(),
    ];
    for (answer, line) in answers.iter().zip(["one", "two", "three"]) {
        let (mut caught, send) = relay.catch("send_as_member", 0, || bob.spawn(&["social", "send", "Ann", line]));
        caught.pass_on().unwrap();
        caught.home.write_all(answer.as_bytes()).unwrap();
        drop(caught);
        assert_contains(&send.finish().exited(0).stdout, "no usable answer");
        await_states(&bob, "Ann", "sent");
    }
    assert_eq!(ann.heard("Bob"), ["one", "two", "three"]);
    until("it is well again", || (bob.social(&["sync"])["state"] == "connected").then_some(()));
}
