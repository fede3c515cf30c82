//! An agent's records as a model request. It is kept between steps and only extended, so that a
//! step costs what it adds, and earlier messages stay byte for byte the same.

use super::Prelude;
use crate::Host;
use crate::api::error::{Result, refuse};
use crate::api::paging::preview;
use crate::api::view::word;
use crate::kernel::Kernel;
use crate::kernel::agent::{Agent, Context};
use crate::kernel::effect::{self, Action, Owner};
use crate::kernel::record::{self, CallRef, Event, Piece, Said};
use crate::kernel::store::Store;
use crate::kernel::tokens::{WEIGHT_PER_TOKEN, weight};
use crate::wit::model::{Message, Part, Reasoning, Request, Speaker, ToolCall, ToolResult};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

const IMAGE_WEIGHT: usize = 1600 * WEIGHT_PER_TOKEN;
/// The framing that a provider adds around each part.
const PART_WEIGHT: usize = 8 * WEIGHT_PER_TOKEN;

const IMAGE_WITHHELD: &str = "[The image is not shown: the provider refused a request that held it.]";

/// By agent id. Only a cache: any entry can be rebuilt from the records.
pub type Conversations = HashMap<String, Conversation>;

pub struct Conversation {
    /// Without the messages that only the host still has.
    pub request: Rc<Request>,
    /// Its latest call, and how many of `request`'s messages that sent.
    sent: Option<(u64, usize)>,
    /// A message was changed after it was sent.
    is_torn: bool,
    has_images: bool,
    pub context: Context,
    /// One for each message.
    pub marks: Vec<Mark>,
    next_record: u32,
    weight: usize,
    /// The input tokens that the provider last counted, and our weight at that point.
    measured: Option<(u64, usize)>,
    /// Further input belongs to the same step as the last message, and joins it.
    input_is_open: bool,
    /// With the ids that they were sent under.
    unanswered_calls: Vec<(CallRef, String)>,
    /// Those of the last assistant message that have their result. pi's results come in any order.
    answered_calls: Vec<CallRef>,
    used_call_ids: HashSet<String>,
    /// Images from tools. Few providers take them in a result, so they follow the last one.
    held_images: Vec<Part>,
}

pub struct Mark {
    /// The record that the conversation could begin at, to begin with this message.
    pub can_begin_at: Option<u32>,
    pub weight: usize,
}

impl Conversation {
    pub fn new(store: &Store, agent: &Agent, prelude: &Prelude) -> Result<Self> {
        let request = Request {
            route: agent.config.route.clone(),
            agent_id: Some(agent.id.clone()),
            system: prelude.system.clone(),
            messages: vec![],
            tools: prelude.tools.clone(),
            thinking: None,
            max_output_tokens: None,
        };
        let tools =
            prelude.tools.iter().map(|tool| weight(&tool.description) + weight(&tool.parameters) + 3 * PART_WEIGHT);
        let mut conversation = Self {
            request: Rc::new(request),
            sent: None,
            is_torn: false,
            has_images: false,
            context: agent.context.clone(),
            marks: vec![],
            next_record: 0,
            weight: weight(&prelude.system) + tools.sum::<usize>(),
            measured: None,
            input_is_open: false,
            unanswered_calls: vec![],
            answered_calls: vec![],
            used_call_ids: HashSet::new(),
            held_images: vec![],
        };
        if let Some(seq) = agent.context.compaction {
            let record = record::log(&agent.id).get(store, seq)?;
            let Event::Compaction { summary, keep_from } = &record.event else {
                refuse!(StoreDamaged, "record {seq} of {} should be a compaction", agent.name);
            };
            conversation.push(Speaker::User, vec![Part::Text(summary.read(store)?.into_owned())], None);
            conversation.next_record = *keep_from;
        }
        Ok(conversation)
    }

    /// Gets back the messages that it had let go of. Its next call sends them all.
    pub fn read_again(&mut self, store: &Store, agent: &Agent) -> Result<()> {
        let prelude =
            Prelude { system: self.request.system.clone(), tools: self.request.tools.clone(), digest: String::new() };
        let mut whole = Self::new(store, agent, &prelude)?;
        whole.catch_up(store, &agent.id)?;
        *self = whole;
        Ok(())
    }

    /// Takes in the records added since the last call.
    pub fn catch_up(&mut self, store: &Store, agent_id: &str) -> Result<()> {
        self.read_up_to(store, agent_id, record::log(agent_id).len(store)?)
    }

    pub fn read_up_to(&mut self, store: &Store, agent_id: &str, end: u32) -> Result<()> {
        let log = record::log(agent_id);
        for seq in self.next_record..end {
            self.take_in(store, seq, &log.get(store, seq)?.event)?;
            self.next_record = seq + 1;
        }
        Ok(())
    }

    /// Our own estimate alone.
    pub fn weighed_tokens(&self) -> u64 {
        (self.weight / WEIGHT_PER_TOKEN) as u64
    }

    pub fn prelude_tokens(&self) -> usize {
        (self.weight - self.marks.iter().map(|mark| mark.weight).sum::<usize>()) / WEIGHT_PER_TOKEN
    }

    pub fn next_record(&self) -> u32 {
        self.next_record
    }

    /// The size of the request: the provider's last count plus what came since, or our own estimate
    /// if that is higher, since some servers count only what they kept.
    pub fn estimated_tokens(&self) -> u64 {
        let (counted, weight_then) = self.measured.unwrap_or_default();
        self.weighed_tokens().max(counted.saturating_add(((self.weight - weight_then) / WEIGHT_PER_TOKEN) as u64))
    }

    fn take_in(&mut self, store: &Store, seq: u32, event: &Event) -> Result<()> {
        match event {
            Event::Input { pieces, .. } => {
                let mut parts = vec![];
                for piece in pieces {
                    parts.push(Part::Text(piece.render(store)?));
                    parts.extend(self.picture(store, piece)?);
                }
                if self.input_is_open {
                    self.extend_last(parts);
                } else {
                    self.push(Speaker::User, parts, Some(seq));
                }
                self.input_is_open = true;
            }
            Event::Assistant { said, tokens, cut: false } => {
                self.input_is_open = false;
                if seq >= self.context.since {
                    self.measured = tokens.map(|tokens| (tokens, self.weight)).or(self.measured);
                }
                self.take_in_assistant(store, seq, said)?;
            }
            Event::ToolResult { call, name, pieces, failed } => {
                self.take_in_result(store, *call, name, pieces, *failed)?
            }
            Event::TurnStart { .. } => self.input_is_open = false,
            // Without this, a model would carry out a cancelled request along with the next one.
            Event::TurnEnd { state, error: Some(error), .. } => {
                let (state, error) = (word(state), preview(error, 200));
                let note = format!(
                    "[pbot] The work above ended as {state} ({error}). Do not take it up again unless asked to."
                );
                self.push(Speaker::User, vec![Part::Text(note)], None);
            }
            _ => {}
        }
        Ok(())
    }

    fn take_in_assistant(&mut self, store: &Store, seq: u32, said: &[Said]) -> Result<()> {
        let keeps_reasoning = seq >= self.context.since;
        let mut parts = vec![];
        self.answered_calls.clear();
        for (index, part) in said.iter().enumerate() {
            parts.push(match part {
                Said::Text(text) => Part::Text(text.read(store)?.into_owned()),
                Said::Reasoning { .. } if !keeps_reasoning => continue,
                Said::Reasoning { text, opaque } => {
                    Part::Reasoning(Reasoning { text: text.clone(), opaque: opaque.clone() })
                }
                Said::Call { id, name, arguments, opaque } => {
                    // pi joins two ids with a bar, which only the model that they came from takes back.
                    let is_usable = !id.is_empty()
                        && (keeps_reasoning || !id.contains('|'))
                        && self.used_call_ids.insert(id.clone());
                    let id = if is_usable { id.clone() } else { format!("pbot_{seq}_{index}") };
                    self.unanswered_calls.push((CallRef { seq, part: index as u32 }, id.clone()));
                    // A provider that is sent broken arguments back refuses every later request.
                    let is_object = serde_json::from_str::<HashMap<String, serde::de::IgnoredAny>>(arguments).is_ok();
                    let arguments = if is_object { arguments.clone() } else { "{}".into() };
                    let opaque = opaque.clone().filter(|_| keeps_reasoning);
                    Part::ToolCall(ToolCall { id, name: name.clone(), arguments, opaque })
                }
            });
        }
        let says_something = |part: &Part| match part {
            Part::Text(text) => !text.trim().is_empty(),
            other => matches!(other, Part::ToolCall(_)),
        };
        if parts.iter().any(says_something) {
            self.push(Speaker::Assistant, parts, Some(seq));
        }
        Ok(())
    }

    fn take_in_result(
        &mut self,
        store: &Store,
        call: CallRef,
        name: &str,
        pieces: &[Piece],
        failed: bool,
    ) -> Result<()> {
        let Some(at) = self.unanswered_calls.iter().position(|(open, _)| *open == call) else { return Ok(()) };
        let (_, call_id) = self.unanswered_calls.remove(at);
        let text = record::render_pieces(store, pieces)?;
        let result = vec![Part::ToolResult(ToolResult { call_id, name: name.into(), text, failed })];
        if self.request.messages.last().is_some_and(|message| message.speaker == Speaker::Tool) {
            self.extend_last(result);
        } else {
            self.push(Speaker::Tool, result, None);
        }
        let later = self.answered_calls.iter().filter(|answered| answered.part > call.part).count();
        self.answered_calls.push(call);
        if let Some(Message { parts, .. }) = Rc::make_mut(&mut self.request).messages.last_mut() {
            let place = parts.len().saturating_sub(later + 1);
            parts[place..].rotate_right(1);
        }
        for piece in pieces {
            if let Some(image) = self.picture(store, piece)? {
                self.held_images.extend([Part::Text(piece.render(store)?), image]);
            }
        }
        if self.unanswered_calls.is_empty() && !self.held_images.is_empty() {
            let images = std::mem::take(&mut self.held_images);
            self.push(Speaker::User, images, None);
        }
        Ok(())
    }

    fn picture(&self, store: &Store, piece: &Piece) -> Result<Option<Part>> {
        let Piece::Attachment(attachment) = piece else { return Ok(None) };
        let is_withheld = self.next_record < self.context.images_since;
        let shown = |image| if is_withheld { Part::Text(IMAGE_WITHHELD.into()) } else { Part::Image(image) };
        Ok(attachment.picture(store)?.map(shown))
    }

    pub fn has_images(&self) -> bool {
        self.has_images
    }

    pub fn is_whole(&self) -> bool {
        self.request.messages.len() == self.marks.len()
    }

    /// Whether its next call can be made of the last, which the host must still hold. The answer may change at any time.
    pub fn is_extensible(&self, host: &dyn Host, agent: &Agent) -> bool {
        !self.is_torn
            && self.request.thinking == agent.config.thinking
            && self.sent.is_some_and(|(call, _)| host.model_holds(&agent.id, call))
    }

    /// Starts its next call, which needs it whole unless it `extends` the last. From then on it keeps no copy of what
    /// the host has.
    pub fn call(
        &mut self,
        kernel: &mut Kernel,
        agent: &Agent,
        extends: bool,
        max_output_tokens: Option<u32>,
    ) -> Result<u64> {
        let request = Rc::make_mut(&mut self.request);
        let action = match self.sent.filter(|_| extends) {
            Some((_, sent)) => {
                let messages = std::mem::take(&mut request.messages).split_off(sent);
                Action::ModelExtension { agent_id: agent.id.clone(), messages, max_output_tokens }
            }
            None => {
                (request.thinking, request.max_output_tokens) = (agent.config.thinking.clone(), max_output_tokens);
                Action::Model(self.request.clone())
            }
        };
        let call = effect::start(kernel, Owner::Agent(agent.id.clone()), action)?;
        (self.sent, self.is_torn) = (Some((call, self.request.messages.len())), false);
        Ok(call)
    }

    fn push(&mut self, speaker: Speaker, parts: Vec<Part>, can_begin_at: Option<u32>) {
        Rc::make_mut(&mut self.request).messages.push(Message { speaker, parts: vec![] });
        self.marks.push(Mark { can_begin_at, weight: 0 });
        self.extend_last(parts);
    }

    fn extend_last(&mut self, parts: Vec<Part>) {
        self.is_torn |= self.sent.is_some_and(|(_, sent)| sent == self.request.messages.len());
        self.has_images |= parts.iter().any(|part| matches!(part, Part::Image(_)));
        let added: usize = parts.iter().map(part_weight).sum();
        if let Some((message, mark)) = Rc::make_mut(&mut self.request).messages.last_mut().zip(self.marks.last_mut()) {
            message.parts.extend(parts);
            mark.weight += added;
            self.weight += added;
        }
    }
}

fn part_weight(part: &Part) -> usize {
    PART_WEIGHT
        + match part {
            Part::Text(text) => weight(text),
            Part::Image(_) => IMAGE_WEIGHT,
            Part::Reasoning(reasoning) => weight(&reasoning.text),
            Part::ToolCall(call) => weight(&call.name) + weight(&call.arguments) + 2 * PART_WEIGHT,
            Part::ToolResult(result) => weight(&result.text) + PART_WEIGHT,
        }
}
