//! Attachments.

use super::SocialServer;
use super::support::{Home, Outcome, refused};
use crate::support::{Value, assert_has, json};
use base64::prelude::{BASE64_STANDARD, Engine};
use std::io::Write;
use std::net::TcpStream;

fn upload(home: &Home, name: &str, content: &[u8]) -> Outcome {
    let content = BASE64_STANDARD.encode(content);
    let file = json!({"bot_id": home.bot, "name": name, "mime": "text/html", "content_base64": content, "idempotency_key": name});
    home.call("upload_attachment", file).map(|mut answer| answer["attachment"].take())
}

fn download(home: &Home, file: &Value) -> Outcome {
    home.call("get_attachment", json!({"attachment_id": file["id"], "bot_id": home.bot}))
}

fn files_stored(server: &SocialServer) -> usize {
    std::fs::read_dir(server.data.join("files")).unwrap().count()
}

#[test]
fn a_file_is_sent_once_and_read_by_its_recipient_after_delivery_for_a_week() {
    let mut server = SocialServer::start(&[]);
    let ((alice, bob), carol) = (server.trusting_friends(), server.home("Carol"));
    let file = upload(&bob, "Notes.TXT", b"abc").unwrap();
    let sha256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    assert_has(&file, json!({"name": "Notes.TXT", "size": 3, "mime": "text/plain", "sha256": sha256}));
    assert_eq!(upload(&bob, "Notes.TXT", b"abc").unwrap(), file);
    refused(upload(&bob, "Notes.TXT", b"abd"), "idempotency_conflict");
    assert_eq!(files_stored(&server), 1);

    let attached = json!({"attachments": [file]});
    refused(bob.send_with(&alice, "", attached.clone()), "invalid_arguments");
    let sent = bob.send_with(&alice, "My notes.", attached.clone()).unwrap();
    assert_eq!(sent["message"]["status"], "pending_approval");
    refused(download(&alice, &file), "attachment_not_found");
    refused(bob.send_with(&alice, "Again.", attached.clone()), "attachment_already_sent");
    bob.decide(&sent["message"], "approved").unwrap();
    assert_has(&alice.events("message.received")[0], attached.clone());
    refused(alice.send_with(&bob, "Not mine to send.", attached), "attachment_not_found");
    refused(download(&carol, &file), "attachment_not_found");

    std::fs::write(server.data.join("files/att_left_by_a_crash"), "half").unwrap();
    server.pass_minutes(6 * 24 * 60);
    assert_eq!(files_stored(&server), 1);
    assert_has(
        &download(&alice, &file).unwrap(),
        json!({"attachment": file, "from": {"bot_id": bob.bot}, "content_base64": "YWJj"}),
    );
    server.pass_minutes(24 * 60);
    refused(download(&alice, &file), "attachment_not_found");
    assert_eq!(files_stored(&server), 0);
}

#[test]
fn files_are_limited_in_type_size_number_and_total() {
    let server = SocialServer::start(&["--limit=file_mib_per_home=20"]);
    let (alice, bob) = server.trusting_friends();
    for (name, code) in
        [("run.sh", "attachment_type_blocked"), ("txt", "attachment_type_blocked"), ("a/../b.txt", "invalid_arguments")]
    {
        refused(upload(&bob, name, b"abc"), code);
    }
    refused(upload(&bob, "over.pdf", &vec![7; (20 << 20) + 1]), "attachment_too_large");
    let file = upload(&bob, "full.pdf", &vec![7; 20 << 20]).unwrap();
    assert!(download(&bob, &file).unwrap()["content_base64"] == BASE64_STANDARD.encode(vec![7; 20 << 20]));
    assert!(refused(upload(&bob, "more.txt", b"a"), "rate_limited")["retry_after"].is_i64());
    refused(bob.send_with(&alice, "Six.", json!({"attachments": vec![file; 6]})), "invalid_arguments");
    assert_eq!(files_stored(&server), 1);
}

#[test]
fn a_home_whose_uploads_stall_holds_up_nobody_else() {
    let server = SocialServer::start(&[]);
    let (alice, bob) = (server.home("Alice"), server.home("Bob"));
    let begun =
        format!("POST /mcp HTTP/1.1\r\n{}Content-Length: 999999\r\n\r\n{}", bob.authorization(), " ".repeat(140_000));
    let stalled = [(); 6].map(|()| TcpStream::connect(server.address).unwrap());
    for mut connection in &stalled {
        connection.write_all(begun.as_bytes()).unwrap();
    }
    assert_eq!(bob.ask("list_inbox")["events"], json!([]));
    assert_eq!(upload(&alice, "large.pdf", &[7; 200_000]).unwrap()["size"], 200_000);
    drop(stalled);
    assert_eq!(upload(&bob, "large.pdf", &[7; 200_000]).unwrap()["size"], 200_000);
}
