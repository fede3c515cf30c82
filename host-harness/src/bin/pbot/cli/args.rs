//! The command line's own options and commands. Feature commands come from the catalog.

use clap::{Args, Parser, Subcommand};
use pbot::wit::types::{Caller, Route};
use std::ffi::OsString;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  pbot ask \"have two specialists review src/\"
  pbot discuss \"Postgres or a broker?\" --member Architect=Design --member Skeptic=Risks
  pbot agent start \"Check the sources\" --name Reviewer
  pbot team '{\"action\":\"list\"}'

With no command, pbot chats with the coordinator.";

/// Long-lived AI specialists, teams and searchable history.
#[derive(Parser)]
#[command(name = "pbot", version, after_help = EXAMPLES)]
pub struct Cli {
    /// The workspace; by default the current folder
    #[arg(short = 'C', value_name = "DIR")]
    pub directory: Option<PathBuf>,
    /// Run this build of the component instead of the embedded one
    #[arg(long, value_name = "FILE")]
    pub component: Option<PathBuf>,
    #[command(flatten)]
    pub options: Options,
    #[command(subcommand)]
    pub command: Option<Command>,
}

/// Options that may come before or after the command.
#[derive(Args, Clone)]
#[command(next_help_heading = "Options for every command")]
pub struct Options {
    /// Print one JSON value
    #[arg(long, global = true)]
    pub json: bool,
    /// The model, instead of the one in the settings
    #[arg(long, global = true, value_name = "PROVIDER/MODEL")]
    pub model: Option<String>,
    /// The main session, which has its own coordinator, specialists and teams
    #[arg(long, global = true, value_name = "NAME", default_value = "main")]
    pub session: String,
    /// Let nothing that this starts change a file
    #[arg(long, global = true)]
    pub read_only: bool,
    /// A hard limit on tokens, shared by all the work of a request
    #[arg(long, global = true, value_name = "N")]
    pub max_tokens: Option<u64>,
    /// A hard limit on model calls, shared by all the work of a request
    #[arg(long, global = true, value_name = "N")]
    pub max_calls: Option<u32>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Give the coordinator one request, wait for all its work, and print the answer
    Ask(Ask),
    /// Have a team of new specialists work through a question, live
    Discuss(Discuss),
    /// Run a saved workflow or a recipe file on a task, live
    Run(Run),
    /// Own the workspace until stopped; commands start an owner by themselves when they need one
    Serve {
        #[arg(long, hide = true)]
        tethered: bool,
        /// Wait for the workspace to lose its owner, and then take over
        #[arg(long)]
        standby: bool,
    },
    /// Open the management page in a browser
    Web(crate::web::Web),
    /// Serve specialists, teams and history as tools to an MCP client, over standard input and output
    Mcp,
    /// End the workspace's owner, interrupting its work
    Stop,
    /// Check the settings, keys, sandbox and store
    Doctor,
    /// Copy the workspace's store and your library into a new folder; safe while agents work
    Backup {
        /// By default a dated folder in .pbot/backups
        folder: Option<PathBuf>,
    },
    /// Make a backup the workspace's store
    Restore(Restore),
    /// Print a script that completes pbot's commands, flags and choices in a shell
    Completions { shell: clap_complete::Shell },
    /// Compile the component beside this program, so that no run has to
    #[command(hide = true)]
    Precompile {
        /// Also write the component itself here
        #[arg(long, value_name = "FILE")]
        wasm: Option<PathBuf>,
    },
    #[command(external_subcommand)]
    Feature(Vec<OsString>),
}

/// How the agents that a command starts are equipped.
#[derive(Args, Clone, Default)]
pub struct Equipment {
    /// Reasoning effort, such as none, low or high
    #[arg(long, value_name = "EFFORT")]
    pub thinking: Option<String>,
    /// Allow only these tools
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    pub tools: Option<Vec<String>>,
}

#[derive(Args, Default)]
pub struct Ask {
    /// The request. Piped input is added after it
    pub text: Vec<String>,
    /// Attach a text file or an image, relative to the workspace
    #[arg(long = "file", value_name = "PATH")]
    pub files: Vec<String>,
    #[command(flatten)]
    pub equipment: Equipment,
}

#[derive(Args)]
pub struct Discuss {
    /// The members' agent loop: builtin or pi
    #[arg(long, value_name = "LOOP")]
    pub runner: Option<String>,
    /// What each member is asked in every round
    pub instruction: String,
    /// A member and what it is responsible for; repeat for each, in speaking order
    #[arg(long = "member", value_name = "NAME=ROLE", required = true, num_args = 1.., value_parser = member)]
    pub members: Vec<(String, String)>,
    /// roundRobin (the default) or parallel
    #[arg(long)]
    pub mode: Option<String>,
    /// How many times each member speaks
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub rounds: Option<i64>,
    /// Members at work at once in parallel mode
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub max_concurrent: Option<i64>,
    /// The whole discussion's deadline
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub timeout_seconds: Option<i64>,
    #[command(flatten)]
    pub equipment: Equipment,
}

#[derive(Args)]
pub struct Run {
    /// A saved workflow's name or id, or a recipe file
    pub workflow: String,
    /// The goal
    pub task: String,
}

#[derive(Args)]
pub struct Restore {
    /// As `pbot backup` made it
    pub folder: PathBuf,
    /// Replace a store that exists, after keeping it in .pbot/backups
    #[arg(long)]
    pub replace: bool,
    /// Replace your library too, which all workspaces share; an empty one is always filled
    #[arg(long)]
    pub library: bool,
}

fn member(text: &str) -> Result<(String, String), &'static str> {
    let (name, role) = text.split_once('=').ok_or("write it as NAME=ROLE")?;
    Ok((name.trim().into(), role.trim().into()))
}

impl Options {
    pub fn caller(&self, model: Option<Route>) -> Caller {
        let Self { read_only, max_tokens, max_calls, .. } = *self;
        Caller { read_only, max_tokens, max_calls, ..Caller::human(&self.session, model) }
    }
}
