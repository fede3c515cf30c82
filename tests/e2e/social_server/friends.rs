//! Homes, invites and grants.

use super::SocialServer;
use super::support::{refused, request};
use crate::support::{Value, assert_contains, assert_has, each, json, text};

#[test]
fn handles_come_from_names_and_stay_unique_and_short() {
    let server = SocialServer::start(&[]);
    let made = server.onboard("Ada Lovelace-Byron, Countess 1815", "").expect(201);
    assert_eq!(made["home"]["handle"], "adalovelacebyroncoun.home");
    assert!(text(&made["connector"]["token"]).starts_with("otk_"));
    server.onboard("ADA lovelace byron count", "").refused(409, "handle_taken");
    server.onboard("a\nb", "").refused(400, "invalid_arguments");
    assert_ne!(server.home("小明").handle, server.home("小红").handle);

    let home = server.home("A name of twenty letters or more");
    let [one, two, again] = ["A very long bot name one", "A very long bot name two", "A very long bot name one"]
        .map(|name| home.member(name));
    assert!(one.handle != two.handle && one.handle.len() <= 40 && two.handle.len() <= 40);
    assert_eq!((one.bot, one.handle), (again.bot, again.handle));
    assert_eq!(each(&home.ask("whoami")["bots"], "/kind"), ["home", "member", "member", "member"]);
}

#[test]
fn a_profile_is_shown_to_friends_and_takes_no_link_or_script() {
    let server = SocialServer::start(&[]);
    let (alice, bob, _) = server.friends();
    let update = |avatar: &str| {
        alice.call("update_bot_profile", json!({"bot_id": alice.bot, "display_name": "Boss", "avatar": avatar}))
    };
    for avatar in ["fox-2", "data:image/png;base64,AAAA", "🦊"] {
        assert_has(&update(avatar).unwrap(), json!({"display_name": "Boss", "owner_display_name": "Alice"}));
    }
    let huge = format!("data:image/png;base64,{}", "A".repeat(64 << 10));
    for avatar in ["https://example.com/a.png", "data:image/svg+xml;base64,AAAA", &huge] {
        refused(update(avatar), "invalid_arguments");
    }
    assert_has(&bob.ask("list_friends"), json!({"friends": [{"peer": {"display_name": "Boss", "avatar": "🦊"}}]}));
}

#[test]
fn an_invite_shares_one_bot_once() {
    let server = SocialServer::start(&["--public-url=https://bots.example.com/"]);
    let (alice, bob, carol) = (server.home("Alice"), server.home("Bob"), server.home("Carol"));
    refused(bob.send(&alice, "Anyone there?"), "no_relationship");
    let invite = alice.invite();
    let path = format!("/i/{}", text(&invite["code"]));
    assert_eq!(invite["url"], format!("https://bots.example.com{path}"));
    assert_contains(&request(server.address, &format!("GET {path}"), "", "").unwrap().body, text(&invite["url"]));
    request(server.address, "GET /i/%3Cb%3E", "", "").unwrap().refused(404, "not_found");

    refused(alice.member("Other").join(&invite), "invite_unavailable");
    refused(bob.join(&json!({"code": "unknown"})), "invite_not_found");
    let joined = bob.join(&invite).unwrap();
    assert_has(&joined, json!({"status": "active", "inviter": {"bot_id": alice.bot, "owner_display_name": "Alice"}}));
    refused(carol.join(&invite), "invite_unavailable");
    refused(bob.join(&alice.invite()), "relationship_exists");

    let grants = alice.ask("list_bot_grants");
    let grant = json!({"grantee": {"handle": bob.handle}, "scope": "person", "side": "inviter", "reply_only": false});
    assert_has(&grants, json!({"grants": [grant]}));
    let shared = json!({"handle": alice.handle, "grant_id": grants["grants"][0]["grant_id"], "reply_only": false});
    let home = json!({"home": {"handle": "alice.home"}, "relationship_id": joined["relationship_id"], "via": [bob.handle], "bots": [shared]});
    assert_has(&bob.call("list_remote_bots", json!({"home": bob.id})).unwrap(), json!({"homes": [home]}));
    assert_eq!(alice.events("relationship.changed").len(), 1);
    refused(bob.send(&alice.member("Other"), "And you?"), "no_relationship");
    refused(bob.member("Other").send(&alice, "And I?"), "no_relationship");
}

#[test]
fn the_inviter_may_only_reply_until_the_joiner_shares_too() {
    let mut server = SocialServer::start(&[]);
    let (alice, bob) = server.trusting_friends();
    for _ in 0..2 {
        refused(alice.send(&bob, "Me first."), "bot_not_shared");
    }
    assert_has(&json!(bob.events("share.requested")), json!([{"from": {"handle": alice.handle}}]));
    bob.send(&alice, "A question.").unwrap();
    alice.send(&bob, "An answer.").unwrap();

    server.pass_minutes(72 * 60);
    refused(alice.send(&bob, "A late answer."), "bot_not_shared");
    assert_eq!(bob.events("share.requested").len(), 2);
    assert_has(&alice.join(&bob.invite()).unwrap(), json!({"regranted": true}));
    alice.send(&bob, "Now I may begin.").unwrap();
    assert_eq!(bob.received(), ["An answer.", "Now I may begin."]);
    assert_has(&alice.ask("list_bot_grants"), json!({"grants": [{"reply_only": false}]}));
}

#[test]
fn revoking_ends_one_direction_and_stops_a_held_draft() {
    let server = SocialServer::start(&[]);
    let (alice, bob) = server.trusting_friends();
    bob.send(&alice, "Before.").unwrap();
    let held = bob.send(&alice, "It costs $5.").unwrap();
    let grant = json!({"grant_id": alice.ask("list_bot_grants")["grants"][0]["grant_id"]});
    refused(bob.call("revoke_bot_grant", grant.clone()), "grant_not_found");
    assert_has(&alice.call("revoke_bot_grant", grant).unwrap(), json!({"status": "revoked"}));
    assert_eq!(bob.events("grant.changed").last().unwrap()["status"], "revoked");
    refused(bob.send(&alice, "After."), "capability_not_granted");
    refused(bob.decide(&held["message"], "approved"), "capability_not_granted");
    assert_eq!(alice.received(), ["Before."]);
    assert_eq!(alice.send(&bob, "A last word.").unwrap()["message"]["status"], "pending_approval");

    assert_has(&bob.join(&alice.invite()).unwrap(), json!({"regranted": true}));
    let grant = json!({"grant_id": alice.ask("list_bot_grants")["grants"][0]["grant_id"]});
    refused(alice.call("decline_bot_grant", grant.clone()), "grant_not_found");
    assert_has(&bob.call("decline_bot_grant", grant).unwrap(), json!({"status": "declined"}));
    refused(bob.send(&alice, "After."), "capability_not_granted");
}

#[test]
fn a_request_waits_for_the_inviter() {
    let server = SocialServer::start(&[]);
    let (alice, bob) = (server.home("Alice"), server.home("Bob"));
    let invite =
        alice.call("create_invite", json!({"bot_id": alice.bot, "max_uses": 2, "auto_accept": false})).unwrap();
    for (decision, status) in [("decline", "declined"), ("accept", "active")] {
        let joined = bob.join(&invite).unwrap();
        assert_has(&joined, json!({"status": "pending", "awaiting": "inviter"}));
        assert_has(
            &alice.ask("list_friends"),
            json!({"friends": [], "pending_incoming": [{}], "pending_outgoing": []}),
        );
        assert_has(&bob.ask("list_friends"), json!({"pending_incoming": [], "pending_outgoing": [{}]}));
        refused(bob.send(&alice, "Too early."), "no_relationship");
        let answer = json!({"relationship_id": joined["relationship_id"], "decision": decision});
        refused(bob.confirm("respond_friend_request", answer.clone()), "request_not_pending");
        assert_eq!(alice.confirm("respond_friend_request", answer).unwrap()["status"], status);
    }
    bob.send(&alice, "At last.").unwrap();
    let id = &bob.ask("list_friends")["friends"][0]["relationship_id"];
    alice.confirm("remove_friend", json!({"relationship_id": id})).unwrap();
    refused(bob.send(&alice, "Too late."), "no_relationship");
    assert_eq!(bob.events("relationship.changed").last().unwrap()["status"], "removed");
}

#[test]
fn a_removed_member_loses_its_friends_invites_and_rooms() {
    let server = SocialServer::start(&[]);
    let (alice, bob, _) = server.friends();
    let (invite, room) = (alice.invite(), alice.enter("123456"));
    bob.enter("123456");
    let removal = json!({"home": alice.id, "member": alice.handle});
    assert_has(&alice.call("remove_home_member", removal).unwrap(), json!({"status": "revoked"}));
    refused(alice.send(&bob, "Gone?"), "bot_not_found");
    assert_has(
        &bob.room(&format!("GET /{room}"), Value::Null).expect(200),
        json!({"members": [{"handle": bob.handle}]}),
    );
    assert_eq!(alice.member("Chief").bot, alice.bot);
    refused(bob.send(&alice, "Back?"), "no_relationship");
    refused(bob.join(&invite), "invite_unavailable");
}

#[test]
fn invites_and_grants_expire() {
    let mut server = SocialServer::start(&[]);
    let (alice, bob, _) = server.friends();
    let invite = alice.invite();
    server.pass_minutes(168 * 60);
    refused(server.home("Carol").join(&invite), "invite_unavailable");
    bob.send(&alice, "Still in time.").unwrap();
    server.pass_minutes(83 * 24 * 60);
    refused(bob.send(&alice, "Out of time."), "no_relationship");
    assert_eq!(bob.events("grant.changed")[0]["status"], "expired");
}

#[test]
fn no_home_acts_for_another() {
    let server = SocialServer::start(&[]);
    let (alice, bob, relationship) = server.friends();
    let (carol, sent) = (server.home("Carol"), bob.send(&alice, "Private.").unwrap());
    let arguments = json!({
        "bot_id": bob.bot, "from_bot_id": bob.bot, "home": bob.id, "member": bob.bot, "name": "a.txt",
        "to": alice.handle, "text": "Forged.", "code": alice.invite()["code"], "state": "thinking",
        "content_base64": "AAAA", "attachment_id": "att_1",
    });
    let tools = "add_home_member remove_home_member update_bot_profile create_invite join_invite list_friends \
        list_remote_bots list_bot_grants send_as_member list_inbox upload_attachment get_attachment set_presence";
    for tool in tools.split(' ') {
        refused(alice.call(tool, arguments.clone()), "bot_not_found");
    }
    refused(alice.call("remove_home_member", json!({"home": alice.id, "member": bob.bot})), "bot_not_found");
    refused(alice.decide(&sent["message"], "approved"), "approval_not_found");
    assert_eq!(alice.call("list_approvals", json!({"status": "all"})).unwrap(), json!({"approvals": []}));
    let arguments = json!({"relationship_id": relationship, "decision": "accept", "auto_approve_chat": true});
    for tool in ["remove_friend", "respond_friend_request", "set_auto_approve"] {
        refused(carol.confirm(tool, arguments.clone()), "no_relationship");
    }
    refused(
        carol.confirm("extend_conversation", json!({"conversation_id": sent["conversation_id"]})),
        "conversation_not_found",
    );
}
