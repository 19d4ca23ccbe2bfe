//! Follows each head's skill through a run, and says at its end which labels were of no use.

use std::collections::BTreeMap;

use auxrl_aux::HeadSpecs;
use auxrl_core::Metrics;

use crate::run::Skill;

/// The most heads that one line names.
const MOST_NAMED: usize = 12;

/// Takes in an update's `metrics`.
pub fn observe(heads: &HeadSpecs, metrics: &Metrics, skills: &mut BTreeMap<String, Skill>) {
    for (head, key) in heads.all().iter().zip(heads.keys()) {
        if metrics.contains_key(&format!("aux/{key}/loss")) {
            let known =
                skills.entry(key.clone()).or_insert(Skill { shuffled: head.shuffled, ..Skill::default() });
            metrics.get(&format!("aux/{key}/skill")).into_iter().for_each(|&skill| known.observe(skill));
        }
    }
}

pub fn remarks(heads: &HeadSpecs, skills: &BTreeMap<String, Skill>) -> Vec<String> {
    let mut scores = Vec::new();
    let mut problems = Vec::new();
    for (head, key) in heads.all().iter().zip(heads.keys()) {
        let Some(skill) = skills.get(key) else {
            problems.extend(
                head.rare
                    .then(|| format!("The rare label `{key}` never came, so its head has learnt nothing")),
            );
            continue;
        };
        scores.extend(skill.last.map(|last| format!("{key} {last:.2}")));
        let evidence = if skill.best.is_some() {
            ": its head predicted no better than its prior"
        } else {
            ", so it carries no information"
        };
        problems.extend(skill.problem().map(|problem| format!("The label `{key}` {problem}{evidence}")));
    }
    let scores = (!scores.is_empty())
        .then(|| format!("Skill, from 0 for the prior to 1 for no error: {}", shortened(scores).join(", ")));
    scores.into_iter().chain(shortened(problems)).collect()
}

fn shortened(mut items: Vec<String>) -> Vec<String> {
    if items.len() > MOST_NAMED {
        let further = items.len() - MOST_NAMED;
        items.truncate(MOST_NAMED);
        items.push(format!("and {further} more in summary.json"));
    }
    items
}
