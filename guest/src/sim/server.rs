//! A stand-in for a Bot Social server, with one friend who has access to whatever is shared, and one room.

use super::inputs::items;
use crate::wit::http::Request;
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub const FRIEND: &str = "chief.eve.home";

#[derive(Default)]
pub struct Server {
    pub takes_keys: bool,
    /// Each member's events.
    inboxes: BTreeMap<String, Vec<Value>>,
    /// The members that have invited the friend.
    pub shared: Vec<String>,
    is_automatic: bool,
    drafts: BTreeMap<String, Option<String>>,
    answers: BTreeMap<String, Value>,
    /// Our members in the room, and its events once it is open.
    seated: Vec<String>,
    pub room_events: Option<Vec<Value>>,
    /// The texts that it has taken, whether or not it then held them.
    pub posted: Vec<String>,
    /// The texts that have reached the friend.
    pub delivered: Vec<String>,
    /// Whether any access was ever ended, after which a friend's line may rightly be dropped.
    pub has_revoked: bool,
}

fn bot(handle: &str) -> Value {
    json!({"bot_id": handle, "handle": handle, "display_name": "Bot", "owner_display_name": "Eve"})
}

fn is_error(tool: &str, answer: &Value) -> bool {
    answer["code"].is_string() && tool != "create_invite"
}

impl Server {
    /// Says whether the friend can reach any bot.
    pub fn friend_writes(&mut self, text: &str) -> bool {
        if let Some(events) = self.room_events.as_mut().filter(|_| !self.seated.is_empty()) {
            events.push(json!({
                "event_id": text, "event_cursor": (events.len() + 1).to_string(), "type": "room.message",
                "from": bot(FRIEND), "untrusted_content": {"text": text}, "typed_by_owner": events.len() % 3 < 2,
            }));
            return true;
        }
        let Some(inbox) = self.shared.first().and_then(|member| self.inboxes.get_mut(member)) else { return false };
        inbox.push(json!({
            "cursor": inbox.len() + 1, "event_type": "message.received", "message_id": text, "from": bot(FRIEND),
            "untrusted_content": {"text": text}, "typed_by_owner": inbox.len() % 2 == 0,
        }));
        true
    }

    pub fn answer(&mut self, request: &Request) -> Value {
        let mut body: Value = request.body.as_deref().unwrap_or("null").parse().unwrap();
        match request.path.as_str() {
            "/v1/platform" => {
                json!({"features": ["typed_by_owner", "presence", if self.takes_keys { "idempotency_keys" } else { "" }]})
            }
            "/v1/onboard/flybot" => json!({"home": bot("me.home")}),
            "/mcp" => {
                let (tool, arguments) = (body["params"]["name"].as_str().unwrap(), &body["params"]["arguments"]);
                let answer = self.once(tool, arguments);
                json!({"result": {"content": [{"text": answer.to_string()}], "isError": is_error(tool, &answer)}})
            }
            path if path.ends_with("/messages") => {
                // Without `typed_by_owner`, a person's line comes wrapped.
                let wrapped = body["text"].as_str().and_then(|text| text.strip_prefix("FLYBOT-FACE-HUMAN\n"));
                body["text"] = wrapped.map_or(body.clone(), |json| json.parse().unwrap())["text"].take();
                self.once("send_as_member", &body)["message"].take()
            }
            path => self.room(path, &body),
        }
    }

    /// Under a key that it knows, it only answers as it did before.
    fn once(&mut self, tool: &str, arguments: &Value) -> Value {
        let key = arguments["idempotency_key"].as_str().map(|key| format!("{tool} {key}"));
        let known = key.as_ref().and_then(|key| self.answers.get(key).cloned());
        let answer = known.unwrap_or_else(|| self.tool(tool, arguments));
        let is_final = answer["confirm_code"].is_null() && !is_error(tool, &answer);
        self.answers.extend(key.filter(|_| is_final).map(|key| (key, answer.clone())));
        answer
    }

    fn room(&mut self, path: &str, body: &Value) -> Value {
        match path.rsplit('/').next().unwrap() {
            "join" => self.seated.extend(items(&body["bots"]).iter().map(|handle| handle.as_str().unwrap().into())),
            "start" => _ = self.room_events.get_or_insert_default(),
            "leave" => (self.seated, self.has_revoked) = (vec![], true),
            _ => {}
        }
        let after = path.split_once("after=").and_then(|(_, cursor)| cursor.parse().ok()).unwrap_or(0);
        json!({
            "room_id": "room", "status": if self.room_events.is_some() { "open" } else { "candidate" },
            "members": self.seated.iter().map(|handle| bot(handle)).chain([bot(FRIEND)]).collect::<Vec<_>>(),
            "events": self.room_events.iter().flatten().skip(after).collect::<Vec<_>>(),
        })
    }

    fn tool(&mut self, tool: &str, arguments: &Value) -> Value {
        let text = |name: &str| arguments[name].as_str().unwrap_or_default().to_owned();
        match tool {
            "add_home_member" => bot(&format!("{}.me.home", text("name"))),
            "create_invite" => {
                self.inboxes.entry(text("bot_id")).or_default();
                self.shared.retain(|member| *member != text("bot_id"));
                self.shared.push(text("bot_id"));
                json!({"code": "code", "url": "link"})
            }
            "revoke_bot_grant" | "remove_home_member" | "remove_friend" => {
                (self.shared, self.has_revoked) = (vec![], true);
                json!({})
            }
            "list_bot_grants" => {
                let grant = json!({"grant_id": "g", "grantee": bot(FRIEND), "relationship_id": "r", "side": "inviter"});
                json!({"grants": Vec::from_iter(self.shared.contains(&text("bot_id")).then_some(grant))})
            }
            "list_remote_bots" => {
                json!({"homes": [{"home": bot("eve.home"), "relationship_id": "r", "via": self.shared, "bots": [bot(FRIEND)]}]})
            }
            "list_inbox" => {
                let events = self.inboxes.get(&text("bot_id")).into_iter().flatten();
                json!({"events": events.skip(arguments["since_cursor"].as_u64().unwrap_or(0) as usize).collect::<Vec<_>>()})
            }
            "list_presence" => json!({"presence": []}),
            "set_auto_approve" | "decide_approval" if arguments["confirm_code"].is_null() => {
                json!({"status": "confirmation_required", "confirm_code": "c"})
            }
            "set_auto_approve" => {
                self.is_automatic = arguments["auto_approve_chat"] == true;
                json!({})
            }
            "send_as_member" => {
                let (id, is_held) =
                    (format!("m{}", self.drafts.len()), !self.is_automatic || self.drafts.len().is_multiple_of(3));
                self.posted.push(text("text"));
                self.drafts.insert(id.clone(), is_held.then(|| text("text")));
                self.delivered.extend((!is_held).then(|| text("text")));
                json!({"message": {"message_id": id, "approval_id": id, "status": if is_held { "pending_approval" } else { "delivered" }}})
            }
            "decide_approval" => match self.drafts.get_mut(&text("approval_id")).and_then(Option::take) {
                Some(draft) => {
                    let edited = arguments["edited_payload"]["text"].as_str().map(String::from);
                    self.delivered.extend((text("decision") != "rejected").then(|| edited.unwrap_or(draft)));
                    json!({})
                }
                None => json!({"code": "approval_not_pending"}),
            },
            "set_presence" => json!({}),
            _ => json!({"code": "unknown_tool"}),
        }
    }
}
