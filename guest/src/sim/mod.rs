//! The engine on virtual time, with a host in memory: a seeded simulation, fuzzing, and tests that need days.

mod audit;
mod fuzz;
mod holding;
mod host;
mod inputs;
mod mangle;
mod models;
mod pi;
mod run;
mod server;
mod timeline;
mod tree;
mod world;

use std::panic::catch_unwind;

/// Runs `case` for `quick` seeds, or for `PBOT_RUNS` from `PBOT_SEED`, on every core. Says how many it ran.
fn for_each_seed(quick: u64, case: fn(u64)) -> u64 {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let (first, threads) = (setting("PBOT_SEED"), std::thread::available_parallelism().unwrap().get());
    let runs = setting("PBOT_RUNS").unwrap_or(if first.is_some() { 1 } else { quick });
    let seeds = first.unwrap_or(0)..first.unwrap_or(0) + runs;
    let failed: Vec<u64> = std::thread::scope(|scope| {
        let share = |index| {
            seeds.clone().skip(index).step_by(threads).filter(|seed| catch_unwind(|| case(*seed)).is_err()).take(5)
        };
        let workers: Vec<_> = (0..threads).map(|index| scope.spawn(move || share(index).collect::<Vec<_>>())).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    assert!(failed.is_empty(), "these seeds failed; PBOT_SEED=N runs one again and prints its steps: {failed:?}");
    runs
}
