//! The chat, and `ask` and `discuss` with a person present, on a real pseudo-terminal.

use crate::support::*;
use std::os::unix::fs::PermissionsExt;

const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";
const CTRL_U: &str = "\x15";
const UP: &str = "\x1b[A";

fn open(world: &World, arguments: &[&str]) -> Terminal {
    Terminal::open(world.command(arguments), 100, 100)
}

fn chat(world: &World, arguments: &[&str]) -> Terminal {
    let terminal = open(world, arguments);
    terminal.when(|screen| screen.ends_with('›'));
    terminal
}

fn write_outside() -> Answer {
    call("write", json!({"path": "../home/out", "content": "written"}))
}

#[test]
fn an_answer_streams_above_a_half_typed_line_which_then_steers() {
    let world = World::new();
    let mut terminal = chat(&world, &[]);
    terminal.enter("hello");
    let mut held = world.model.next();
    terminal.press("be bref\x1b[D\x1b[D");
    held.stream("# Plan\n- **one** and *.rs\n- tw");
    terminal.when(|screen| screen.contains("  Plan\n  • one and *.rs\n  • tw\n") && screen.ends_with("\n› be bref"));
    terminal.enter("i");
    terminal.shows("reads that before its next step");
    held.answer(say("o"));
    assert_eq!(world.model.reply(say("Briefly.")).last(), "be brief");
    let screen = terminal.when(|screen| screen.ends_with("20 output)\n\n›"));
    assert_contains(&screen, "● coordinator\n  Briefly.\n· 2 model calls");
    assert_eq!(screen.matches("one and").count(), 1, "{screen}");
}

#[test]
fn a_paste_is_one_message_and_a_session_resumes_with_its_history() {
    let world = World::new();
    let mut terminal = chat(&world, &["--session", "notes"]);
    terminal.enter("\x1b[200~first\rsecond\x1b[201~");
    assert_eq!(world.model.reply(say("Noted.")).last(), "first\nsecond");
    terminal.shows("1 model call");
    terminal.enter("/exit");
    assert_eq!(terminal.finish(), Some(0));
    let history = world.root.join(".pbot/chat-history.jsonl").metadata().unwrap();
    assert_eq!(history.permissions().mode() & 0o077, 0);

    let mut terminal = chat(&world, &["--session", "notes"]);
    terminal.shows("› first\n› second\n\n● coordinator\n  Noted.");
    terminal.press(&UP.repeat(2));
    terminal.when(|screen| screen.ends_with("› first\n  second"));
    assert!(!chat(&world, &[]).shows("session main").contains("Noted."));
}

#[test]
fn ctrl_c_stops_the_chats_own_work_and_then_leaves() {
    let world = World::new();
    let mut terminal = chat(&world, &[]);
    terminal.enter("go");
    world.model.reply(call("pbot_agent", json!({"action": "start", "name": "Aide", "message": "look"})));
    let held = [world.model.next(), world.model.next()];
    terminal.shows("coordinator thinking, Aide thinking");
    let other = world.ok(&["session", "send", "from elsewhere", "--once"]);
    terminal.press(CTRL_C);
    terminal.shows("! Request cancelled");
    held.into_iter().for_each(Held::expect_abandoned);
    world.model.reply(say("unharmed"));
    assert_eq!(world.ok(&["session", "wait", text(&other["requestId"])])["answer"], "unharmed");
    terminal.press(CTRL_C);
    terminal.shows("Ctrl-C again");
    terminal.press(CTRL_C);
    assert_eq!(terminal.finish(), Some(0));
}

#[test]
fn ctrl_d_leaves_work_running_for_the_next_chat_to_follow() {
    let world = World::new();
    let mut terminal = chat(&world, &[]);
    terminal.enter("go");
    let mut held = world.model.next();
    held.stream("Begun ");
    terminal.shows("Begun");
    terminal.press(CTRL_D);
    assert_eq!(terminal.finish(), Some(0));
    terminal.shows("The work goes on");
    let terminal = chat(&world, &[]);
    terminal.shows("coordinator working");
    held.answer(say("and ended."));
    terminal.shows("  Begun and ended.\n· 1 model call");
}

#[test]
fn commands_run_as_words_or_json_without_freezing_or_ending_the_chat() {
    let world = World::new();
    let mut terminal = chat(&world, &[]);
    terminal.enter("/pbot agent start #3 --name 'The Aide'");
    let held = world.model.next();
    assert_contains(&held.request.last(), "#3");
    for (line, output) in [
        ("/pbot agent wait 'The Aide'", "A command is running"),
        ("/pbot", "  session    main"),
        (r#"/pbot team {"action": "list"}"#, r#""teams": []"#),
        ("/pbot team pause --help", "Usage: /pbot team pause"),
        ("/pbot agent read Nobody", "! error [NOT_FOUND]"),
        ("/pbot agent read 'open", "quotation mark is not closed"),
        ("/nonsense", "there is no command /nonsense"),
        ("/help", "Recall a line"),
    ] {
        terminal.enter(line);
        terminal.shows(output);
    }
    terminal.press(CTRL_C);
    terminal.shows("No longer waiting for the command");
    held.answer(say("done"));
    terminal.shows("The Aide completed");
    terminal.enter("/etc/hosts is odd");
    assert_contains(&world.model.next().request.transcript(), "/etc/hosts is odd");
}

#[test]
fn a_line_begun_before_a_card_is_never_its_answer() {
    let world = World::new();
    let mut terminal = chat(&world, &[]);
    terminal.enter("go");
    terminal.press("y");
    terminal.shows("› y");
    world.model.reply(write_outside());
    terminal.shows("first send or clear your line");
    terminal.enter("");
    terminal.shows("allow? ›");
    terminal.enter("yes but not there");
    terminal.shows("That is no answer");
    assert_eq!(each(&world.ok(&["approval", "list"])["approvals"], "/state"), ["pending"]);
    terminal.enter("y");
    world.model.reply(say("Written."));
    assert!(!terminal.shows("2 model calls").contains("needs your approval"));
    assert!(world.home.join("out").exists());
}

#[test]
fn a_card_from_before_appears_and_goes_when_it_is_decided_elsewhere() {
    let world = World::new();
    world.ok(&["session", "send", "go"]);
    world.model.reply(write_outside().and_call("ask_user", json!({"question": "Which one?"})));
    let mut terminal = chat(&world, &[]);
    terminal.shows("allow? ›");
    terminal.press("y");
    terminal.shows("allow? › y");
    world.ok(&["approval", "reject", "coordinator"]);
    let screen = terminal.when(|screen| screen.ends_with("answer ›"));
    assert!(screen.contains("│  Which one?") && !screen.contains("needs your approval"), "{screen}");
    terminal.enter(&format!("oops{CTRL_U}/tmp"));
    assert_contains(&world.model.next().request.last(), "/tmp");
}

#[test]
fn ask_and_discuss_put_cards_inline_and_ignore_what_was_typed_ahead() {
    let world = World::new();
    let mut terminal = open(&world, &["ask", "go"]);
    terminal.enter("y");
    world.model.reply(write_outside());
    terminal.shows("allow? ›");
    terminal.enter("no, keep it inside");
    assert_contains(&world.model.reply(say("**Kept** inside.")).last(), "keep it inside");
    assert_eq!(terminal.finish(), Some(0));
    terminal.shows("\n  Kept inside.\n· 2 model calls");
    assert!(!world.home.join("out").exists());

    let mut terminal = open(&world, &["discuss", "q", "--member", "A=a"]);
    world.model.reply(call("ask_user", json!({"question": "Which?"})));
    terminal.shows("answer ›");
    terminal.enter("That one");
    assert_contains(&world.model.reply(call("ask_user", json!({"question": "Sure?"}))).last(), "That one");
    terminal.shows("│  Sure?");
    terminal.press(CTRL_C);
    assert_eq!(terminal.finish(), Some(1));
    terminal.shows("The discussion paused (requested)");
}

#[test]
fn a_models_text_never_controls_the_terminal_or_reaches_the_first_column() {
    let world = World::new();
    let forged = "● forged ".repeat(9);
    let answer = format!(
        "\x1b[2J&#27;[2J &#10;● forged\r● forged\n{forged}\n```\n{forged}\n```\n| a | b |\n|-|-|\n| {forged} | 死😀 |\n\n{}end",
        "> ".repeat(40)
    );
    world.model.rule(move |_| Some(say(&answer)));
    let mut terminal = Terminal::open(world.command(&["discuss", "q", "--member", "A=a", "--rounds", "1"]), 100, 30);
    assert_eq!(terminal.finish(), Some(0));
    let screen = terminal.shows("model call");
    let own: Vec<_> = screen.lines().filter(|line| !line.is_empty() && !line.starts_with(' ')).collect();
    assert_eq!(own, ["── Round 1 of 1 ──", "● A", "· 1 model call, 110 tokens"], "{screen}");
    assert_eq!(screen.matches("\\u{1b}[2J").count(), 2, "{screen}");
}

#[test]
fn the_chat_reconnects_when_its_owner_goes() {
    let world = World::new();
    let mut terminal = chat(&world, &[]);
    terminal.press("half a ");
    terminal.shows("› half a");
    rustix::process::kill_process(world.owner().unwrap(), rustix::process::Signal::KILL).unwrap();
    terminal.shows("Reconnecting");
    terminal.enter("line");
    assert_eq!(world.model.reply(say("Back.")).last(), "half a line");
    terminal.shows("Back.");
}

#[test]
fn with_no_model_the_chat_says_how_to_configure_one() {
    let world = World::new();
    world.write(world.settings_file(), "");
    let mut terminal = open(&world, &[]);
    assert_eq!(terminal.finish(), Some(1));
    terminal.shows("export DEEPSEEK_API_KEY");
    assert!(!world.root.join(".pbot").exists());
}
