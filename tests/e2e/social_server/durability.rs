//! Kills, replays, and what is left once everything has expired.

use super::SocialServer;
use super::support::{refused, request, with};
use crate::support::{Value, json, until};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

#[test]
fn a_replay_after_a_kill_gives_the_first_answer() {
    let mut server = SocialServer::start(&[]);
    let (alice, bob) = (server.home("Alice"), server.home("Bob"));
    let keyed = |arguments: Value| with(arguments, json!({"idempotency_key": "k"}));
    let invite = keyed(json!({"bot_id": alice.bot, "auto_accept": true}));
    let invited = alice.call("create_invite", invite.clone()).unwrap();
    let join = keyed(json!({"code": invited["code"], "from_bot_id": bob.bot}));
    let joined = bob.call("join_invite", join.clone()).unwrap();
    let send = keyed(json!({"from_bot_id": bob.bot, "to": alice.bot, "text": "Once."}));
    let sent = bob.call("send_as_member", send.clone()).unwrap();
    let decision = keyed(json!({"approval_id": sent["message"]["approval_id"], "decision": "approved"}));
    let decided = bob.confirm("decide_approval", decision.clone()).unwrap();
    let (room, line) = (bob.enter("123456"), keyed(json!({"bot_id": bob.bot, "text": "Once."})));
    let post = |room: &str| bob.room(&format!("POST /{room}/messages"), line.clone());
    let posted = post(&room).expect(202);

    server.restart();
    assert_eq!(alice.call("create_invite", invite), Ok(invited));
    assert_eq!(bob.call("join_invite", join), Ok(joined));
    assert_eq!(bob.call("send_as_member", send), Ok(sent));
    assert_eq!(
        bob.call("decide_approval", with(decision.clone(), json!({"confirm_code": "spent"}))),
        Ok(decided.clone())
    );
    assert_eq!(bob.call("decide_approval", decision.clone()), Ok(decided));
    refused(bob.call("decide_approval", with(decision, json!({"decision": "rejected"}))), "idempotency_conflict");
    assert_eq!(post(&room).expect(202), posted);
    post(&bob.enter("654321")).refused(409, "idempotency_conflict");
    assert_eq!(alice.received(), ["Once."]);
}

#[test]
fn kills_amid_traffic_lose_and_double_nothing() {
    const LINES: usize = 40;
    let mut server = SocialServer::start(&["--limit=sends_per_minute=999", "--limit=sends_per_hour=999"]);
    let (alice, bob, _) = server.friends();
    let room = alice.enter("123456");
    bob.enter("123456");
    let lines: Vec<_> = (0..LINES).map(|number| format!("Line {number}")).collect();
    let answered = AtomicUsize::new(0);
    let call = |name: &str, arguments: Value| {
        let answer = until("the server answers", || bob.try_call(name, arguments.clone()).ok());
        answered.fetch_add(1, SeqCst);
        answer.unwrap()
    };
    let approve = |id: &Value| {
        let decision = json!({"approval_id": id, "decision": "approved", "idempotency_key": id});
        let code = call("decide_approval", decision.clone())["confirm_code"].take();
        assert_eq!(call("decide_approval", with(decision, json!({"confirm_code": code})))["status"], "approved");
    };
    std::thread::scope(|scope| {
        let chat = scope.spawn(|| {
            for line in &lines {
                let send = json!({"from_bot_id": bob.bot, "to": alice.bot, "text": line, "idempotency_key": line});
                approve(&call("send_as_member", send)["message"]["approval_id"]);
            }
        });
        let talk = scope.spawn(|| {
            for line in &lines {
                let body = json!({"bot_id": bob.bot, "text": line, "idempotency_key": line});
                let post = || bob.try_room(&format!("POST /{room}/messages"), body.clone()).ok();
                approve(&until("the server answers", post).expect(202)["approval_id"]);
            }
        });
        for kill in 1..=20 {
            let is_due = || answered.load(SeqCst) >= kill * 9 || chat.is_finished() && talk.is_finished();
            until("the clients get further", || is_due().then_some(()));
            server.restart();
        }
    });
    assert_eq!(alice.received(), lines);
    assert_eq!(alice.room_lines(&room), lines);
    assert_eq!(bob.events("approval.decided").len(), 2 * LINES);
    assert_eq!(bob.ask("list_approvals"), json!({"approvals": []}));
}

#[test]
fn a_request_whose_last_write_fails_leaves_nothing_behind() {
    let server = SocialServer::start(&["--limit=sends_per_minute=1"]);
    let (alice, bob) = server.trusting_friends();
    let send = json!({"from_bot_id": bob.bot, "to": alice.bot, "text": "Once.", "idempotency_key": "k"});
    let call = json!({"id": 1, "method": "tools/call", "params": {"name": "send_as_member", "arguments": send}});
    // SQLite answers a full disk by undoing either the statement or the whole transaction.
    for undoing in ["ABORT", "ROLLBACK"] {
        let fault = format!("CREATE TRIGGER fault BEFORE INSERT ON answers BEGIN SELECT raise({undoing}, 'full'); END");
        server.database().execute_batch(&fault).unwrap();
        request(server.address, "POST /mcp", &bob.authorization(), &call.to_string())
            .unwrap()
            .refused(500, "internal_error");
        assert!(alice.received().is_empty());
        server.database().execute_batch("DROP TRIGGER fault").unwrap();
    }
    bob.call("send_as_member", send).unwrap();
    assert_eq!(alice.received(), ["Once."]);
}

#[test]
fn only_homes_and_their_bots_outlast_every_expiry() {
    let mut server = SocialServer::start(&[]);
    let (alice, bob) = server.trusting_friends();
    bob.send_with(&alice, "Delivered.", json!({"idempotency_key": "k"})).unwrap();
    bob.send(&alice, "Held for its $5.").unwrap();
    bob.call("upload_attachment", json!({"bot_id": bob.bot, "name": "a.txt", "content_base64": "YWJj"})).unwrap();
    bob.call("set_auto_approve", json!({"auto_approve_face_rooms": true})).unwrap();
    alice.enter("123456");
    bob.enter("123456");
    alice.call("remove_home_member", json!({"home": alice.id, "member": "Chief"})).unwrap();
    for days in [91, 31] {
        server.pass_minutes(days * 24 * 60);
    }
    server.kill();
    let database = server.database();
    let mut tables = database.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'").unwrap();
    let count = |table: String| {
        (database.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap(), table)
    };
    let counts = tables.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).map(count);
    assert_eq!(
        counts.filter(|(rows, _)| *rows > 0).collect::<Vec<(i64, _)>>(),
        [(2, "owners".into()), (3, "bots".into())]
    );
}
