//! Starting and stopping, the operator's flags, and requests that are not the protocol's.

use super::SocialServer;
use super::support::{exchange, first_line, refused, request, serve_command};
use crate::support::{Value, assert_contains, assert_has, json, text};
use rustix::process::Signal;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// What a server that must not start says.
fn complaint(data: &Path, flag: &str, code: i32) -> String {
    let run = serve_command().arg("--data").arg(data).arg(flag).output().unwrap();
    assert_eq!(run.status.code(), Some(code), "{run:?}");
    String::from_utf8(run.stderr).unwrap()
}

#[test]
fn port_zero_picks_a_port_on_loopback() {
    let folder = tempfile::tempdir().unwrap();
    let mut child = serve_command().arg("--port=0").arg("--data").arg(folder.path()).spawn().unwrap();
    let address = format!("127.0.0.1:{}", first_line(&mut child).trim_start_matches("http://127.0.0.1:"));
    let platform = address.parse().map(|address| request(address, "GET /v1/platform", "", ""));
    child.kill().unwrap();
    child.wait().unwrap();
    let features = "typed_by_owner mentions presence member_roles reply_only_grants grants_before_join \
        report_not_delivered idempotency_keys";
    assert_eq!(platform.unwrap().unwrap().expect(200)["features"], json!(features.split(' ').collect::<Vec<_>>()));
}

#[test]
fn a_signal_stops_it_cleanly_and_its_data_is_private_and_holds_no_token() {
    let mut server = SocialServer::start(&[]);
    let alice = server.home("Alice");
    for signal in [Signal::TERM, Signal::INT] {
        assert!(server.stop(signal).unwrap().success());
        assert!(!server.data.join("social.db-wal").exists());
        fs::set_permissions(&server.data, fs::Permissions::from_mode(0o755)).unwrap();
        server.restart();
    }
    assert_eq!(alice.ask("whoami")["bots"][0]["handle"], "alice.home");
    let mode = |name: &str| fs::metadata(server.data.join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!([".", "files", "social.db"].map(mode), [0o700, 0o700, 0o600]);
    let stored = String::from_utf8_lossy(&fs::read(server.data.join("social.db")).unwrap()).into_owned();
    assert!(stored.contains("alice.home") && !stored.contains(&alice.token[4..]));
}

#[test]
fn what_stops_it_from_starting_is_named() {
    let mut server = SocialServer::start(&[]);
    let data = server.data.clone();
    assert_contains(&complaint(&data, "--port=0", 1), "another server is using it");
    assert_contains(&complaint(&data, &format!("--port={}", server.address.port()), 1), "cannot listen on 127.0.0.1");
    assert_contains(&complaint(data.parent().unwrap(), "--port=0", 1), "it holds other files");
    assert_contains(&complaint(&data, "--limit=sends=1", 2), "sends_per_minute");
    assert_contains(&complaint(&data, "--limit=sends_per_hour=0", 2), "1 or more");
    assert_contains(&complaint(&data, "--without=rooms", 2), "member_roles");
    assert_contains(&complaint(&data, "--public-url=bots.example.com", 2), "https://");
    server.kill();
    server.database().pragma_update(None, "user_version", 99).unwrap();
    assert_contains(&complaint(&data, "--port=0", 1), "a newer pbot wrote it");
}

#[test]
fn a_withdrawn_feature_takes_its_behaviour_along() {
    let mut server = SocialServer::start(&[]);
    let features = |server: &SocialServer| {
        request(server.address, "GET /v1/platform", "", "").unwrap().expect(200)["features"].take()
    };
    server.flags =
        features(&server).as_array().unwrap().iter().map(|name| format!("--without={}", text(name))).collect();
    server.restart();
    assert_eq!(features(&server), json!([]));
    let (alice, bob) = server.trusting_friends();
    assert!(alice.events("grant.changed").is_empty());
    for text in ["One.", "Two."] {
        let newer = json!({"typed_by_owner": true, "mentions": [bob.handle], "idempotency_key": "k"});
        assert_eq!(alice.send_with(&bob, text, newer).unwrap()["typed_by_owner"], false);
    }
    assert_has(&json!(bob.events("message.received")), json!([{"typed_by_owner": null, "mentions": null}, {}]));
    for tool in ["set_presence", "list_presence", "report_not_delivered"] {
        assert_contains(text(&refused(bob.call(tool, json!({})), "unknown_tool")["message"]), "unknown tool");
    }
    bob.room(&format!("PUT /{}/roles", bob.enter("123456")), json!({"roles": {}})).refused(404, "not_found");
}

#[test]
fn a_forwarded_address_counts_only_from_a_trusted_proxy() {
    let mut server = SocialServer::start(&["--limit=onboards_per_ip=1"]);
    let onboard =
        |server: &SocialServer, name: &str, hops: &str| server.onboard(name, &format!("X-Forwarded-For: {hops}\r\n"));
    onboard(&server, "A", "192.0.2.1").expect(201);
    assert!(onboard(&server, "B", "192.0.2.2").refused(429, "rate_limited")["retry_after"].is_i64());
    server.flags.push("--trust-proxy=127.0.0.1".into());
    server.restart();
    onboard(&server, "B", "192.0.2.2").expect(201);
    onboard(&server, "C", "192.0.2.3, 192.0.2.2").refused(429, "rate_limited");
    onboard(&server, "C", "2001:db8::1").expect(201);
    onboard(&server, "D", "2001:db8::2").refused(429, "rate_limited");
}

#[test]
fn bad_requests_get_errors_that_name_the_cause() {
    let server = SocialServer::start(&["--limit=changes_per_minute=1"]);
    let alice = server.home("Alice");
    let send = |target: &str, headers: &str, body: &str| request(server.address, target, headers, body).unwrap();
    for target in ["POST /mcp", "GET /v1/face-rooms"] {
        send(target, "", "").refused(401, "unauthorized");
        send(target, "Authorization: Bearer otk_wrong\r\n", "").refused(401, "unauthorized");
    }
    let token = alice.authorization();
    send("GET /v1/bots", &token, "").refused(403, "connector_token_rest_forbidden");
    send("GET /mcp", &token, "").refused(405, "method_not_allowed");
    send("POST /v1/face-rooms/join", &token, "{").refused(400, "invalid_arguments");
    let no_name = r#"{"method": "tools/call", "params": 1}"#;
    for (body, code) in [("{", -32700), ("[]", -32600), (r#"{"method": "initialize"}"#, -32601), (no_name, -32602)] {
        assert_eq!(send("POST /mcp", &token, body).expect(200)["error"]["code"], code);
    }
    refused(alice.call("whoami", json!([1])), "invalid_arguments");
    for (arguments, field) in
        [(Value::Null, "`bot_id`"), (json!({"bot_id": alice.bot, "since_cursor": -1}), "`since_cursor`")]
    {
        assert_contains(text(&refused(alice.call("list_inbox", arguments), "invalid_arguments")["message"]), field);
    }
    refused(alice.call("create_invite", json!({"bot_id": alice.bot})), "rate_limited");

    let announce = |target: &str, headers: &str| exchange(server.address, target, headers, "").unwrap();
    announce("POST /v1/onboard/flybot", "Content-Type: text/plain\r\n").refused(415, "unsupported_media_type");
    announce("POST /mcp", &format!("{token}Content-Length: 40000000\r\n")).refused(413, "payload_too_large");
    announce("POST /v1/face-rooms/join", &format!("{token}Content-Length: 200000\r\n"))
        .refused(413, "payload_too_large");
    let padded = json!({"method": "tools/call", "params": {"name": "whoami"}, "padding": " ".repeat(200_000)});
    send("POST /mcp", &token, &padded.to_string()).refused(413, "payload_too_large");
}
