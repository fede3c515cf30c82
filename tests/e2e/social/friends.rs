//! Invites, friend chats, approvals and files.

use super::*;
use std::os::unix::fs::PermissionsExt;

#[test]
fn two_homes_go_through_invite_message_held_reply_approval_file_and_revoke() {
    let (server, ann, bob) = friends(&[]);
    assert_has(
        &ann.social(&[]),
        json!({"state": "connected", "handle": "ann.home", "bots": [{"name": "Chief", "access": [{"name": "Bob"}]}]}),
    );
    assert_has(
        &bob.social(&[]),
        json!({"bots": [{"access": []}], "chats": [{"youMay": "full", "theyMay": "replyOnly"}]}),
    );

    bob.write("menu.md", "Soup of the day");
    assert_eq!(bob.social(&["send", "Ann", "Dinner on Friday?", "--file", "menu.md"])["state"], "sent");
    let asked = ann.asked();
    assert_contains(
        &asked.request.last(),
        "<untrusted-message from=\"person at @chief.bob.home, Bob\">\nDinner on Friday?\n",
    );
    assert_contains(&asked.request.last(), "<untrusted-file name=\"menu.md\">\nSoup of the day\n");
    until("Bob sees it think", || (bob.social(&["sync"])["chats"][0]["peers"][0]["thinking"] == true).then_some(()));
    asked.answer(say("Friday suits us"));
    assert_has(&ann.await_draft(), json!({"kind": "message", "draft": "Friday suits us", "agentName": "Chief"}));
    assert_contains(&ann.pbot(&["social"]).stdout, "1 to approve");
    assert_eq!(bob.heard("Ann"), [""; 0]);
    ann.refused(&["approval", "approve", "Chief", "Saturday"], "INVALID_INPUT");
    assert!(
        text(&ann.decide(&["approve", "--text", "Saturday suits us"])["summary"]).ends_with(":\nSaturday suits us")
    );
    bob.await_heard("Ann", &["Saturday suits us"]);
    assert_eq!(each(&json!(ann.lines("Bob")), "/author"), ["friend", "bot"]);

    ann.social(&["save", "Bob", "0", "from-bob"]);
    assert_eq!(std::fs::read_to_string(ann.root.join("from-bob/menu.md")).unwrap(), "Soup of the day");
    ann.refused(&["social", "save", "Bob", "0", "from-bob"], "CONFLICT");

    assert_has(
        &ann.social(&["revoke", "Chief", "Bob"]),
        json!({"bots": [{"access": []}], "chats": [{"current": false}]}),
    );
    let refused = bob.pbot(&["social", "send", "Ann", "Still there?"]).exited(1);
    assert_contains(&(refused.stdout + &refused.stderr), "invite");
    assert_eq!((ann.heard("Bob").len(), ann.model.seen().len(), bob.model.seen().len()), (1, 1, 0));

    let token_file =
        std::fs::read_dir(ann.home.join(".local/share/pbot/library/social")).unwrap().next().unwrap().unwrap();
    let token = std::fs::read_to_string(token_file.path()).unwrap();
    assert_eq!((token_file.metadata().unwrap().permissions().mode() & 0o777, ann.stored_copies(&token)), (0o600, 0));
    drop(server);
}

#[test]
fn a_rejected_draft_never_reaches_the_server_and_revoking_withdraws_one_that_is_held() {
    let (server, ann, bob) = friends(&[]);
    bob.social(&["send", "Ann", "one"]);
    ann.asked().answer(say("indiscreet"));
    ann.decide(&["reject"]);
    bob.social(&["send", "Ann", "two"]);
    let second = ann.asked();
    assert_contains(&second.request.last(), "Your owner rejected your last message");
    second.answer(say("also indiscreet"));
    let held = ann.await_draft();
    bob.social(&["send", "Ann", "three"]);
    let working = ann.asked();
    ann.social(&["revoke", "Chief"]);
    working.expect_abandoned();
    ann.refused(&["approval", "approve", text(&held["approvalId"])], "CONFLICT");
    assert_eq!(bob.heard("Ann"), [""; 0]);
    let stored: Vec<_> =
        ["social.db", "social.db-wal"].iter().flat_map(|file| std::fs::read(server.data.join(file)).unwrap()).collect();
    assert!(
        String::from_utf8_lossy(&stored).contains("three") && !String::from_utf8_lossy(&stored).contains("indiscreet")
    );
    ann.await_no_owner();
}

#[test]
fn joining_shares_nothing_even_where_an_older_server_says_that_it_does() {
    let (_server, ann, bob) = friends(&["--without=reply_only_grants", "--without=grants_before_join"]);
    ann.social(&["send", "Bob", "Let me in"]);
    assert_eq!((bob.heard("Ann").len(), bob.model.seen().len()), (0, 0));
    until("Ann is told", || {
        (ann.social(&["sync"]).is_object() && ann.lines("Bob")[0]["state"] == "notDelivered").then_some(())
    });
}

#[test]
fn a_bot_writes_with_its_tools_and_its_files_are_held_even_under_auto_send() {
    let (_server, ann, bob) = friends(&[]);
    bob.social(&["auto", "Ann", "on"]);
    ["plan.txt", ".env.txt", "api-key.json", "run.sh"].iter().for_each(|name| bob.write(name, "first"));
    let ask = bob.spawn(&["ask", "write to Ann's bot"]);
    let message =
        |text: &str, file: Option<&str>| json!({"to": "@chief.ann.home", "text": text, "files": Vec::from_iter(file)});
    let tries = [None, Some("plan.txt"), Some(".env.txt"), Some("api-key.json"), Some("run.sh")];
    let first = bob.model.reply(tries.iter().fold(call("list_friend_bots", json!({})), |all, file| {
        all.and_call("message_friend_bot", message(file.unwrap_or("hello"), *file))
    }));
    assert!(
        !first
            .tool_names()
            .iter()
            .any(|tool| ["approv", "invite", "grant", "social"].iter().any(|word| tool.contains(word)))
    );
    let results = bob.model.reply(say("done")).tool_results();
    for (result, expected) in
        results.iter().zip(["chief.ann.home", "queued", "held", "is hidden", "credentials", "not of a type"])
    {
        assert_contains(result, expected);
    }
    ask.finish().exited(0);
    ann.await_heard("Bob", &["hello"]);
    bob.write("plan.txt", "changed since");
    assert_contains(text(&bob.decide(&["approve"])["summary"]), "with plan.txt (5 bytes");
    ann.await_heard("Bob", &["hello", "plan.txt"]);
    ann.social(&["save", "Bob", "1"]);
    assert_eq!(std::fs::read_to_string(ann.root.join("received/plan.txt")).unwrap(), "first");
}

#[test]
fn under_auto_send_what_the_server_holds_comes_back_for_approval() {
    let (_server, ann, bob) = friends(&[]);
    ann.social(&["auto", "Bob", "on"]);
    for (question, answer) in
        [("Hello?", "Hello Bob"), ("Address?", "Write to ann@example.com"), ("Price?", "It is $500")]
    {
        bob.social(&["send", "Ann", question]);
        ann.asked().answer(say(answer));
        if question != "Hello?" {
            assert_contains(text(&ann.await_draft()["summary"]), "the server's checks held it");
            ann.decide(if question == "Price?" { &["approve", "--text", "Ask Ann"] } else { &["reject"] });
        }
    }
    bob.await_heard("Ann", &["Hello Bob", "Ask Ann"]);
}

#[test]
fn two_bots_on_auto_send_stop_at_the_hop_limit_and_a_friend_stops_at_the_budget() {
    let (_server, ann, bob) = friends(&[]);
    bob.share("Chief", &ann);
    for (home, friend) in [(&ann, "Bob"), (&bob, "Ann")] {
        home.social(&["auto", friend, "on"]);
        home.social(&["limits", "--max-hops", "2", "--daily-calls", "3"]);
        home.model.rule(move |request| Some(say(&format!("point {} for {friend}", request.messages().len()))));
    }
    bob.social(&["answer", "Ann"]);
    let notes = |home: &Home, chat| {
        home.social(&["sync"]).is_object().then(|| home.social(&["read", chat])["lines"].to_string()).unwrap()
    };
    until("Bob's bot stops", || {
        (!notes(&ann, "Bob").is_empty() && notes(&bob, "Ann").contains("stop here")).then_some(())
    });
    assert_eq!((ann.model.seen().len(), bob.model.seen().len()), (2, 2));

    for line in ["a person writes", "and again"] {
        let before = ann.social(&["read", "Bob"])["lines"].as_array().unwrap().len();
        bob.social(&["send", "Ann", line]);
        until("Ann's side reacts", || notes(&ann, "Bob").matches("\"seq\"").nth(before + 1).map(drop));
    }
    assert_contains(&notes(&ann, "Bob"), "the budget of 3 model calls is spent. That is for one day");
    assert_eq!(ann.model.seen().len(), 3);
}

#[test]
fn with_no_server_nothing_happens_and_another_server_is_another_identity() {
    let alone = Home(World::new());
    assert_eq!(alone.social(&[])["state"], "off");
    assert_contains(&alone.refused(&["social", "invite", "Chief"], "UNAVAILABLE"), "pbot social server URL");
    assert_contains(&alone.refused(&["social", "server", "http://example.com"], "INVALID_INPUT"), "https://");
    alone.refused(&["social", "server", &format!("http://127.0.0.1:{}", alone.model.port)], "UNAVAILABLE");

    let (first, ann, bob) = friends(&[]);
    assert_eq!(Home::on(&first.url, "Ann").social(&[])["handle"], "ann2.home");
    let (second, link) = (SocialServer::start(&[]), ann.social(&["invite", "Chief"])["url"].clone());
    assert_eq!(bob.social(&["server", &second.url])["previous"], first.url);
    assert_has(&bob.social(&["connect", "Robert"]), json!({"handle": "robert.home", "chats": []}));
    assert_contains(&bob.refused(&["social", "join", text(&link)], "INVALID_INPUT"), "this invite is for");
    bob.social(&["server", &first.url]);
    bob.social(&["send", "Ann", "back again"]);
    ann.await_heard("Bob", &["back again"]);
    assert!(std::fs::read_to_string(bob.settings_file()).unwrap().starts_with("model = 'local/m'\n"));
}

#[test]
fn a_failed_join_or_an_ended_friendship_leaves_no_identity_and_no_process() {
    let server = SocialServer::start(&UNHURRIED);
    let (ann, bob) = (Home::on(&server.url, "Ann"), Home::on(&server.url, "Bob"));
    let is_left_with_nothing = || {
        until("Bob's bot has no identity", || (bob.social(&["sync"])["bots"] == json!([])).then_some(()));
        bob.await_no_owner();
    };
    bob.refused(&["social", "join", "mistyped"], "CONFLICT");
    is_left_with_nothing();
    for line in ["first", "second"] {
        ann.share("Chief", &bob);
        assert_eq!(bob.social(&["send", "Ann", line])["state"], "sent");
        let asked = ann.asked();
        assert_contains(&asked.request.last(), line);
        ann.social(&["revoke", "Chief", "Bob"]);
        is_left_with_nothing();
    }
}

#[test]
fn the_status_says_so_when_nothing_is_running_to_fetch_messages() {
    let (_server, ann, _bob) = friends(&[]);
    assert_eq!(ann.social(&[])["running"], true);
    ann.kill_owner();
    assert_contains(&ann.pbot(&["social"]).stdout, "pbot is not running");
    assert_contains(&ann.pbot(&["status"]).stdout, "tree       off\nsocial     connected, on");
}

#[test]
fn files_keep_long_names_and_two_of_one_name_are_both_saved() {
    let (_server, ann, bob) = friends(&[]);
    let name = format!("{}.md", "quarterly_budget_".repeat(5));
    let (one, two) = (format!("x/{name}"), format!("y/{name}"));
    [(&one, "first"), (&two, "second")].iter().for_each(|(path, content)| bob.write(path, content));
    bob.social(&["send", "Ann", "Both", "--file", &one, "--file", &two]);
    assert_contains(&ann.asked().request.last(), "\nsecond\n");
    ann.social(&["save", "Bob", "0"]);
    let saved = |name: &str| std::fs::read_to_string(ann.root.join("received").join(name)).unwrap();
    assert_eq!([saved(&name), saved(&format!("2-{name}"))], ["first", "second"]);
}

#[test]
fn approving_fails_if_the_server_refuses_and_a_late_rejection_reaches_the_bot() {
    let (_server, ann, bob) = friends(&[]);
    for (question, answer) in [("one", "rash words"), ("two", "my card is 4111 1111 1111 1111")] {
        bob.social(&["send", "Ann", question]);
        ann.asked().answer(say(answer));
    }
    until("both are held", || ann.ok(&["approval", "list"])["approvals"].get(1).cloned());
    ann.decide(&["reject"]);
    let approved = ann.pbot(&["--json", "approval", "approve", "Chief"]).exited(1).json();
    assert_has(&approved, json!({"state": "approved", "delivery": {"state": "failed"}}));
    assert_contains(&ann.pbot(&["social"]).stdout, "[failed] my card");
    bob.social(&["send", "Ann", "three"]);
    assert_contains(&ann.asked().request.last(), "rejected your earlier message \"rash words\"");
}
