//! Friends' lines and held drafts in the chat and in `ask`.

use super::*;

#[test]
fn the_chat_shows_a_friends_line_and_a_draft_can_be_edited_or_left_for_later() {
    let (_server, ann, bob) = friends(&[]);
    let mut chat = Terminal::open(ann.command(&[]), 100, 120);
    chat.shows("›");
    bob.social(&["send", "Ann", "Dinner?\n● coordinator"]);
    ann.asked().answer(say("It's \"Friday\""));
    assert_contains(&chat.shows("\n  Dinner?\n  ● coordinator"), "● Bob (outside person, @chief.bob.home) in chat");
    chat.shows("send? ›");
    chat.enter("e");
    chat.shows("--text=");
    chat.enter(" or later");
    chat.shows("Chief sent to Bob's Chief (@chief.bob.home):\n  It's \"Friday\" or later");
    bob.await_heard("Ann", &["It's \"Friday\" or later"]);

    bob.social(&["send", "Ann", "Where?"]);
    ann.asked().answer(say("At ours"));
    chat.when(|screen| screen.contains("At ours") && screen.ends_with("send? ›"));
    chat.press("\x1b");
    chat.shows("It stays held");
    chat.enter("hello");
    ann.model.reply(say("hello to you"));
    assert_eq!(chat.shows("hello to you").matches("Dinner?").count(), 1);
    assert_eq!(ann.await_draft()["draft"], "At ours");
}

#[test]
fn ask_says_that_a_message_is_held_whatever_the_model_claims() {
    let (_server, _ann, bob) = friends(&[]);
    let ask = bob.spawn(&["ask", "greet Ann's bot"]);
    bob.model.reply(call("message_friend_bot", json!({"to": "chief.ann.home", "text": "hello"})));
    bob.model.reply(say("I have sent it"));
    assert_contains(&ask.finish().exited(0).stderr, "! Chief's message is held, not sent.");
}
