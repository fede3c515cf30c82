//! Seeded damage to a whole stream of each format. None may panic, or pass for an answer that it is not.

use super::*;
use fastrand::Rng;

const CASES: usize = 150;

/// For each format, a turn with tool calls and a plain answer.
fn samples() -> Vec<(&'static str, Vec<Value>)> {
    let answer = |api| (api, vec![saying(api, "naïve "), saying(api, "日本 "), saying(api, "🦀."), stopping(api)]);
    tool_turns().into_iter().chain(HTTP_APIS.map(answer)).collect()
}

fn body(api: &str, events: &[Value]) -> String {
    framed(api, events) + trailer(api)
}

/// What a reply would publish and run.
#[derive(Debug, PartialEq)]
struct Meaning {
    text: Vec<char>,
    /// Arguments that are not JSON are absent: such a call goes back to the model as an error.
    calls: Vec<(String, Option<Value>)>,
}

impl Meaning {
    fn of(reply: &Reply) -> Self {
        let mut meaning = Self { text: Vec::new(), calls: Vec::new() };
        for part in &reply.parts {
            match part {
                Part::Text(text) => meaning.text.extend(text.chars()),
                Part::ToolCall(call) => {
                    meaning.calls.push((call.id.clone(), serde_json::from_str(&call.arguments).ok()))
                }
                _ => {}
            }
        }
        meaning
    }
}

/// Gives `check` the meaning of the whole stream and of each damaged one that is accepted. The rest must be retried.
async fn for_each_accepted(damage: fn(&str, &[Value], &mut Rng) -> Response, check: fn(&Meaning, Meaning) -> bool) {
    let mut random = Rng::with_seed(1);
    for (api, events) in samples() {
        let whole = Meaning::of(&outcome(api, Response::ok(body(api, &events))).await.unwrap());
        let cases: Vec<_> = (0..CASES).map(|_| damage(api, &events, &mut random)).collect();
        let mock = Mock::new(api, cases.clone()).await;
        let mut failures = 0;
        for case in cases {
            match mock.ask(hello("m")).await {
                Ok(reply) if reply.stop == Stop::Finished => {
                    assert!(check(&whole, Meaning::of(&reply)), "{api} read {reply:?} from\n{}", case.text());
                }
                Ok(_) => {}
                Err(failure) => {
                    assert_eq!(failure.kind, FailureKind::Transient, "{}", failure.message);
                    failures += 1;
                }
            }
        }
        assert!(failures > 0, "{api} was never damaged enough to fail");
    }
}

#[tokio::test]
async fn a_stream_cut_at_any_byte_is_the_whole_reply_or_a_failure() {
    let cut = |api: &str, events: &[Value], random: &mut Rng| {
        let mut bytes = body(api, events).into_bytes();
        let line_ends: Vec<_> = memchr::memchr_iter(b'\n', &bytes).map(|at| at + 1).collect();
        bytes.truncate(if random.bool() { random.usize(..bytes.len()) } else { random.choice(line_ends).unwrap() });
        let response = Response::ok(bytes).in_chunks_of(random.usize(8..200));
        if random.bool() { response.then_cut() } else { response }
    };
    for_each_accepted(cut, |whole, read| read == *whole).await;
}

#[tokio::test]
async fn a_mangled_line_is_harmless_or_a_failure() {
    let mangle = |api: &str, events: &[Value], random: &mut Rng| {
        let mut bytes = body(api, events).into_bytes();
        let at = random.usize(..bytes.len());
        let start = memchr::memrchr(b'\n', &bytes[..at]).map_or(0, |newline| newline + 1);
        let end = at + memchr::memchr(b'\n', &bytes[at..]).unwrap();
        // A line that is lost whole, or becomes a comment, leaves nothing to tell by.
        match random.u8(..4) {
            0 if bytes[start..at].contains(&b'{') => drop(bytes.drain(at..end)),
            1 if at < end && bytes[at] != b':' => drop(bytes.drain(start..at)),
            2 => drop(bytes.remove(end)),
            _ => bytes.insert(at, 0xff),
        }
        Response::ok(bytes)
    };
    for_each_accepted(mangle, |whole, read| read == *whole).await;
}

/// Pieces of text carry no number, so their order cannot be checked. That none is missing can.
#[tokio::test]
async fn a_stream_out_of_order_loses_nothing_and_runs_nothing_altered() {
    let reorder = |api: &str, events: &[Value], random: &mut Rng| {
        let mut events = events.to_vec();
        let moved = events.remove(random.usize(..events.len()));
        events.insert(random.usize(..=events.len()), moved);
        Response::ok(framed(api, &events))
    };
    let is_complete = |whole: &Meaning, read: Meaning| {
        let is_faithful = |call| whole.calls.contains(call) || call.1.is_none();
        whole.text.iter().all(|character| read.text.contains(character))
            && read.calls.len() == whole.calls.len()
            && read.calls.iter().all(is_faithful)
    };
    for_each_accepted(reorder, is_complete).await;
}

#[tokio::test]
async fn events_of_any_shape_end_in_a_reply_or_a_failure() {
    fn replace(value: &mut Value, random: &mut Rng) {
        match value {
            _ if random.u8(..8) == 0 => {
                let junk = [json!(null), json!(-1), json!(u64::MAX), json!("x"), json!([[]]), json!({}), json!(true)];
                *value = random.choice(junk).unwrap();
            }
            Value::Array(items) => items.iter_mut().for_each(|item| replace(item, random)),
            Value::Object(fields) => fields.values_mut().for_each(|field| replace(field, random)),
            _ => {}
        }
    }
    let reshape = |api: &str, events: &[Value], random: &mut Rng| {
        let mut events = events.to_vec();
        events.iter_mut().for_each(|event| replace(event, random));
        stream(api, &events)
    };
    // A well-formed event can mean anything, so only the kind of each failure is checked.
    for_each_accepted(reshape, |_, _| true).await;
}
