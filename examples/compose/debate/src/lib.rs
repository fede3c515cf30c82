//! Adds a `debate` command, built on the typed `agent` and `team` exports. Hosts need no change:
//! they learn of it from the catalog.

use exports::pbot::engine::command::{Guest, Invocation, Outcome, Pending, Reply};
use pbot::engine::team::{BatchState, Mode, PageOptions, RunOptions, Seat, TeamStatus};
use pbot::engine::types::{Caller, Error, ErrorCode};
use pbot::engine::{agent, command, team};
use serde_json::{Value, json};

wit_bindgen::generate!({
    path: "../../../wit",
    inline: "
        package example:debate;
        world debate {
            import pbot:engine/agent@0.1.0;
            import pbot:engine/team@0.1.0;
            import pbot:engine/command@0.1.0;
            export pbot:engine/command@0.1.0;
        }",
    world: "example:debate/debate",
    generate_all,
    merge_structurally_equal_types: true,
});

const SIDES: [(&str, &str); 2] = [("For", "Argue for the motion"), ("Against", "Argue against the motion")];

struct Debate;

impl Guest for Debate {
    fn catalog() -> String {
        let mut catalog: Value = command::catalog().parse().unwrap_or_default();
        let schema = json!({"type": "string", "description": "What to debate"});
        let motion = json!({"name": "motion", "required": true, "positional": true, "schema": schema});
        let action = json!({"name": "", "summary": "", "access": "write", "fields": [motion]});
        if let Some(commands) = catalog["commands"].as_array_mut() {
            commands.push(json!({
                "name": "debate",
                "summary": "Hear both sides of a motion.",
                "examples": ["debate 'Tabs are better than spaces'"],
                "actions": [action],
            }));
        }
        catalog.to_string()
    }

    fn call(caller: Caller, invocation: Invocation) -> Result<Outcome, Error> {
        if invocation.name != "debate" {
            return command::call(&caller, &invocation);
        }
        // The host repeats a pending call after each tick, with the continuation.
        let team_id = invocation.continuation.map_or_else(|| begin(&caller, &invocation.input), Ok)?;
        Ok(match team::wait(&caller, &team_id)? {
            None => Outcome::Pending(Pending { continuation: team_id, retry_at: None, progress: None, aside: false }),
            Some(team) => Outcome::Done(conclude(&caller, &team, invocation.want_text)?),
        })
    }
}

/// Returns the team's id.
fn begin(caller: &Caller, input: &str) -> Result<String, Error> {
    let input: Value = input.parse().unwrap_or_default();
    let Some(motion) = input["motion"].as_str().filter(|motion| !motion.trim().is_empty() && motion.len() <= 4000)
    else {
        return Err(Error { code: ErrorCode::InvalidInput, message: "motion must be text of 1-4000 bytes".into() });
    };
    let mut seats = vec![];
    for (name, role) in SIDES {
        let options = agent::StartOptions {
            name: Some(name.into()),
            message: None,
            prompts: None,
            files: None,
            provider: None,
            model: None,
            thinking: None,
            cwd: None,
            tools: Some(vec!["pbot_team_message".into()]),
            no_skills: Some(true),
            runner: None,
            no_extensions: None,
            no_prompt_templates: None,
            no_context_files: None,
        };
        seats.push(Seat { agent_id: agent::start(caller, &options)?.agent.agent_id, role: role.into() });
    }
    let team = team::create(caller, "Debate", "A debate of one round.", &seats)?;
    let options = RunOptions {
        instruction: motion.into(),
        mode: Mode::RoundRobin,
        rounds: Some(1),
        max_concurrent: None,
        timeout_seconds: None,
    };
    Ok(team::run(caller, &team.team_id, &options)?.team_id)
}

fn conclude(caller: &Caller, team: &TeamStatus, want_text: bool) -> Result<Reply, Error> {
    team.members.iter().try_for_each(|member| agent::stop(caller, &member.agent_id).map(drop))?;
    let mut speeches = vec![];
    for seq in 1..=team.last_seq {
        let (mut speech, mut next) = (String::new(), Some(0));
        while let Some(offset) = next {
            let options = PageOptions { after_seq: None, seq: Some(seq), offset: Some(offset), limit: None };
            let page = team::read(caller, &team.team_id, options)?.messages.remove(0);
            speech = if offset == 0 { format!("{}: {}", page.author.name, page.text) } else { speech + &page.text };
            next = page.next_offset;
        }
        speeches.push(speech);
    }
    let reason = team.run.as_ref().and_then(|run| run.reason.clone());
    let notes = reason.iter().cloned().chain(team.scripted.then(|| "[Scripted]".into()));
    Ok(Reply {
        json: json!({"teamId": team.team_id, "speeches": speeches, "reason": reason, "scripted": team.scripted})
            .to_string(),
        text: want_text.then(|| speeches.iter().cloned().chain(notes).collect::<Vec<_>>().join("\n\n")),
        emphasis: vec![],
        succeeded: team.run.as_ref().is_some_and(|run| run.state == BatchState::Finished),
    })
}

export!(Debate);
