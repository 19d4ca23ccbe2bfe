//! Builds a run's agent, and gives it stored weights.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use auxrl_agent::{Agent, Algorithm, Player};
use auxrl_aux::HeadSpecs;
use auxrl_core::seeds::{self, Stream};
use auxrl_core::{ActionKind, EnvSpec};
use auxrl_nn::{Network, StandardNetwork, Weights};

use crate::config::NETWORK_KEYS;
use crate::run::read_weights;
use crate::{Algo, Config};

pub type MakeNetwork<'a, N> = dyn Fn(&Config, &EnvSpec, &mut Stream) -> N + Sync + 'a;

/// The policy and the heads of a run on an [`crate::source::EnvSource`] of this spec, without the environment itself.
pub fn load_player(directory: &Path, spec: &EnvSpec) -> Result<Player<StandardNetwork>> {
    let config = Config::of_run(directory)?;
    let agent = new_agent(&standard_network, &config, spec, &config.aux.parse()?);
    Ok(Player::new(with_weights(agent, &read_weights(directory)?)?, spec.observation))
}

pub fn standard_network(config: &Config, spec: &EnvSpec, stream: &mut Stream) -> StandardNetwork {
    // Of an action that is not one choice, a network is told only that there was one.
    let actions = if spec.action_kind == ActionKind::Choice { spec.actions } else { 1 };
    config.network().init(spec.observation, actions, stream)
}

pub fn new_agent<N: Network>(
    make: &MakeNetwork<N>,
    config: &Config,
    spec: &EnvSpec,
    heads: &HeadSpecs,
) -> Agent<N> {
    let network = make(config, spec, &mut seeds::stream(config.seed, "network", &[]));
    let agent = Agent::new(network, spec.actions, heads, config.seed).with_actions(spec.action_kind.clone());
    if config.algo == Algo::Rdpg { agent.deterministic() } else { agent }
}

pub fn with_weights<N: Network>(mut agent: Agent<N>, weights: &Weights) -> Result<Agent<N>> {
    weights.load_into(&mut agent).context("the run's policy does not fit")?;
    Ok(agent)
}

/// Gives `trainer` the policy of the run that `init` names, and those of that run's heads that it also has.
pub fn initialize(trainer: &mut impl Algorithm, config: &Config) -> Result<()> {
    let Some(init) = &config.init else { return Ok(()) };
    let (theirs, misfit) =
        (Config::of_run(init)?, || format!("the network of {} does not fit", init.display()));
    if let Some(key) = NETWORK_KEYS.iter().find(|key| config.text_of(key) != theirs.text_of(key)) {
        bail!("{}; keep its {key}, which is {}", misfit(), theirs.text_of(key));
    }
    ensure!(
        (config.algo == Algo::Rdpg) == (theirs.algo == Algo::Rdpg),
        "{}: only rdpg reads a policy's outputs as rdpg does",
        misfit()
    );
    let (stored, mut weights) = (read_weights(init)?, trainer.weights());
    // Heads that it lacks keep their first weights. Anything else that it lacks is an error.
    weights.0.retain(|name, _| name.starts_with("aux."));
    // A head that has changed its size is a new head.
    let fits = |name: &String, shape: &[usize]| weights.0.get(name).is_some_and(|own| own.shape == shape);
    let kept: Vec<_> = stored
        .0
        .into_iter()
        .filter(|(name, weight)| !name.starts_with("aux.") || fits(name, &weight.shape))
        .collect();
    weights.0.extend(kept);
    trainer.load(&weights).with_context(misfit)
}
