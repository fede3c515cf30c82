//! Noticing an agent that makes the same calls and gets the same results, again and again.

use std::hash::{DefaultHasher, Hash, Hasher};

/// The longest pattern looked for, in steps: A A A, A B A B, and so on.
const MAX_PERIOD: usize = 4;
const WARN_AT: usize = 3;
const STOP_AT: usize = 5;

pub const WARNING: &str = "[pbot] You have made the same tool calls with the same results three times. \
Do something different, or end your turn and say what blocks you. If you go on repeating, you will be stopped.";

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Fine,
    Warn,
    Stop,
}

/// Folds a call and its result into the current step's fingerprint.
pub fn note(fingerprints: &mut Vec<u64>, begins_step: bool, call_and_result: impl Hash) {
    let mut hasher = DefaultHasher::new();
    if !begins_step {
        fingerprints.pop().hash(&mut hasher);
    }
    call_and_result.hash(&mut hasher);
    fingerprints.push(hasher.finish());
    if fingerprints.len() > MAX_PERIOD * STOP_AT {
        fingerprints.remove(0);
    }
}

pub fn judge(fingerprints: &[u64]) -> Verdict {
    for period in 1..=MAX_PERIOD {
        let pairs = fingerprints.iter().rev().zip(fingerprints.iter().rev().skip(period));
        let repeating_steps = period + pairs.take_while(|(a, b)| a == b).count();
        if repeating_steps >= period * STOP_AT {
            return Verdict::Stop;
        }
        if repeating_steps == period * WARN_AT {
            return Verdict::Warn;
        }
    }
    Verdict::Fine
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdicts(steps: &str) -> String {
        let mut fingerprints = vec![];
        let verdict = |step| {
            note(&mut fingerprints, true, step);
            match judge(&fingerprints) {
                Verdict::Fine => '.',
                Verdict::Warn => 'W',
                Verdict::Stop => 'S',
            }
        };
        steps.chars().map(verdict).collect()
    }

    #[test]
    fn a_pattern_gets_one_warning_and_then_a_stop() {
        assert_eq!(verdicts("xaaaaa"), "...W.S");
        assert_eq!(verdicts("ababababab"), ".....W...S");
        assert_eq!(verdicts("abacadaeafag"), "............");
    }
}
