//! Face-to-face rooms.

use super::SocialServer;
use super::support::{Home, Reply, refused};
use crate::support::{Value, assert_has, each, json};

fn post(home: &Home, room: &str, text: &str) -> Reply {
    home.room(&format!("POST /{room}/messages"), json!({"bot_id": home.bot, "text": text, "idempotency_key": text}))
}

fn view(home: &Home, room: &str) -> Value {
    home.room(&format!("GET /{room}"), Value::Null).expect(200)
}

fn join(home: &Home, code: &str) -> Reply {
    home.room("POST /join", json!({"code": code, "bots": [home.handle]}))
}

#[test]
fn a_code_gathers_a_room_whose_history_begins_at_each_join() {
    let server = SocialServer::start(&[]);
    let [alice, bob, carol] = ["Alice", "Bob", "Carol"].map(|name| server.home(name));
    let room = alice.enter("012345");
    alice.confirm("set_auto_approve", json!({"auto_approve_face_rooms": true})).unwrap();
    assert_has(
        &post(&alice, &room, "Before Bob.").expect(202),
        json!({"status": "delivered", "from": {"handle": alice.handle}}),
    );
    assert_eq!([bob.enter("012345"), bob.enter("012345")], [room.as_str(); 2]);
    let started = bob.room(&format!("POST /{room}/start"), Value::Null).expect(200);
    assert_has(
        &started,
        json!({"status": "open", "members": [{"owner_name": "Alice", "label": "Chief"}, {"bot_id": bob.bot}]}),
    );
    assert_eq!(each(&started["events"], "/type"), ["member.joined", "room.started"]);
    assert_ne!(carol.enter("012345"), room);

    let line = json!({"bot_id": bob.bot, "text": "From Bob.", "typed_by_owner": true, "mentions": [alice.handle]});
    let held = bob.room(&format!("POST /{room}/messages"), line).expect(202);
    let pending =
        json!({"kind": "face_room_message", "face_room": {"room_id": room, "payload": {"text": "From Bob."}}});
    assert_has(&bob.ask("list_approvals"), json!({"approvals": [pending]}));
    assert_eq!(alice.room_lines(&room), ["Before Bob."]);
    bob.decide(&held, "approved").unwrap();
    assert_eq!(bob.room_lines(&room), ["From Bob."]);
    let news = alice.room(&format!("GET /{room}?after={}", started["event_cursor"]), Value::Null).expect(200);
    let said = json!({"type": "room.message", "message_id": held["message_id"], "typed_by_owner": true, "mentions": [alice.handle]});
    assert_has(&news, json!({"events": [said], "event_cursor": news["events"][0]["event_cursor"]}));
    assert_has(&json!(bob.events("face_room.message")), json!([{"room_id": room}]));
    let listed = json!({"room_id": room, "status": "open", "member_count": 2, "my_bots": [bob.handle]});
    assert_eq!(bob.room("GET ", Value::Null).expect(200), json!({"rooms": [listed]}));

    post(&alice, &room, "from bob.").refused(409, "conversation_paused");
    post(&alice, &room, "Card 4111111111111111").refused(422, "dlp_blocked");
    refused(bob.send(&alice, "A room makes no friends."), "no_relationship");
}

#[test]
fn outsiders_and_those_who_left_cannot_see_or_touch_a_room() {
    let server = SocialServer::start(&[]);
    let [alice, bob, carol] = ["Alice", "Bob", "Carol"].map(|name| server.home(name));
    let room = alice.enter("123456");
    bob.enter("123456");
    bob.room(&format!("GET /{room}?as={}", alice.handle), Value::Null).refused(404, "bot_not_found");
    for (route, body) in
        [("messages", json!({"bot_id": alice.bot, "text": "Forged."})), ("leave", json!({"bots": [alice.handle]}))]
    {
        bob.room(&format!("POST /{room}/{route}"), body).refused(404, "bot_not_found");
    }
    carol.room("POST /join", json!({"code": "123456", "bots": [alice.handle]})).refused(404, "bot_not_found");
    post(&bob.member("Absent"), &room, "From outside.").refused(403, "bot_not_in_room");

    let held = post(&bob, &room, "Held.").expect(202);
    let left = bob.room(&format!("POST /{room}/leave"), json!({})).expect(200);
    assert_eq!(left, json!({"room_id": room, "status": "candidate", "left": [bob.handle]}));
    refused(bob.decide(&held, "approved"), "face_room_not_found");
    for home in [&bob, &carol] {
        for target in
            ["GET /ID", "POST /ID/start", "POST /ID/leave", "POST /ID/messages", "POST /ID/lead", "PUT /ID/roles"]
        {
            home.room(&target.replace("ID", &room), Value::Null).refused(404, "face_room_not_found");
        }
    }
    assert_has(&view(&alice, &room)["events"][2], json!({"type": "member.left", "member": {"handle": bob.handle}}));
    assert_eq!(alice.room(&format!("POST /{room}/leave"), Value::Null).expect(200)["status"], "closed");
}

#[test]
fn the_creator_chooses_the_lead_and_each_home_labels_its_own() {
    let server = SocialServer::start(&[]);
    let (alice, bob) = (server.home("Alice"), server.home("Bob"));
    let room = alice.enter("123456");
    bob.enter("123456");
    let lead = |home: &Home| home.room(&format!("POST /{room}/lead"), json!({"bot": bob.handle}));
    lead(&bob).refused(403, "not_room_creator");
    lead(&alice).expect(200);
    assert_has(&view(&bob, &room), json!({"lead": {"bot_id": bob.bot}, "events": [{}, {"type": "room.lead_changed"}]}));
    let label = |of: &Home| bob.room(&format!("PUT /{room}/roles"), json!({"roles": {&of.handle: "Planner"}}));
    label(&alice).refused(403, "not_room_creator");
    assert_eq!(each(&label(&bob).expect(200)["members"], "/label"), ["Chief", "Planner"]);
}

#[test]
fn a_join_that_overflows_fails_whole() {
    let server = SocialServer::start(&[]);
    let (alice, bob) = (server.home("Alice"), server.home("Bob"));
    let bots = |home: &Home, count: u32| {
        let handles: Vec<_> = (0..count).map(|number| home.member(&format!("Bot {number}")).handle).collect();
        home.room("POST /join", json!({"code": "123456", "bots": handles}))
    };
    let before = bots(&alice, 6).expect(200);
    bots(&bob, 3).refused(409, "room_full");
    assert_eq!(view(&alice, before["room_id"].as_str().unwrap()), before);
    assert_eq!(bots(&bob, 2).expect(200)["members"].as_array().unwrap().len(), 8);
}

#[test]
fn a_room_opens_when_its_code_expires_and_closes_when_it_is_silent() {
    let mut server = SocialServer::start(&[]);
    let (alice, bob) = (server.home("Alice"), server.home("Bob"));
    let room = alice.enter("123456");
    server.pass_minutes(10);
    assert_has(
        &view(&alice, &room),
        json!({"status": "open", "events": [{}, {"type": "room.started", "reason": "expired"}]}),
    );
    assert_ne!(bob.enter("123456"), room);
    server.pass_minutes(72 * 60);
    post(&alice, &room, "Anyone?").refused(409, "room_closed");
    assert_has(&json!(alice.events("face_room.closed")), json!([{"room_id": room}]));
}

#[test]
fn joins_and_new_rooms_are_limited_and_failures_lock_a_home_out() {
    let mut server = SocialServer::start(&[]);
    let [alice, bob, carol] = ["Alice", "Bob", "Carol"].map(|name| server.home(name));
    for code in ["000001", "000002", "000003"] {
        alice.enter(code);
    }
    join(&alice, "000004").refused(429, "rate_limited");
    for code in ["000004", "000005"] {
        bob.enter(code);
    }
    join(&bob, "000006").refused(429, "rate_limited");
    for _ in 0..6 {
        alice.enter("000001");
    }
    let limited = join(&alice, "000001");
    assert!(limited.head.contains("retry-after: "));
    assert!((1..=600).contains(&limited.refused(429, "rate_limited")["retry_after"].as_i64().unwrap()));
    for _ in 0..7 {
        carol.enter("000001");
    }
    join(&carol, "000001").refused(429, "rate_limited");

    server.pass_minutes(60);
    for _ in 0..8 {
        join(&carol, "12345").refused(400, "invalid_code");
    }
    server.pass_minutes(10);
    assert!((1..=300).contains(&join(&carol, "123456").refused(429, "locked_out")["retry_after"].as_i64().unwrap()));
    server.pass_minutes(5);
    join(&carol, "123456").expect(200);
}
