//! Builds a run's agent, and gives it stored weights.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use auxrl_aux::{Declarations, HeadSpecs};
use auxrl_core::seeds::{self, Stream};
use auxrl_core::{ActionKind, EnvSpec};
use auxrl_nn::{AnyNetwork, NetworkParts, Weight, Weights, WeightsError};
use auxrl_train::{Agent, Algorithm, Player};

use super::signals::Signals;
use crate::config::NETWORK_KEYS;
use crate::envs::layouts::Layouts;
use crate::run::{read_normalizers, read_weights};
use crate::{Algo, Config};

pub type MakeNetwork<'a> = dyn Fn(&Config, &EnvSpec, NetworkParts, &mut Stream) -> AnyNetwork + Sync + 'a;

/// The policy and the heads of a run on an [`crate::envs::source::EnvSource`] of this spec, without the environment itself.
pub fn load_player(directory: &Path, spec: &EnvSpec) -> Result<Player> {
    let config = Config::of_run(directory)?;
    let config = config.for_acting(&config.aux);
    let layouts = Layouts::of_run(directory)?;
    let read = |text: &str| {
        let specs = HeadSpecs::parse(text, Declarations { labels: None, env: Some(spec) })?;
        Ok(specs.with_layouts(|name| layouts.labels.get(name).cloned())?)
    };
    let agent = new_agent(
        &standard_network,
        NetworkParts::default(),
        &config,
        spec,
        &Signals::read(&config, read, read)?,
    );
    Ok(Player::new(with_weights(agent, &read_weights(directory)?)?, spec.observation))
}

pub fn standard_network(
    config: &Config,
    spec: &EnvSpec,
    parts: NetworkParts,
    stream: &mut Stream,
) -> AnyNetwork {
    // Of an action that is not one choice, a network is told only that there was one.
    let actions = if spec.action_kind == ActionKind::Choice { spec.actions } else { 1 };
    config.network().init_with(parts, spec.observation, actions, stream).into()
}

pub fn new_agent(
    make: &MakeNetwork,
    parts: NetworkParts,
    config: &Config,
    spec: &EnvSpec,
    signals: &Signals,
) -> Agent {
    let parts = NetworkParts { labels: signals.policy_encoder(config), ..parts };
    let network = make(config, spec, parts, &mut seeds::stream(config.seed, "network", &[]));
    let mut agent =
        Agent::new(network, spec.actions, &signals.heads, config.seed).with_actions(spec.action_kind.clone());
    agent.inputs = signals.inputs.clone();
    if config.algo == Algo::Rdpg { agent.deterministic() } else { agent.with_privileged_critic() }
}

pub fn with_weights(mut agent: Agent, weights: &Weights) -> Result<Agent> {
    weights.load_into(&mut agent).context("the run's policy does not fit")?;
    Ok(agent)
}

/// Gives `trainer` what a new run takes from others: the weights of `init`, and then the `normalizers`.
pub fn initialize(trainer: &mut impl Algorithm, config: &Config) -> Result<()> {
    let mut weights = trainer.weights();
    if let Some(init) = &config.init {
        inherit(&mut weights, config, &Config::of_run(init)?, read_weights(init)?)
            .with_context(|| format!("the network of {} does not fit", init.display()))?;
    }
    if let Some(path) = &config.normalizers {
        let mut stored = read_normalizers(path)?;
        stored.0.retain(|name, _| weights.0.contains_key(name));
        ensure!(!stored.0.is_empty(), "{} has none of this run's normalisers", path.display());
        for (name, weight) in stored.0 {
            replace(&mut weights, name, weight)
                .with_context(|| format!("the normalisers of {} do not fit", path.display()))?;
        }
    }
    Ok(trainer.load(&weights)?)
}

/// Takes another run's networks, and those of its heads that this one also has.
fn inherit(weights: &mut Weights, config: &Config, theirs: &Config, mut stored: Weights) -> Result<()> {
    if let Some(key) = NETWORK_KEYS.iter().find(|key| config.text_of(key) != theirs.text_of(key)) {
        bail!("keep its {key}, which is {}", theirs.text_of(key));
    }
    ensure!(
        (config.algo == Algo::Rdpg) == (theirs.algo == Algo::Rdpg),
        "only rdpg reads a policy's outputs as rdpg does"
    );
    for name in Vec::from_iter(weights.0.keys().cloned()) {
        // A head that it lacks, or that has changed its size, is a new head. The same goes for tasks, a critic's labels and the scale of rewards.
        let is_optional = ["aux.", "tasks.", "privileged_critic.", "critic.encoder.labels.", "reward."]
            .iter()
            .any(|prefix| name.starts_with(prefix));
        let weight = stored.0.remove(&name).ok_or_else(|| WeightsError::Missing(name.clone()));
        weight
            .and_then(|weight| replace(weights, name, weight))
            .or_else(|error| if is_optional { Ok(()) } else { Err(error) })?;
    }
    Ok(())
}

fn replace(weights: &mut Weights, name: String, weight: Weight) -> Result<(), WeightsError> {
    let needed = weights.0[&name].shape.clone();
    if needed != weight.shape {
        return Err(WeightsError::Shape { name, stored: weight.shape, needed });
    }
    weights.0.insert(name, weight);
    Ok(())
}
