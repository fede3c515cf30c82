//! `pbot discuss`: a team of new specialists, from start to end.

use super::args::{Discuss, Options};
use super::follow::{Outcome, Viewer, Work, follow, is_attended, text};
use super::with_owner;
use crate::context::Context;
use crate::failure::Result;
use crate::owner::Client;
use crate::signals::Signals;
use crate::terminal;
use crate::view::{Change, Crew, Screen, Speech, Transcript};
use console::{Color, Style};
use pbot::wit::types::Caller;
use serde_json::{Value, json};
use std::collections::HashSet;

const COLORS: [Color; 4] = [Color::Green, Color::Magenta, Color::Blue, Color::Cyan];

pub async fn run(context: &Context, options: &Options, discuss: Discuss) -> Result<bool> {
    let members: Vec<_> = discuss.members.iter().map(|(name, role)| json!({"name": name, "role": role})).collect();
    // pi has models of its own, which the settings need not know.
    let (mut options, is_pi) = (options.clone(), discuss.runner.as_deref() == Some("pi"));
    let (pi_model, options) = (options.model.take_if(|_| is_pi), &options);
    let start = json!({
        "action": "start", "instruction": discuss.instruction, "members": members, "mode": discuss.mode,
        "rounds": discuss.rounds, "maxConcurrent": discuss.max_concurrent, "timeoutSeconds": discuss.timeout_seconds,
        "thinking": discuss.equipment.thinking, "tools": discuss.equipment.tools, "runner": discuss.runner,
        "model": pi_model,
    });
    let (mut signals, mut screen) = (Signals::install()?, Screen::new());
    with_owner(context, options, !is_pi, async |client, mut caller| {
        caller.unattended = !is_attended(&screen);
        let events = (!options.json).then(|| client.watch());
        let mut discussion = Discussion::of(&client.call(&caller, "discuss", start).await?.0);
        let target = json!({"teamId": discussion.team_id});
        let work = Work { client, caller: &caller, command: "discuss", target, events };
        let outcome = follow(work, &mut discussion, &mut screen, &mut signals).await;
        discussion.finish(&mut screen);
        let Outcome { value: team, text: usage, succeeded } = outcome?;
        if options.json {
            screen.settle();
            terminal::print_json(&team);
        } else {
            discussion.catch_up(client, &caller, &team, &mut screen).await?;
        }
        if screen.is_rich {
            screen.gap();
        }
        if !succeeded {
            let (cause, reason) = (text(&team["run"]["cause"]), text(&team["run"]["reason"]));
            screen.warn(&format!("The discussion paused ({cause}): {reason}"));
        }
        screen.note(&usage);
        screen.settle();
        Ok(succeeded)
    })
    .await
}

/// One member at a time holds the floor, and the others' words wait for it.
struct Discussion {
    team_id: String,
    /// Ids and names, in speaking order.
    members: Vec<(String, String)>,
    rounds: u64,
    is_scripted: bool,
    crew: Crew,
    /// Those that have yet to be shown to their end. Only the first can have the floor.
    turns: Vec<Turn>,
    round_begun: u32,
    round_shown: u32,
    /// The messages that are known to have come through whole.
    seen: HashSet<u64>,
}

#[derive(Default)]
struct Turn {
    agent_id: String,
    round: u32,
    transcript: Transcript,
    has_floor: bool,
    /// The last thing that it did was to say something.
    has_spoken: bool,
    is_over: bool,
}

impl Discussion {
    fn of(team: &Value) -> Self {
        let members = team["members"].as_array().into_iter().flatten();
        let mut crew = Crew::default();
        crew.is_one_team = true;
        Self {
            team_id: text(&team["teamId"]).into(),
            members: members.map(|member| (text(&member["agentId"]).into(), text(&member["name"]).into())).collect(),
            rounds: team["run"]["rounds"].as_u64().unwrap_or_default(),
            is_scripted: team["scripted"] == true,
            crew,
            turns: vec![],
            round_begun: 0,
            round_shown: 0,
            seen: HashSet::new(),
        }
    }

    fn turn_of(&mut self, agent_id: Option<&str>) -> Option<&mut Turn> {
        self.turns.iter_mut().rev().find(|turn| Some(turn.agent_id.as_str()) == agent_id && !turn.is_over)
    }

    fn introduce(&self, agent_id: &str, remark: &str, screen: &mut Screen) {
        let Some(seat) = self.members.iter().position(|(id, _)| id == agent_id) else { return };
        let scripted = if self.is_scripted { " (scripted)" } else { "" };
        screen.gap();
        let style = Style::new().bold().fg(COLORS[seat % COLORS.len()]);
        screen.heading(style, &format!("● {}{scripted}{remark}", self.members[seat].1));
    }

    /// Shows every turn that can be shown, and leaves the floor to one that is still speaking.
    fn advance(&mut self, screen: &mut Screen) {
        while let Some(next) =
            self.turns.iter().position(|turn| turn.has_floor || turn.is_over || turn.transcript.has_news())
        {
            let mut turn = self.turns.remove(next);
            if !turn.has_floor && turn.transcript.has_news() {
                if std::mem::replace(&mut self.round_shown, turn.round) != turn.round {
                    screen.gap();
                    screen.heading(Style::new().bold(), &format!("── Round {} of {} ──", turn.round, self.rounds));
                }
                self.introduce(&turn.agent_id, "", screen);
                turn.has_floor = true;
            }
            turn.transcript.show(screen, |_| {});
            if !turn.is_over {
                return self.turns.insert(0, turn);
            }
        }
    }

    fn finish(&mut self, screen: &mut Screen) {
        for turn in self.turns.iter_mut().filter(|turn| !turn.is_over) {
            if turn.has_floor || turn.transcript.has_news() {
                turn.transcript.mark("Not published.");
            }
            turn.is_over = true;
        }
        self.advance(screen);
    }

    /// Reads and shows the published answers that the announcements did not bring.
    async fn catch_up(&self, client: &Client, caller: &Caller, team: &Value, screen: &mut Screen) -> Result<()> {
        for seq in (1..=team["lastSeq"].as_u64().unwrap_or_default()).filter(|seq| !self.seen.contains(seq)) {
            let (mut speech, mut offset) = (Speech::default(), json!(0));
            let message = loop {
                let read = json!({"action": "read", "teamId": self.team_id, "seq": seq, "offset": offset});
                let mut message = client.call(caller, "team", read).await?.0["messages"][0].take();
                speech.push(text(&message["text"]));
                offset = message["nextOffset"].take();
                if offset.is_null() {
                    break message;
                }
            };
            if !message["source"].is_null() {
                self.introduce(text(&message["author"]["agentId"]), &format!(", message #{seq}"), screen);
                speech.finish(screen);
            }
        }
        Ok(())
    }
}

impl Viewer for Discussion {
    fn take_in(&mut self, change: &Change, screen: &mut Screen) {
        if !matches!(change, Change::Delta { .. }) {
            // A note must come after the words that led to it.
            self.advance(screen);
        }
        self.crew.take_in(change, screen, |cycle| self.members.iter().any(|(id, _)| *id == cycle.agent_id));
        match change {
            Change::Turn { team_id, agent_id, round } if *team_id == self.team_id => {
                self.round_begun = *round;
                self.turns.push(Turn { agent_id: agent_id.clone(), round: *round, ..Turn::default() });
            }
            Change::Message { team_id, seq, author, text } if *team_id == self.team_id => match text {
                Some(text) => {
                    screen.note(&format!("{} posted #{seq}:", author.name));
                    screen.quote(Style::new().dim(), text);
                    self.seen.insert(*seq);
                }
                None => {
                    let Some(turn) = self.turn_of(author.agent_id.as_deref()) else { return };
                    turn.is_over = true;
                    if turn.has_spoken {
                        self.seen.insert(*seq);
                    }
                }
            },
            _ => {
                if let Some(turn) = self.turn_of(change.agent_id()) {
                    turn.take_in(change);
                }
            }
        }
    }

    fn show(&mut self, screen: &mut Screen) -> Vec<String> {
        self.advance(screen);
        let mut rows = self.turns.first().map(|turn| turn.transcript.tail(screen)).unwrap_or_default();
        // Whatever reads piped answers may be writing to the same terminal.
        if screen.is_rich {
            rows.extend(self.crew.status(&format!("round {} of {} · ", self.round_begun, self.rounds), screen));
        }
        rows
    }

    fn follows(&self, agent_id: &str) -> bool {
        self.members.iter().any(|(id, _)| id == agent_id)
    }
}

impl Turn {
    fn take_in(&mut self, change: &Change) {
        match change {
            Change::Cycle(cycle) if !cycle.is_running() && !cycle.is_completed() => {
                let error = cycle.error.as_deref().unwrap_or_default();
                self.transcript.mark(&format!("Not published. The turn ended as {}: {error}", cycle.state));
                self.is_over = true;
            }
            Change::Tool { .. } if self.has_spoken => {
                self.transcript.mark("That was a working note. The answer follows.")
            }
            _ => self.transcript.take_in(change),
        }
        self.has_spoken = match change {
            Change::Said { text, .. } => !text.trim().is_empty(),
            Change::Cycle(_) => self.has_spoken,
            _ => false,
        };
    }
}
