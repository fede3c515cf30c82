//! Examples of each command that people use, as the words after `pbot` or `/pbot`.
//!
//! They reach the catalog, and so every host's help, and the command reference. `tests/e2e/help.rs` runs them.

pub fn of(command: &str) -> &'static [&'static str] {
    match command {
        "status" => &["status", "status --usage"],
        "agent" => &[
            r#"agent start "Check the sources in notes/" --name Reviewer"#,
            "agent start --name Skeptic",
            r#"agent send Reviewer "Also list what is missing" --delivery followUp"#,
            "agent wait Reviewer",
            "agent read Reviewer",
            "agent list",
        ],
        "chat" => &[r#"chat Reviewer "Why that one?""#],
        "records" => &["records Reviewer", "records Reviewer --seq 1 --format text"],
        "team" => &[
            r#"team create Review "Judge the evidence" --member Reviewer=Sources --member Skeptic=Risks"#,
            r#"team run Review "Report findings and open questions" --mode parallel --rounds 2"#,
            "team wait Review",
            "team read Review",
        ],
        "post" => &[r#"post Review "Use only the supplied material""#],
        "history" => &[
            r#"history search "rate limit""#,
            "history search deadlock --host pi --from yesterday",
            "history import ~/.pi/agent/sessions",
            "history export --format jsonl",
        ],
        "workflow" => &[
            "workflow import team.recipe.json",
            "workflow import team.recipe.json --expected-revision 0",
            "workflow list",
            r#"workflow run "Add rate limiting" --file team.recipe.json"#,
            "workflow runs --limit 5",
        ],
        "tree" => &[
            "tree on --max-depth 3",
            r#"tree create Research "Find and check sources""#,
            r#"tree send Research "What changed in the last release?""#,
            "tree show",
        ],
        "timeline" => &["timeline on", "timeline show --minutes 60", "timeline export"],
        "social" => &["social connect Ada", "social invite Chief", r#"social send Grace "Is Friday good?""#],
        "discuss" => &[r#"discuss start "Postgres or a broker?" --member Architect=Design --member Critic=Risks"#],
        "session" => &["session list", "session status"],
        "approval" => &[
            "approval list",
            "approval approve Reviewer",
            r#"approval reject Reviewer --answer "Leave that folder alone""#,
        ],
        "python" => &["python setup"],
        "init" => &["init"],
        "skills" => &["skills"],
        "store" => &["store check"],
        _ => &[],
    }
}
