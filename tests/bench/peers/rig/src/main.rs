//! Rig. It has no team scheduler and no storage, so the schedule is that of ../work.mjs.

use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use rig_core::completion::{CompletionRequest, Message};
use rig_core::providers::openai::OpenAIConfig;
use rig_core::providers::openai::wire::Chat;
use rig_core::{Model, ProviderError};

const INSTRUCTION: &str = "Report findings and unresolved questions.";

struct Post {
    author: String,
    text: String,
}

struct Member {
    name: String,
    /// How many posts of the log the member has been shown.
    seen: usize,
    history: Vec<Message>,
}

impl Member {
    async fn turn(&mut self, model: &Model<Chat>, log: &[Post]) -> Result<Post, ProviderError> {
        let unseen = log[self.seen..].iter().filter(|post| post.author != self.name);
        let mut prompt = String::new();
        prompt.extend(unseen.flat_map(|post| [&post.author, ": ", &post.text, "\n\n"]).chain([INSTRUCTION]));
        self.seen = log.len();

        let prompt = Message::user(prompt);
        let request = CompletionRequest::new(prompt.clone())
            .preamble(format!("You are {}, a reviewer on an evidence review team.", self.name))
            .messages(self.history.iter().cloned());
        let mut stream = model.stream(request)?;
        while stream.try_next().await?.is_some() {}
        let text = stream.finish().await?.text();
        assert!(!text.is_empty());
        self.history.extend([prompt, Message::assistant(&text)]);
        Ok(Post { author: self.name.clone(), text })
    }
}

// The work is all waiting on sockets, and one thread spends the least CPU on it.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [base_url, model, members, rounds, mode] = &arguments[..] else {
        return Err("usage: rig-team BASE_URL MODEL MEMBERS ROUNDS MODE".into());
    };
    assert!(matches!(mode.as_str(), "roundRobin" | "parallel"));
    let model = OpenAIConfig::new("unused").with_base_url(base_url).client().chat(model);
    let member = |index| Member { name: format!("member{index}"), seen: 0, history: Vec::new() };
    let mut team: Vec<Member> = (0..members.parse::<usize>()?).map(member).collect();

    let mut log = Vec::new();
    for _ in 0..rounds.parse::<usize>()? {
        if mode == "parallel" {
            log.extend(try_join_all(team.iter_mut().map(|member| member.turn(&model, &log))).await?);
        } else {
            for member in &mut team {
                log.push(member.turn(&model, &log).await?);
            }
        }
    }
    let last = log.last().ok_or("nobody spoke")?;
    println!("{}: {}", last.author, last.text);
    Ok(())
}
