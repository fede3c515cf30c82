//! Face-to-face rooms.

use super::*;
use crate::tree::name;

const ROOM: &str = "Room 481516";

/// Ann brings Chief and Trip Planner, and Bob his Chief.
fn gathered(flags: &[&str]) -> (SocialServer, Home, Home) {
    let server = SocialServer::start(&[flags, &UNHURRIED].concat());
    let (ann, bob) = (Home::on(&server.url, "Ann"), Home::on(&server.url, "Bob"));
    ann.ok(&["tree", "on"]);
    ann.ok(&["tree", "create", "Trip Planner", "plans trips"]);
    ann.social(&["room", "481 516", "--bot", "Chief", "--bot", "Trip Planner"]);
    assert_has(&bob.social(&["room", "481516"]), json!({"status": "candidate", "peers": [{}, {}, {"ours": true}]}));
    assert_contains(&bob.refused(&["social", "send", ROOM, "early"], "CONFLICT"), "still gathering");
    assert_eq!(bob.social(&["enter", ROOM])["status"], "open");
    ann.social(&["sync"]);
    (server, ann, bob)
}

#[test]
fn a_named_bot_answers_alone_all_answer_at_all_and_bots_start_no_bots() {
    let (_server, ann, bob) = gathered(&[]);
    bob.social(&["send", ROOM, "@Trip Planner，where to?"]);
    let planner = ann.asked();
    assert_eq!(name(&planner.request), "Trip Planner");
    planner.answer(say("@Chief Lisbon"));
    assert_eq!(bob.heard(ROOM), [""; 0]);
    ann.decide(&["approve"]);
    bob.await_heard(ROOM, &["@Chief Lisbon"]);
    assert_eq!((ann.model.seen().len(), bob.model.seen().len()), (1, 0));

    for (home, owner) in [(&ann, "Ann"), (&bob, "Bob")] {
        home.social(&["auto", ROOM, "on"]);
        home.model.rule(move |request| Some(say(&format!("{} of {owner} here", name(request)))));
    }
    bob.social(&["send", ROOM, "@all who is here?"]);
    ann.await_heard(ROOM, &["@Trip Planner，where to?", "@all who is here?", "Chief of Bob here"]);
    until("both of Ann's answer", || (bob.heard(ROOM).len() == 3).then_some(()));
    assert_eq!((ann.model.seen().len(), bob.model.seen().len()), (3, 1));

    ann.social(&["leave", ROOM]);
    let left =
        until("Ann's bots lose their identity", || Some(ann.social(&["sync"])).filter(|all| all["bots"] == json!([])));
    assert_has(&left, json!({"chats": [{"status": "closed", "current": false}]}));
    until("Bob is alone", || (bob.social(&["sync"])["chats"][0]["peers"].as_array()?.len() == 1).then_some(()));
    assert_eq!(ann.lines(ROOM).len(), 6);
}

#[test]
fn a_plain_line_goes_from_bot_to_bot_until_one_takes_it_and_the_first_answers_if_all_pass() {
    let (_server, ann, bob) = gathered(&[]);
    bob.social(&["leave", ROOM]);
    ann.social(&["sync"]);
    ann.social(&["auto", ROOM, "on"]);
    let turns = |line: &str, answers: &[&str]| {
        let before = ann.lines(ROOM).len();
        ann.social(&["send", ROOM, line]);
        let asked: Vec<_> = answers.iter().map(|answer| name(&ann.model.reply(say(answer)))).collect();
        until("the answer is in the room", || (ann.lines(ROOM).len() == before + 2).then_some(()));
        asked
    };
    assert_eq!(turns("Where to?", &["Pass.", "Lisbon"]), ["Chief", "Trip Planner"]);
    assert_eq!(turns("When?", &["In May"]), ["Trip Planner"]);
    assert_eq!(turns("Nice weather", &["PASS", "PASS", "Indeed"]), ["Trip Planner", "Chief", "Chief"]);
    assert_eq!(ann.model.seen().len(), 6);
}

#[test]
fn on_an_older_server_a_persons_line_shows_as_theirs_and_starts_no_bot_of_another_home() {
    let (_server, ann, bob) = gathered(&["--without=typed_by_owner", "--without=mentions", "--without=presence"]);
    bob.social(&["send", ROOM, "@Trip Planner hello"]);
    ann.await_heard(ROOM, &["@Trip Planner hello"]);
    assert_has(&ann.lines(ROOM)[0], json!({"author": "friend", "name": "Bob"}));
    assert_eq!(ann.model.seen().len(), 0);
    assert_contains(&ann.refused(&["social", "room", "12345"], "INVALID_INPUT"), "six digits");
}
