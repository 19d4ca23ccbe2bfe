//! Records the episodes of a policy, or of the environment's expert.

use auxrl_core::{LabelSpec, Value};
use auxrl_nn::Matrix;
use auxrl_train::{Agent, Episodes, TrainError};

use crate::Demonstrations;

/// Plays each of `seeds` for at most `cap` steps, and adds the episodes to `into` in that order. An agent plays its most
/// likely actions. Without one, the label `expert_action` plays, and only its successes are kept.
pub fn record(
    episodes: &mut Episodes,
    agent: Option<&Agent>,
    seeds: &[u64],
    cap: usize,
    into: &mut Demonstrations,
) -> Result<(), TrainError> {
    let labels: Vec<_> = into.labels.iter().map(|label| label.spec.clone()).collect();
    let blank = Demonstrations::new(&into.spec, &labels);
    let mut each = vec![blank.clone(); episodes.each.len()];
    for seeds in seeds.chunks(each.len()) {
        episodes.reset(&seeds.iter().copied().enumerate().collect::<Vec<_>>())?;
        let mut playing = Vec::from_iter(0..seeds.len());
        let mut hidden_state =
            Matrix::zeros(playing.len(), agent.map_or(0, |agent| agent.network.hidden_size()));
        while !playing.is_empty() {
            let input = episodes.observe(&playing)?;
            let mut is_lost = vec![false; playing.len()];
            let actions = match agent {
                Some(agent) => {
                    let output = agent.forward(input.sequences(), &hidden_state);
                    hidden_state = Matrix::of(output.hidden_state.clone());
                    agent.mode(&output)
                }
                None => advised(episodes, &playing, blank.spec.actions, &mut is_lost)?,
            };
            for (row, (&env, action)) in
                playing.iter().zip(actions.chunks(actions.len() / playing.len())).enumerate()
            {
                each[env].push_observation(input.observations.row(row));
                each[env].actions.extend_from_slice(action);
                read_labels(episodes, env, &mut each[env], Moment::Before)?;
            }
            let steps = episodes.step(&playing, &actions)?.to_vec();
            let mut kept = Vec::new();
            for (row, (&env, step)) in playing.iter().zip(steps).enumerate() {
                let own = &mut each[env];
                own.rewards.push(step.reward);
                read_labels(episodes, env, own, Moment::After)?;
                let ends = step.ends_episode() || is_lost[row] || own.rewards.len() >= cap;
                let success = ends && episodes.result(env).success;
                if !ends {
                    kept.push(row);
                } else if agent.is_some() || success && !is_lost[row] {
                    read_labels(episodes, env, own, Moment::Last)?;
                    own.seeds.push(seeds[env]);
                    own.successes.push(success.into());
                    own.ends.push(own.rewards.len() as u64);
                } else {
                    *own = blank.clone();
                }
            }
            if kept.len() < playing.len() {
                hidden_state = hidden_state.select(&kept);
                playing = kept.iter().map(|&row| playing[row]).collect();
            }
        }
        each.iter_mut().for_each(|own| into.append(own));
    }
    Ok(())
}

/// Among `count` actions. Where the expert has no advice, the episode is lost, and any action will do.
fn advised(
    episodes: &Episodes,
    playing: &[usize],
    count: usize,
    is_lost: &mut [bool],
) -> Result<Vec<f32>, TrainError> {
    let actions = playing.iter().zip(is_lost).map(|(&env, is_lost)| {
        let advice = episodes.advice(env, count)?;
        *is_lost = advice.is_none();
        Ok(advice.unwrap_or(0) as f32)
    });
    actions.collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Moment {
    Before,
    After,
    Last,
}

fn read_labels(
    episodes: &Episodes,
    env: usize,
    into: &mut Demonstrations,
    moment: Moment,
) -> Result<(), TrainError> {
    for label in into.labels.iter_mut().filter(|label| label.spec.outcome == (moment == Moment::After)) {
        let LabelSpec { name, kind, layout, .. } = &label.spec;
        let values = if moment == Moment::Last { &mut label.last } else { &mut label.values };
        let start = values.len();
        values.resize(start + label.spec.values(), f32::NAN);
        let stored =
            episodes.label(env, name).unwrap_or(Value::Missing).store(*kind, layout, &mut values[start..]);
        // Only `@next` reads a last label, so one outside the kind stays missing, and does not refuse the other heads.
        match stored {
            Err(_) if moment == Moment::Last => values[start..].fill(f32::NAN),
            Err(problem) => return Err(episodes.error(env, format!("the label `{name}` {problem}"))),
            Ok(_) => {}
        }
    }
    Ok(())
}
