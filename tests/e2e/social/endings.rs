//! What becomes of messages that are on their way when access ends.

use super::*;

fn await_state(home: &Home, chat: &str, seq: usize, state: &str) {
    until(state, || (home.social(&["sync"]).is_object() && home.lines(chat)[seq]["state"] == state).then_some(()));
}

#[test]
fn a_friends_last_words_arrive_although_they_have_left() {
    let (_server, ann, bob) = friends(&[]);
    ann.model.rule(|_| Some(say("PASS")));
    ann.social(&["pause"]);
    bob.social(&["send", "Ann", "Goodbye"]);
    bob.social(&["unfriend", "Ann"]);
    ann.social(&["connect"]);
    ann.await_heard("Bob", &["Goodbye"]);
}

#[test]
fn an_unread_message_to_a_withdrawn_bot_is_declined_and_never_comes_back() {
    let (_server, ann, bob) = friends(&[]);
    // An open invite keeps Bob's bot listening.
    bob.social(&["invite", "Chief"]);
    ann.social(&["pause"]);
    bob.social(&["send", "Ann", "Too late"]);
    ann.social(&["revoke", "Chief"]);
    ann.social(&["connect"]);
    await_state(&bob, "Ann", 0, "notDelivered");
    ann.await_no_owner();
    ann.share("Chief", &bob);
    bob.social(&["send", "Ann", "Hello again"]);
    ann.await_heard("Bob", &["Hello again"]);
}

#[test]
fn a_bots_queued_line_stays_here_once_the_access_has_ended() {
    let (_server, ann, bob) = friends(&[]);
    ann.social(&["auto", "Bob", "on"]);
    bob.social(&["send", "Ann", "Well?"]);
    let asked = ann.asked();
    ann.social(&["pause"]);
    asked.answer(say("indiscreet"));
    until("it is queued", || ann.lines("Bob").get(1).filter(|line| line["state"] == "queued").cloned());
    ann.social(&["revoke", "Chief", "Bob"]);
    ann.social(&["connect"]);
    until("Bob is shut out", || (bob.social(&["sync"])["chats"][0]["youMay"] != "full").then_some(()));
    assert_eq!((&ann.lines("Bob")[1]["state"], bob.heard("Ann").len()), (&json!("rejected"), 0));
}

#[test]
fn another_sessions_namesake_is_not_taken_for_the_shared_bot() {
    let (_server, ann, _bob) = friends(&[]);
    for words in [&["allow", "Chief", "--others", "none"][..], &["revoke", "Chief"]] {
        let refusal = ann.refused(&[&["--session", "other", "social"], words].concat(), "AMBIGUOUS");
        assert_contains(&refusal, "in the session main");
    }
}
