//! The bot tree: long-lived bots under the coordinator, which pass work down and answers up.

mod edit;
mod journal;
mod messages;
mod organise;
mod prompt;
mod roles;
mod shape;
mod tidy;
mod view;

use super::action::{Action, Call, Callers, Command, Outcome, done};
use crate::api::error::{Result, refuse};
use crate::api::field::{Field, Kind};
use crate::api::view::Plain;
use crate::kernel::Kernel;
use crate::kernel::bot::{self, Bot};
pub use messages::judge;
pub use prompt::{brief, withheld};
use serde_json::json;
use shape::Limits;
use std::rc::Rc;
pub use tidy::daily as tidy_daily;
pub use view::glance;

pub const ROLE: &str = include_str!("role.md");
pub const DELEGATION: [&str; 2] = [LIST_CHILDREN.name, MESSAGE_BOT.name];

const BOT: Field = Field::new("bot", Kind::REFERENCE, "The bot's name or id");
const MAX_DEPTH: Field =
    Field::new("maxDepth", Kind::Int { min: 2, max: 10, default: None }, "Levels, the root's included; at first 5");
const MAX_CHILDREN: Field =
    Field::new("maxChildren", Kind::Int { min: 2, max: 32, default: None }, "Children of one bot; at first 8");
const MAX_HOPS: Field = Field::new(
    "maxHops",
    Kind::Int { min: 1, max: 1000, default: None },
    "Messages between bots, one leading to the next, in one request; at first 40",
);

pub const TREE: Command = Command {
    name: "tree",
    summary: "The tree of long-lived bots under the coordinator.",
    tool: Some("pbot_tree"),
    actions: &[
        view::SHOW,
        Action::new(
            "on",
            "Turn it on for this session, or change its limits.",
            &[],
            &[MAX_DEPTH, MAX_CHILDREN, MAX_HOPS],
            on,
        )
        .callers(Callers::Human),
        Action::new("off", "Take its tools away and end its tidying. The bots stay.", &[], &[], off)
            .callers(Callers::Human),
        edit::CREATE,
        edit::EDIT,
        edit::MOVE,
        edit::DELETE,
        messages::SEND,
        messages::WAIT,
        messages::STOP,
        Action::new("tidy", "Do now what is done once a day.", &[], &[], tidy).callers(Callers::Human),
        Action::new("undo", "Take back the last reorganisation.", &[], &[], undo).callers(Callers::Human),
        view::LOG,
    ],
};

pub const CREATE_CHILD_BOT: Command =
    Command::tool("create_child_bot", "Make a long-lived bot under you in the bot tree.", &[edit::CREATE_CHILD]);
pub const CREATE_TEAM: Command =
    Command::tool("create_team", "Make a lead bot with member bots under it.", &[edit::CREATE_TEAM]);
pub const LIST_CHILDREN: Command =
    Command::tool("list_children", "List the bots directly under you, and how busy they are.", &[view::LIST_CHILDREN]);
pub const FIND_BOTS: Command = Command::tool("find_bots", "Search all the bots beneath you.", &[view::FIND_BOTS]);
pub const MOVE_BOT: Command =
    Command::tool("move_bot", "Move a bot, with its branch, under another.", &[edit::MOVE_BOT]);
pub const MESSAGE_BOT: Command = Command::tool(
    "message_bot",
    "Send a request to a child bot or your parent, and return at once. Its answer wakes you.",
    &[messages::MESSAGE_BOT],
);

fn target(kernel: &Kernel, call: &Call) -> Result<Rc<Bot>> {
    bot::find(kernel, call.session(), BOT.name, call.args.text(&BOT))
}

fn on(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let (args, old) = (&call.args, shape::settings(kernel, call.session())?.limits);
    let limits = Limits {
        max_depth: args.maybe_int(&MAX_DEPTH).unwrap_or(old.max_depth),
        max_children: args.maybe_int(&MAX_CHILDREN).unwrap_or(old.max_children),
        max_hops: args.maybe_int(&MAX_HOPS).unwrap_or(old.max_hops),
    };
    let bots = bot::all(kernel, call.session())?;
    let depth = shape::height(kernel, &bots[0])?;
    if depth > limits.max_depth {
        refuse!(Conflict, "maxDepth: the tree is already {depth} levels deep; move or delete bots first");
    }
    let too_wide = bots.iter().find(|bot| bot.children.len() as u32 > limits.max_children);
    if let Some(bot) = too_wide.filter(|_| limits.max_children < old.max_children) {
        refuse!(
            Conflict,
            "maxChildren: {} already has {} children; move or delete some first",
            bot.name,
            bot.children.len()
        );
    }
    let now = kernel.now;
    shape::configure(kernel, call.session(), |settings| {
        (settings.limits, settings.tidied_at) = (limits, settings.tidied_at.or(Some(now)));
    })?;
    view::show(kernel, call)
}

fn off(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    shape::configure(kernel, call.session(), |settings| settings.tidied_at = None)?;
    view::show(kernel, call)
}

fn tidy(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    shape::limits(kernel, call.session())?;
    let changes = tidy::tidy(kernel, call.session())?;
    let text = if changes.is_empty() { "The tree is tidy.".into() } else { changes.join("\n") };
    done(Plain { json: json!({"changes": changes}), text })
}

fn undo(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let journal::Undone { restored, kept } = journal::undo(kernel, call.session())?;
    let lines = restored.iter().map(|step| format!("Undone: {step}"));
    let lines = lines.chain(kept.iter().map(|step| format!("Kept, as the tree has changed or has no room: {step}")));
    done(Plain {
        text: lines.collect::<Vec<_>>().join("\n"),
        json: json!({"undone": true, "restored": restored, "kept": kept}),
    })
}
