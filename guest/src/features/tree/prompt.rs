//! What the tree adds to a bot's instructions, and which of its tools the bot is offered.

use super::{CREATE_CHILD_BOT, CREATE_TEAM, FIND_BOTS, LIST_CHILDREN, MESSAGE_BOT, MOVE_BOT, TREE, shape};
use crate::api::error::Result;
use crate::api::paging::preview;
use crate::kernel::Kernel;
use crate::kernel::bot::{self, Bot};
use serde_json::json;

const ROLE_LENGTH: usize = 300;
const COORDINATE: &str = "Split a request into parts, send each part with message_bot to the child whose role fits, \
    and end your turn. You are woken when all have answered; then combine their answers into yours. A child that \
    failed has not done its part: say so, or ask again, but not if the user stopped it.";
const AS_ROOT: &str = "When a request has distinct parts, reuse a child that fits, or make a long-lived one with \
    create_child_bot. Prefer bots to specialists for subjects that will come up again.";
const AS_LEAF: &str = "You have no children, so do the work yourself. Make one with create_child_bot only for a large \
    and lasting part of your role.";

/// The user's own text, untouched, and then the tree's rules in a marked block. In an outside chat, a
/// bot learns of its children alone, and of those only if it lends them.
pub fn brief(kernel: &Kernel, bot: &Bot, is_confined: bool) -> Result<String> {
    let mut text = String::new();
    text.extend((!bot.is_root() || is_confined).then(|| format!("\nYour name: {}", json!(bot.name))));
    text.extend((!bot.role.is_empty()).then(|| format!("\nYour role: {}", json!(bot.role))));
    text.extend((!bot.prompt.is_empty()).then(|| format!("\n\n{}", bot.prompt)));
    if !shape::settings(kernel, &bot.session)?.is_on() || is_confined && !shows_children(bot, is_confined) {
        return Ok(text);
    }
    let mut rules = vec![];
    match bot.is_in_tree() {
        _ if is_confined => {}
        true => rules.push(format!("Your place in the tree of bots: {}", bot::path(kernel, &bot.id)?)),
        false => {
            rules.push("You are outside the tree of bots. Do the work yourself; you may message only Chief.".into())
        }
    }
    rules.extend((bot.is_root() && !is_confined).then(|| AS_ROOT.into()));
    if bot.is_root() || !bot.children.is_empty() {
        rules.push(COORDINATE.into());
    } else if bot.is_in_tree() {
        rules.push(AS_LEAF.into());
    }
    for child in bot::children(kernel, bot)? {
        rules.push(format!("Child {}: {}", json!(child.name), json!(preview(&child.role, ROLE_LENGTH))));
    }
    Ok(format!("{text}\n\n<pbot-tree>\n{}\n</pbot-tree>", rules.join("\n")))
}

fn shows_children(bot: &Bot, is_confined: bool) -> bool {
    !bot.children.is_empty() && (bot.lends_children || !is_confined)
}

/// The tree's tools that a bot is not offered.
pub fn withheld(kernel: &Kernel, bot: &Bot, is_confined: bool) -> Result<Vec<String>> {
    let settings = shape::settings(kernel, &bot.session)?;
    let builds = !is_confined && bot.is_in_tree() && shape::depth(kernel, &bot.id)? < settings.limits.max_depth;
    let has_children = shows_children(bot, is_confined);
    let offered = [
        (TREE, bot.is_root() && !is_confined),
        (MOVE_BOT, bot.is_root() && !is_confined),
        (CREATE_CHILD_BOT, !is_confined),
        (CREATE_TEAM, builds),
        (FIND_BOTS, has_children && !is_confined),
        (LIST_CHILDREN, has_children || !is_confined),
        (MESSAGE_BOT, has_children || !is_confined),
    ];
    let withheld = offered.into_iter().filter(|(_, is_offered)| !(settings.is_on() && *is_offered));
    Ok(withheld.filter_map(|(command, _)| command.tool.map(String::from)).collect())
}
