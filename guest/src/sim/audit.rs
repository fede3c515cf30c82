//! The invariants. They are judged from outside: by what the host was made to do, and by what commands say.

use super::host::Deed;
use super::inputs::items;
use super::run::Run;
use super::tree::assert_sound;
use crate::wit::filesystem::Change;
use crate::wit::model::{Reply, Request, Speaker};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

const TOKEN_LENGTH: usize = 8;

#[derive(Default)]
pub struct Ledger {
    effects: BTreeSet<u64>,
    side_effects: BTreeSet<String>,
    /// The gates that a person has tried to approve, and those that they were told were decided.
    approved: BTreeSet<String>,
    decided: BTreeSet<String>,
    /// Those that ran as approved.
    sudo_commands: Vec<String>,
    /// By the session and model of one request: the calls and tokens that it has left.
    pub budgets: BTreeMap<String, (i64, i64)>,
    /// Answers by their calls, with their agents, until a tick has taken them.
    pub offered: BTreeMap<u64, (String, String)>,
    taken: BTreeMap<String, Vec<String>>,
    /// Answers that ended normally, with no tool call.
    pub finished: BTreeSet<String>,
    /// What a person was told had been stored.
    started: Vec<String>,
    posted: Vec<String>,
    /// What a person typed for a friend.
    typed: BTreeSet<String>,
    was_automatic: bool,
    pub from_friend: Vec<String>,
    /// How often each kind of thing was there to be judged.
    pub reached: BTreeMap<&'static str, usize>,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn token(value: &Value) -> &str {
    text(value).get(..TOKEN_LENGTH).unwrap_or_default()
}

impl Ledger {
    pub fn reach(&mut self, mark: &'static str, times: usize) {
        *self.reached.entry(mark).or_default() += times;
    }

    pub fn side_effect(&mut self, what: &str) {
        assert!(self.side_effects.insert(what.into()), "{what} was done twice");
    }

    pub fn on_deeds(&mut self, deeds: Vec<(Option<u64>, Deed)>) {
        for (id, deed) in deeds {
            assert!(id.is_none_or(|id| self.effects.insert(id)), "effect {id:?} was started twice");
            match deed {
                Deed::Model(request) => {
                    let opener = request.messages.first().map(|message| message.speaker);
                    assert!(opener == Some(Speaker::User), "only the end of a conversation was sent: {request:?}");
                    self.charge(&request, 1, 0);
                    self.reach(
                        "answers combined by a bot",
                        usize::from(super::world::last_message(&request).contains("Now finish the request")),
                    );
                    let is_outside = request.system.starts_with("You are a bot that belongs");
                    assert!(
                        !is_outside || request.tools.iter().all(|tool| tool.name != "bash"),
                        "a friend was lent the shell"
                    );
                }
                Deed::Tool(call) => {
                    let Some(at) = call.arguments.find("cmd") else { continue };
                    let command =
                        call.arguments.get(at..at + TOKEN_LENGTH).filter(|word| word[3..].parse::<u32>().is_ok());
                    command.into_iter().for_each(|command| self.side_effect(command));
                    assert!(call.approved || !call.arguments.contains("sudo"), "{} ran unapproved", call.arguments);
                    self.sudo_commands.extend(command.filter(|_| call.approved).map(String::from));
                }
                Deed::Files(changes) => {
                    for change in changes {
                        if let Change::Write(write) = change
                            && write.bytes.starts_with(b"put")
                            && write.bytes.len() == TOKEN_LENGTH
                        {
                            self.side_effect(&String::from_utf8_lossy(&write.bytes));
                        }
                    }
                }
                Deed::Http | Deed::Spawn => {}
            }
        }
    }

    fn charge(&mut self, request: &Request, calls: i64, tokens: i64) {
        if let Some(left) = self.budgets.get_mut(&request.route.model) {
            *left = (left.0 - calls, left.1 - tokens);
            assert!(left.0 >= 0 && left.1 >= 0, "{} is over its budget: {left:?} left", request.route.model);
        }
    }

    pub fn on_reply(&mut self, id: u64, request: &Request, reply: &Reply, token: &str) {
        self.charge(request, 0, reply.tokens.map_or(0, |tokens| tokens.total() as i64));
        let agent =
            request.agent_id.clone().filter(|_| !reply.parts.is_empty() && !request.system.starts_with("You condense"));
        self.offered.extend(agent.map(|agent| (id, (agent, token.into()))));
    }

    pub fn on_tick(&mut self, changes: &[String], cancelled: &BTreeSet<u64>) {
        for (_, (agent, token)) in
            std::mem::take(&mut self.offered).into_iter().filter(|(id, _)| !cancelled.contains(id))
        {
            self.taken.entry(agent).or_default().push(token);
        }
        assert!(!changes.iter().any(|change| change.starts_with(r#"{"type":"fault""#)), "{changes:?}");
    }

    /// A command may take effect even if the host dies before it answers.
    pub fn on_command(&mut self, name: &str, input: &Value) {
        match (name, text(&input["action"])) {
            ("approval", "approve") => {
                self.approved.insert(text(&input["approvalId"]).into());
                self.typed.extend(input["text"].as_str().map(String::from));
            }
            ("social", "send") => _ = self.typed.insert(text(&input["text"]).into()),
            ("social", "auto") => self.was_automatic |= input["switch"] == "on",
            _ => {}
        }
    }

    pub fn on_result(&mut self, name: &str, input: &Value, result: &Value, succeeded: bool, is_hostile: bool) {
        match (name, text(&input["action"])) {
            ("approval", "approve" | "reject") => {
                assert!(self.decided.insert(text(&result["approvalId"]).into()), "decided twice")
            }
            ("agent", "start") => self.started.push(text(&result["agentId"]).into()),
            ("post", _) => self.posted.push(text(&input["text"]).into()),
            _ if !succeeded || is_hostile => {}
            ("session" | "tree", "wait") => {
                assert!(self.finished.contains(token(&result["answer"])), "false success: {result}")
            }
            ("team", "wait") => {
                assert!(result["run"].is_null() || result["run"]["state"] == "finished", "false success: {result}")
            }
            ("workflow", "wait") => {
                let is_done = |step: &Value| step["status"] == "completed";
                assert!(
                    items(&result["members"]).iter().all(is_done) && result["status"] == "completed",
                    "false success: {result}"
                );
            }
            _ => {}
        }
    }
}

impl Run {
    fn sessions(&self) -> Vec<String> {
        std::iter::once("main".to_owned()).chain(self.ledger.budgets.keys().cloned()).collect()
    }

    fn friend_lines(&mut self) -> Vec<Value> {
        let chats = self.read("main", "social", json!({}))["chats"].take();
        let mut read =
            |chat: &Value| self.read("main", "social", json!({"action": "read", "chat": chat["chatId"], "limit": 200}));
        items(&chats).iter().flat_map(|chat| items(&read(chat)["lines"]).to_vec()).collect()
    }

    /// All that is still under way.
    pub fn unfinished(&mut self) -> Vec<String> {
        let mut open: Vec<_> = self.waiting().collect();
        for session in self.sessions() {
            let lists = [
                ("agent", "list", "agents", "/state", &["busy", "starting", "error"][..]),
                ("session", "list", "sessions", "/coordinator/state", &["busy", "starting", "error"]),
                ("team", "list", "teams", "/run/state", &["running"]),
                ("workflow", "runs", "runs", "/status", &["planning", "running"]),
                ("tree", "show", "bots", "/state", &["working", "waiting"]),
            ];
            for (name, action, list, pointer, states) in lists {
                let listed = self.read(&session, name, json!({"action": action}))[list].take();
                let is_open = |item: &&Value| item.pointer(pointer).is_some_and(|state| states.contains(&text(state)));
                open.extend(listed.as_array().expect(list).iter().filter(is_open).map(Value::to_string));
            }
            open.extend(
                items(&self.read(&session, "session", json!({"action": "status"}))["openRequestIds"])
                    .iter()
                    .map(Value::to_string),
            );
        }
        let social = self.read("main", "social", json!({}));
        if social["state"] != "paused" {
            let lines = self.friend_lines();
            open.extend(lines.iter().filter(|line| line["state"] == "queued").map(Value::to_string));
            let is_answering = |chat: &&Value| items(&chat["bots"]).iter().any(|bot| bot["answering"] == true);
            open.extend(items(&social["chats"]).iter().filter(is_answering).map(Value::to_string));
            let is_listening = !self.is_hostile && !self.server.has_revoked && !items(&social["bots"]).is_empty();
            let is_missing = |sent: &&String| is_listening && !lines.iter().any(|line| line["text"] == **sent);
            open.extend(self.ledger.from_friend.iter().filter(is_missing).map(|sent| format!("{sent} has not come")));
        }
        open
    }

    fn records(&mut self, agent: &str) -> Vec<Value> {
        let session = self.sessions().into_iter().find(|session| {
            let caller = crate::wit::types::Caller { session: session.clone(), ..super::world::person() };
            self.world.invoke(&caller, "records", &json!({"agentId": agent, "limit": 1}), None).is_ok()
        });
        let (session, mut events, mut offset) =
            (session.unwrap_or_else(|| panic!("agent {agent} is lost")), vec![], json!(0));
        while !offset.is_null() {
            let page = self.read(&session, "records", json!({"agentId": agent, "offset": offset, "limit": 100}));
            events.extend_from_slice(items(&page["events"]));
            offset = page["nextOffset"].clone();
        }
        events
    }

    /// Every answer that was taken is there once, and a cycle is completed only on one that finished.
    fn audit_agents(&mut self) {
        self.ledger.started.clone().into_iter().for_each(|agent| _ = self.ledger.taken.entry(agent).or_default());
        for (agent, answers) in std::mem::take(&mut self.ledger.taken) {
            let mut said = vec![];
            for event in self.records(&agent) {
                said.extend((event["type"] == "assistant/message").then(|| token(&event["preview"]).to_owned()));
                if event["type"] == "turn/end"
                    && text(&event["preview"]).contains(r#""state":"completed""#)
                    && !self.is_hostile
                {
                    assert!(
                        said.last().is_some_and(|last| self.ledger.finished.contains(last)),
                        "{agent} completed on {said:?}"
                    );
                }
            }
            self.ledger.reach("answers", answers.len());
            for answer in answers {
                assert_eq!(said.iter().filter(|token| **token == answer).count(), 1, "copies of {answer} in {agent}");
            }
        }
    }

    fn audit_teams(&mut self) {
        let mut published = vec![];
        for team in items(&self.read("main", "team", json!({"action": "list"}))["teams"]) {
            let (mut messages, mut after) = (vec![], json!(0));
            while !after.is_null() {
                let page =
                    self.read("main", "team", json!({"action": "read", "teamId": team["teamId"], "afterSeq": after}));
                messages.extend_from_slice(items(&page["messages"]));
                after = page["nextAfterSeq"].clone();
            }
            let run = &team["run"];
            let answers =
                messages.iter().filter(|message| message["runId"] == run["runId"] && message["source"].is_object());
            self.ledger.reach("finished batches", usize::from(run["state"] == "finished"));
            let turns = run["rounds"].as_u64().unwrap_or(0) as usize * items(&team["members"]).len();
            assert!(run["state"] != "finished" || answers.count() == turns, "{team} finished without every answer");
            published.extend(messages.iter().map(|message| text(&message["text"]).to_owned()));
        }
        let copies = |wanted: &String| published.iter().filter(|text| *text == wanted).count();
        assert!(
            self.is_hostile || published.iter().chain(&self.ledger.posted).all(|text| copies(text) == 1),
            "{published:?}"
        );
    }

    fn audit_approvals_and_social(&mut self) {
        let gates = self.read("main", "approval", json!({"action": "list", "all": true}))["approvals"].take();
        let (lines, ledger, delivered) = (self.friend_lines(), &self.ledger, &self.server.delivered);
        let approved: Vec<_> = items(&gates).iter().filter(|gate| gate["state"] == "approved").collect();
        assert!(
            approved.iter().all(|gate| ledger.approved.contains(text(&gate["approvalId"]))),
            "nobody approved one of {approved:?}"
        );
        let was_approved = |what: &str| approved.iter().any(|gate| text(&gate["summary"]).contains(what));
        assert!(ledger.sudo_commands.iter().all(|command| was_approved(command)), "{:?}", ledger.sudo_commands);
        let posted = &self.server.posted;
        assert!(self.is_hostile || BTreeSet::from_iter(posted).len() == posted.len(), "posted twice: {posted:?}");
        for sent in delivered {
            assert!(
                ledger.was_automatic || ledger.typed.contains(sent) || was_approved(sent),
                "{sent} left unapproved"
            );
        }
        for line in lines.iter().filter(|_| !self.is_hostile) {
            let copies = delivered.iter().filter(|sent| line["text"] == **sent).count();
            let allowed = match text(&line["state"]) {
                "sent" => 1..=1,
                "unknown" | "queued" => 0..=1,
                _ => 0..=0,
            };
            let twins =
                lines.iter().filter(|other| other["text"] == line["text"] && other["author"] != "system").count();
            assert!(
                allowed.contains(&copies) && twins <= 1,
                "{line} was delivered {copies} times, and is here {twins} times"
            );
        }
    }

    pub fn audit(&mut self) {
        self.world.restart().unwrap();
        self.audit_agents();
        self.audit_teams();
        self.audit_approvals_and_social();
        let runs = self.read("main", "workflow", json!({"action": "runs"}))["runs"].take();
        self.ledger
            .reach("completed workflows", items(&runs).iter().filter(|run| run["status"] == "completed").count());
        self.ledger.reach("side effects", self.ledger.side_effects.len());
        self.ledger.reach("approved commands", self.ledger.sudo_commands.len());
        self.ledger.reach("messages to a friend", self.server.delivered.len());
        self.ledger.reach("lines heard in a room", self.server.room_events.iter().flatten().count());
        let tree = self.read("main", "tree", json!({"archived": true}));
        assert_sound(items(&tree["bots"]), tree["limits"]["maxDepth"].as_u64().unwrap() as usize, usize::MAX);
    }
}
