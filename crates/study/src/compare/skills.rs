//! Names the labels that could teach an arm nothing.

use std::collections::BTreeMap;

use super::Notes;
use super::arms::Group;
use super::footing::Footing;
use super::record::State;

/// Notes each problem that a label has in most of an arm's finished runs on a level.
pub(super) fn note_problems(group: &Group, footings: &[Footing], notes: &mut Notes) {
    for (runs, footing) in group.runs.iter().zip(footings) {
        let summaries = runs
            .iter()
            .filter_map(|run| if let State::Finished(summary) = &run.state { Some(summary) } else { None });
        let mut counts: BTreeMap<_, usize> = BTreeMap::new();
        for (head, skill) in summaries.clone().flat_map(|summary| &summary.skills) {
            skill.problem().into_iter().for_each(|problem| *counts.entry((problem, head)).or_default() += 1);
        }
        let finished = summaries.count();
        let place = if footings.len() > 1 { format!(" on {}", footing.level) } else { String::new() };
        for ((problem, head), _) in counts.into_iter().filter(|&(_, count)| 2 * count > finished) {
            notes.add(&format!("Labels that {problem}"), format!("{head} (in {}{place})", group.name));
        }
    }
}
