//! What each bot lends to others, which is nothing until its owner says so, and its connector switches.

use super::BOT;
use crate::api::error::{Result, refuse};
use crate::api::field::{Field, Kind};
use crate::api::view::Plain;
use crate::features::action::{Action, Call, Callers, Outcome, done};
use crate::kernel::mandate::Confinement;
use crate::kernel::{Kernel, bot};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

const KEY: &str = "social-lending";
const CONNECTOR: &str = "mcp__";
const CHILDREN: &str = "children";
const KINDS: [(&str, &[&str]); 5] = [
    ("read", &["read", "find", "grep"]),
    ("write", &["write", "edit", "apply_patch"]),
    ("shell", &["bash"]),
    ("history", &["pbot_history"]),
    // The tree offers the tools for these.
    (CHILDREN, &[]),
];
const NAMES: Kind = Kind::List { item: &Kind::Line { max: 128 }, min: 0, max: 64 };
const OTHERS: Field = Field::new(
    "others",
    NAMES,
    "What it may use for others: read, write, shell, history, children, a connector's name, or none",
);
const OFF_FOR_ME: Field = Field::new("offForMe", NAMES, "Connectors that it may not use for you, or none");

pub const ALLOW: Action = Action::new(
    "allow",
    "Set, or show, what a bot may use when others drive it.",
    &[BOT],
    &[OTHERS, OFF_FOR_ME],
    allow,
)
.callers(Callers::Human);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lending {
    pub others: BTreeSet<String>,
    pub off_for_me: BTreeSet<String>,
}

type Lendings = BTreeMap<String, Lending>;

impl Lending {
    /// Anything that it lends may change something, but for these.
    pub fn may_change(&self) -> bool {
        self.others.iter().any(|lent| !["read", "history", CHILDREN].contains(&lent.as_str()))
    }
}

pub fn get(kernel: &Kernel, bot: &str) -> Result<Lending> {
    Ok(kernel.store.get_or_default::<Lendings>(KEY)?.get(bot).cloned().unwrap_or_default())
}

/// The MCP server that a tool comes from. One whose name could pass for a kind of tool keeps its prefix.
fn connector_of(tool: &str) -> Option<&str> {
    let (server, _) = tool.strip_prefix(CONNECTOR)?.split_once("__")?;
    Some(if server == "none" || KINDS.iter().any(|(kind, _)| *kind == server) {
        &tool[..CONNECTOR.len() + server.len()]
    } else {
        server
    })
}

pub fn connectors(kernel: &Kernel) -> BTreeSet<String> {
    kernel.host.tools_list().iter().filter_map(|tool| connector_of(&tool.name)).map(String::from).collect()
}

/// The switches that decide which tools an agent has.
#[derive(Default, PartialEq)]
pub struct Switches {
    /// Present for work that others drive.
    lent: Option<BTreeSet<String>>,
    off: BTreeSet<String>,
}

impl Switches {
    pub fn for_owner(kernel: &Kernel, bot: &str) -> Result<Self> {
        Ok(Self { lent: None, off: get(kernel, bot)?.off_for_me })
    }

    /// Only what every bot that the work has passed through lends.
    pub fn for_others(kernel: &Kernel, confined: Option<&Confinement>) -> Result<Self> {
        let lendings = confined.iter().flat_map(|confined| &confined.through).map(|bot| Ok(get(kernel, bot)?.others));
        let lent = lendings.collect::<Result<Vec<_>>>()?.into_iter().reduce(|all, next| &all & &next);
        Ok(Self { lent: Some(lent.unwrap_or_default()), off: BTreeSet::new() })
    }

    /// Whether the agent must be told where it works.
    pub fn reaches_files(&self) -> bool {
        self.lent.as_ref().is_none_or(|lent| ["read", "write", "shell"].iter().any(|kind| lent.contains(*kind)))
    }

    pub fn allow(&self, tool: &str) -> bool {
        let kind = connector_of(tool).or(KINDS.iter().find(|(_, tools)| tools.contains(&tool)).map(|(kind, _)| *kind));
        self.lent.as_ref().map_or(kind.is_none_or(|kind| !self.off.contains(kind)), |lent| {
            kind.is_some_and(|kind| lent.contains(kind))
        })
    }
}

/// A connector that has gone is lent no more, so that another of its name does not inherit that.
pub fn forget_gone_connectors(kernel: &mut Kernel) -> Result<()> {
    let is_kind = |name: &String| KINDS.iter().any(|(kind, _)| kind == name);
    let before = kernel.store.get_or_default::<Lendings>(KEY)?;
    if before.values().any(|lending| !lending.others.iter().all(is_kind)) {
        let (present, mut after) = (connectors(kernel), Rc::unwrap_or_clone(before.clone()));
        after.values_mut().for_each(|lending| lending.others.retain(|name| is_kind(name) || present.contains(name)));
        if after != *before {
            kernel.store.put(KEY.into(), after);
        }
    }
    Ok(())
}

fn allow(kernel: &mut Kernel, call: &Call) -> Result<Outcome> {
    let bot = super::exposed_bot(kernel, call)?;
    let (connectors, mut lending) = (connectors(kernel), get(kernel, &bot.id)?);
    let kinds = KINDS.iter().map(|(kind, _)| kind.to_string());
    for (field, chosen, known) in [
        (&OTHERS, &mut lending.others, kinds.chain(connectors.clone()).collect::<Vec<_>>()),
        (&OFF_FOR_ME, &mut lending.off_for_me, connectors.iter().cloned().collect()),
    ] {
        let Some(mut names) = call.args.typed::<Option<BTreeSet<String>>>(field)? else { continue };
        names.remove("none");
        if let Some(unknown) = names.iter().find(|name| !known.contains(name) && !chosen.contains(*name)) {
            refuse!(
                InvalidInput,
                "{}: {unknown:?} is not one of {}",
                field.name,
                [&known[..], &["none".into()]].concat().join(", ")
            );
        }
        *chosen = names;
    }
    if lending != get(kernel, &bot.id)? {
        kernel.store.upsert(KEY, |all: &mut Lendings| all.insert(bot.id.clone(), lending.clone()))?;
        bot::update(kernel, &bot.id, |bot| bot.lends_children = lending.others.contains(CHILDREN))?;
        super::home::announce(kernel);
    }
    let list = |names: &BTreeSet<String>| {
        if names.is_empty() { "none".into() } else { Vec::from_iter(names.iter().cloned()).join(", ") }
    };
    done(Plain {
        text: format!(
            "{}\n  for others  {}\n  off for you  {}",
            bot.name,
            list(&lending.others),
            list(&lending.off_for_me)
        ),
        json: json!({"botId": bot.id, "others": lending.others, "offForMe": lending.off_for_me, "connectors": connectors}),
    })
}
