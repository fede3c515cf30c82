//! History: the index against a naive scan, through the typed export and the second instance.

use crate::history::{PiLog, iso, search};
use crate::support::*;
use fastrand::Rng;
use pbot::files::{Guard, GuardedFilesystem};
use pbot::models::Providers;
use pbot::wit::history::{Entry, EntryRole, Exchange, NodeOptions, SearchOptions, SourceHost, Transcript};
use pbot::wit::types::Caller;
use pbot::{Host, Secrets, Setup, SqliteStorage};
use std::cmp::Reverse;
use std::sync::Arc;

const PIECES: &str = "dead|Lock|io|I|session|İ|ı|i̇|ẞ|ß|ss|Σ|σ|ς|ΟΔΟΣ|É|K|Ａ|死|锁|死锁|模型|的|，|😀|👩‍👧|𠮷|/usr/|.rs|\"|'|%|_|100|\\|\0| | |  |\n";

struct Known {
    host: SourceHost,
    session: String,
    entry: String,
    second: i64,
    lowered: String,
}

fn lowered(text: &str) -> String {
    text.to_lowercase().replace('ς', "σ")
}

fn phrase(random: &mut Rng, most: usize) -> String {
    let pieces: Vec<_> = PIECES.split('|').collect();
    (0..random.usize(1..=most)).map(|_| pieces[random.usize(..pieces.len())]).collect()
}

fn person() -> Caller {
    Caller::human("main", None)
}

async fn open(world: &World) -> Host {
    let storage = SqliteStorage::open(&world.root.join(".pbot/store.db"), &world.home.join("library.db")).unwrap();
    let files = GuardedFilesystem::new(Arc::new(Guard::new(&world.root, vec![])), Secrets::default());
    Host::start(&component(), Setup::new(&world.root, storage, Arc::new(Providers::new(Secrets::default())), files))
        .await
        .unwrap()
}

async fn feed(host: &Host, transcript: Transcript) -> u32 {
    let fed =
        host.with_exports(move |store, exports| exports.pbot_engine_history().call_feed(store, &person(), &transcript));
    fed.await.unwrap().unwrap()
}

async fn insert(host: &Host, random: &mut Rng, known: &mut Vec<Known>, session: String) {
    let source = [SourceHost::Pi, SourceHost::Dsh][random.usize(..2)];
    // Narrow spans let whole blocks be passed over, and still leave many ties.
    let start = random.i64(0..2000);
    let exchanges = (0..400).map(|number| {
        let (entry, second, text) = (format!("e{number}"), start + random.i64(0..100), phrase(random, 12));
        let lowered = lowered(&format!("用户：\n{text}"));
        known.push(Known { host: source, session: session.clone(), entry: entry.clone(), second, lowered });
        Exchange {
            entries: vec![Entry { id: entry, role: EntryRole::User, text, time: iso(second) }],
            completed: false,
        }
    });
    let exchanges = exchanges.collect();
    assert_eq!(
        feed(host, Transcript { host: source, session_id: session, name: None, branch: true, exchanges }).await,
        400
    );
}

async fn history(host: &Host, input: Value) -> Value {
    serde_json::from_str(&host.call(&person(), "history", input).await.unwrap().json).unwrap()
}

#[tokio::test]
async fn search_gives_the_same_hits_order_and_total_as_a_naive_scan() {
    let world = World::new();
    let (host, mut random, mut known) = (open(&world).await, Rng::with_seed(4), vec![]);
    for round in 0..4 {
        for number in 0..9 {
            insert(&host, &mut random, &mut known, format!("s{round}-{number}")).await;
        }
        let sessions = history(&host, json!({"action": "search", "limit": 50})).await["matches"].clone();
        let id_of = |known: &Known| {
            let session = sessions.as_array().unwrap().iter().find(|session| session["sessionId"] == known.session);
            format!("{}:0:{}", text(&session.unwrap()["id"]), known.entry)
        };
        for _ in 0..3 {
            let gone = known.swap_remove(random.usize(..known.len()));
            history(&host, json!({"action": "forget", "id": id_of(&gone)})).await;
        }
        let gone = known[random.usize(..known.len())].session.clone();
        history(&host, json!({"action": "forget", "id": gone})).await;
        known.retain(|known| known.session != gone);
        let mut ordered: Vec<_> = known.iter().map(|known| (Reverse(known.second), id_of(known), known)).collect();
        ordered.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));

        for _ in 0..150 {
            let sample = &known[random.usize(..known.len())];
            let part = sample.lowered.chars().skip(random.usize(..12)).take(random.usize(1..9)).collect::<String>();
            let query = [phrase(&mut random, 3), part.to_uppercase(), part][random.usize(..3)].clone();
            let wanted = lowered(query.trim());
            if wanted.is_empty() {
                continue;
            }
            let mut sometimes = || random.usize(..4) == 0;
            let (source, session) = (sometimes().then_some(sample.host), sometimes().then(|| sample.session.clone()));
            let (from, to) = (sometimes().then_some(sample.second - 50), sometimes().then_some(sample.second));
            let (offset, limit) = (if sometimes() { random.u32(..300) } else { 0 }, random.u32(1..=50));
            let matches = ordered.iter().filter(|(.., known)| {
                known.lowered.contains(&wanted)
                    && source.is_none_or(|source| source == known.host)
                    && session.as_ref().is_none_or(|session| *session == known.session)
                    && (from.unwrap_or(i64::MIN)..=to.unwrap_or(i64::MAX)).contains(&known.second)
            });
            let expected: Vec<_> = matches.map(|(_, id, _)| id.as_str()).collect();
            let page: Vec<_> = expected.iter().copied().skip(offset as usize).take(limit as usize).collect();

            let (from, to, offset, limit) = (from.map(iso), to.map(iso), Some(offset), Some(limit));
            let input = json!({
                "action": "search", "query": query, "sessionId": session, "from": from, "to": to, "offset": offset,
                "limit": limit, "host": source.map(|source| if source == SourceHost::Pi { "pi" } else { "dsh" }),
            });
            let found = history(&host, input.clone()).await;
            assert_eq!(found["total"], expected.len(), "{input}");
            assert_eq!(each(&found["matches"], "/id"), page, "{input}");
            assert!(each(&found["matches"], "/snippet").iter().all(|snippet| lowered(text(snippet)).contains(&wanted)));

            let options =
                SearchOptions { query: Some(query), host: source, session_id: session, from, to, offset, limit };
            let typed = host.with_exports(move |store, exports| {
                exports.pbot_engine_history().call_search(store, &person(), &options)
            });
            let typed = typed.await.unwrap().unwrap();
            assert_eq!(typed.total as usize, expected.len(), "{input}");
            assert_eq!(typed.matches.iter().map(|hit| &hit.brief.id).collect::<Vec<_>>(), page, "{input}");
        }
    }
    host.stop().await;
}

#[tokio::test]
async fn a_host_feeds_turn_by_turn_and_a_turn_that_ends_replaces_its_start() {
    let world = World::new();
    let host = open(&world).await;
    let turn = |number: i64, completed: bool| {
        let entry = |id: i64, role| Entry { id: format!("dsh:{id}"), role, text: format!("text {id}"), time: iso(id) };
        let answer = completed.then(|| entry(number * 2 + 1, EntryRole::Assistant));
        let entries = [entry(number * 2, EntryRole::User)].into_iter().chain(answer).collect();
        let exchanges = vec![Exchange { entries, completed }];
        Transcript { host: SourceHost::Dsh, session_id: "s".into(), name: Some("Fed".into()), branch: false, exchanges }
    };
    for number in 0..4 {
        for (completed, added) in [(false, 1), (true, 1), (true, 0), (false, 0)] {
            assert_eq!(feed(&host, turn(number, completed)).await, added);
        }
    }
    let options = NodeOptions { host: None, offset: None, limit: None, children_offset: None };
    let read = host
        .with_exports(move |store, exports| exports.pbot_engine_history().call_read(store, &person(), "Fed", options));
    let children = read.await.unwrap().unwrap().children;
    assert!(
        matches!(&children[..], [summary] if summary.id.ends_with(":1:dsh:7") && summary.completed),
        "{children:?}"
    );
    host.stop().await;
}

#[test]
fn a_damaged_page_of_text_gives_a_warning_and_other_blocks_still_answer() {
    let world = World::new();
    let mut log = PiLog::new("s");
    log.turns(None, "t", 4200);
    log.import(&world);
    world.await_no_owner();
    world.store().execute("UPDATE entries SET value = x'ff' WHERE key = 'history/text/0000000000'", []).unwrap();
    let found = search(&world, "ask t");
    assert_contains(text(&found["warnings"][0]), "history/text/0000000000 is unreadable");
    assert_contains(text(&found["matches"][0]["snippet"]), "t4199");
}
