//! The hierarchy: four consecutive exchanges of a branch make a summary, four of those another, and
//! so on. What is left over at the tip of each branch hangs from the session.

use super::{Editor, Place};
use crate::features::history::sources::{Group, Outline};
use rustc_hash::FxHashMap;

const GROUP_SIZE: usize = 4;

struct Step<'a> {
    last_entry: &'a str,
    /// Exchanges from the start of its branch, itself included.
    depth: usize,
    /// For each level that has a node ending here, the step just before that node.
    before: Vec<Option<usize>>,
    is_tip: bool,
}

pub fn of(editor: &Editor) -> Outline {
    let ids = editor.ids(|node| node.level == 0 && node.place != Place::Unknown);
    let (mut steps, mut step_of) = (Vec::<Step>::new(), FxHashMap::<&str, usize>::default());
    let name = |steps: &[Step], at: usize, level: usize| match level {
        0 => ids[at].clone(),
        _ => format!("{level}:{}", steps[at].last_entry),
    };
    let mut groups = vec![];
    for (at, id) in ids.iter().enumerate() {
        let previous =
            if let Place::After(id) = &editor.nodes[id].place { step_of.get(&id[..]).copied() } else { None };
        previous.into_iter().for_each(|previous| steps[previous].is_tip = false);
        let depth = previous.map_or(1, |previous| steps[previous].depth + 1);
        steps.push(Step {
            last_entry: id.strip_prefix("0:").unwrap_or(id),
            depth,
            before: vec![previous],
            is_tip: true,
        });
        step_of.insert(id, at);
        for level in (1..).take_while(|&level| depth.is_multiple_of(GROUP_SIZE.pow(level as u32))) {
            let earlier = std::iter::successors(Some(at), |&end| steps[end].before.get(level - 1).copied().flatten());
            let ends: Vec<_> = earlier.take(GROUP_SIZE + 1).collect();
            let children = ends[..GROUP_SIZE].iter().rev().map(|&end| name(&steps, end, level - 1)).collect();
            groups.push(Group { id: name(&steps, at, level), level: level as i32, children, text: None });
            steps[at].before.push(ends.get(GROUP_SIZE).copied());
        }
    }
    let tips = (0..steps.len()).filter(|&at| steps[at].is_tip);
    let ends = tips.flat_map(|tip| std::iter::successors(Some(tip), |&end| *steps[end].before.last()?));
    Outline { groups, roots: ends.map(|end| name(&steps, end, steps[end].before.len() - 1)).collect() }
}
