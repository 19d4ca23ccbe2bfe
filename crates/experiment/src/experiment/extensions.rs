//! What a Rust program replaces or adds: parts of the network, the action distribution, auxiliary tasks and PPO's loss.

use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use auxrl_aux::AuxTask;
use auxrl_core::{EnvSpec, seeds};
use auxrl_nn::distributions::ActionDistribution;
use auxrl_nn::{NetworkParts, ObservationEncoder, Part, Plugged, RecurrentCell, ValueHead};
use auxrl_ppo::{LossInput, PpoLoss};
use auxrl_rdpg::CriticConfig;
use auxrl_train::{Agent, Loss};
use burn::module::Module;
use burn::tensor::Device;
use rand::Rng;

use super::{Experiment, Signals};
use crate::{Algo, Config};

/// What a part is built for.
pub struct PartContext<'a> {
    pub config: &'a Config,
    pub spec: &'a EnvSpec,
    /// The numbers in a row of the network's features. It is 0 for the parts of the network itself.
    pub features: usize,
    /// The device to build the part on. burn's random generator has been seeded from the run's seed.
    pub device: Device,
}

struct Maker<T: Part + ?Sized> {
    name: String,
    make: Arc<MakePart<T>>,
}

type MakePart<T> = dyn Fn(&PartContext) -> Box<T> + Send + Sync;

#[derive(Clone, Default)]
pub struct Extensions {
    encoder: Option<Maker<dyn ObservationEncoder>>,
    cell: Option<Maker<dyn RecurrentCell>>,
    distribution: Option<Maker<dyn ActionDistribution>>,
    value_head: Option<Maker<dyn ValueHead>>,
    tasks: Vec<Maker<dyn AuxTask>>,
    /// The name of the user's loss, and the loss.
    pub ppo_loss: Option<(String, PpoLoss)>,
    /// Whether [`Experiment::with_network`] has replaced the standard network.
    has_own_network: bool,
}

/// Each of these takes a `name`, which the run records in `extensions`. So `compare` tells it from the runs without it, and a
/// resume refuses to go on without it.
impl Experiment<'_> {
    /// Adds an auxiliary task to any algorithm. Its metrics are logged under `aux/NAME`.
    pub fn with_task<T: AuxTask>(
        mut self,
        name: &str,
        make: impl Fn(&PartContext) -> T + Send + Sync + 'static,
    ) -> Self {
        self.extensions.tasks.push(Maker::new(name, move |context| Box::new(make(context)) as _));
        self
    }

    /// Reads observations with this encoder, in the standard network and in RDPG's critic.
    pub fn with_encoder<T: ObservationEncoder>(
        mut self,
        name: &str,
        make: impl Fn(&PartContext) -> T + Send + Sync + 'static,
    ) -> Self {
        self.extensions.encoder = Some(Maker::new(name, move |context| Box::new(make(context)) as _));
        self
    }

    /// Uses this cell as the recurrent core, in the standard network and in RDPG's critic. Its input is `width` wide.
    pub fn with_cell<T: RecurrentCell>(
        mut self,
        name: &str,
        make: impl Fn(&PartContext) -> T + Send + Sync + 'static,
    ) -> Self {
        self.extensions.cell = Some(Maker::new(name, move |context| Box::new(make(context)) as _));
        self
    }

    /// Draws actions from this distribution. RDPG acts by its mode.
    pub fn with_distribution<T: ActionDistribution>(
        mut self,
        name: &str,
        make: impl Fn(&PartContext) -> T + Send + Sync + 'static,
    ) -> Self {
        self.extensions.distribution = Some(Maker::new(name, move |context| Box::new(make(context)) as _));
        self
    }

    /// Estimates values with this head. In RDPG it is the critic's Q head.
    pub fn with_value_head<T: ValueHead>(
        mut self,
        name: &str,
        make: impl Fn(&PartContext) -> T + Send + Sync + 'static,
    ) -> Self {
        self.extensions.value_head = Some(Maker::new(name, move |context| Box::new(make(context)) as _));
        self
    }

    /// Trains PPO on this loss, in place of [`auxrl_ppo::ppo_loss`].
    pub fn with_ppo_loss(
        mut self,
        name: &str,
        loss: impl Fn(&LossInput) -> Loss + Send + Sync + 'static,
    ) -> Self {
        self.extensions.ppo_loss = Some((name.into(), Arc::new(loss)));
        self
    }
}

impl Extensions {
    pub fn for_own_network(self) -> Self {
        Self { has_own_network: true, ..self }
    }

    /// Refuses an extension that the run would ignore, or whose metrics would overwrite another's.
    pub fn check(&self, config: &Config, signals: &Signals) -> Result<()> {
        ensure!(
            self.ppo_loss.is_none() || config.algo == Algo::Ppo,
            "`with_ppo_loss` is for ppo, not {}",
            config.algo.name()
        );
        ensure!(
            !self.has_own_network || (self.encoder.is_none() && self.cell.is_none()),
            "`with_encoder` and `with_cell` are for the standard network, which `with_network` replaces"
        );
        ensure!(
            !self.has_own_network || signals.inputs.oracle.is_empty(),
            "`oracle` is for the standard network, which `with_network` replaces"
        );
        let mut taken = signals.heads.keys().to_vec();
        for Maker { name, .. } in &self.tasks {
            ensure!(
                !taken.contains(name),
                "a head or a task is already named `{name}`; give the task another name"
            );
            taken.push(name.clone());
        }
        Ok(())
    }

    /// The value of the setting `extensions`.
    pub fn names(&self) -> Option<String> {
        let replaced = [
            ("encoder", self.encoder.as_ref().map(|maker| &maker.name)),
            ("cell", self.cell.as_ref().map(|maker| &maker.name)),
            ("distribution", self.distribution.as_ref().map(|maker| &maker.name)),
            ("value_head", self.value_head.as_ref().map(|maker| &maker.name)),
            ("loss", self.ppo_loss.as_ref().map(|(name, _)| name)),
        ];
        let all = replaced.into_iter().chain(self.tasks.iter().map(|maker| ("task", Some(&maker.name))));
        let names: Vec<String> =
            all.filter_map(|(role, name)| Some(format!("{role}:{}", name?.trim()))).collect();
        (!names.is_empty()).then(|| names.join(","))
    }

    /// The names of the extensions that a policy needs to act.
    pub fn acting_names(names: Option<&str>) -> Vec<&str> {
        let acts = |name: &&str| {
            ["encoder:", "cell:", "distribution:", "value_head:"].iter().any(|role| name.starts_with(role))
        };
        names.unwrap_or_default().split(',').filter(acts).collect()
    }

    /// `owner` tells the actor's parts from the critic's.
    pub fn network_parts(&self, config: &Config, spec: &EnvSpec, owner: &str) -> NetworkParts {
        let context = PartContext { config, spec, features: 0, device: Device::flex() };
        NetworkParts {
            encoder: self.encoder.as_ref().map(|maker| maker.build(&context, &format!("{owner} encoder"))),
            cell: self.cell.as_ref().map(|maker| maker.build(&context, &format!("{owner} cell"))),
            labels: None,
        }
    }

    pub fn extend(&self, mut agent: Agent, config: &Config, spec: &EnvSpec) -> Agent {
        let context =
            PartContext { config, spec, features: agent.network.feature_size(), device: Device::flex() };
        if let Some(maker) = &self.distribution {
            agent = agent.with_distribution(maker.build(&context, "distribution"));
        }
        if let Some(maker) = self.value_head.as_ref().filter(|_| config.algo != Algo::Rdpg) {
            agent = agent.with_value_head(maker.build(&context, "value head"));
        }
        self.tasks
            .iter()
            .fold(agent, |agent, maker| agent.with_task(&maker.name, maker.build(&context, "task")))
    }

    pub fn critic(&self, config: &Config, spec: &EnvSpec, signals: &Signals) -> CriticConfig {
        let context = PartContext { config, spec, features: config.width, device: Device::flex() };
        CriticConfig {
            network: config.network(),
            parts: NetworkParts {
                labels: signals.critic_encoder(config),
                ..self.network_parts(config, spec, "critic")
            },
            q_head: self.value_head.as_ref().map(|maker| maker.build(&context, "q head")),
        }
    }
}

impl<T: Part + ?Sized> Maker<T> {
    fn new(name: &str, make: impl Fn(&PartContext) -> Box<T> + Send + Sync + 'static) -> Self {
        Self { name: name.into(), make: Arc::new(make) }
    }

    /// The run's seed decides the part's weights, even if it draws them from burn's generator.
    fn build(&self, context: &PartContext, role: &str) -> Plugged<T> {
        /// burn's generator is shared by the whole process.
        static GENERATOR: Mutex<()> = Mutex::new(());
        let _turn = GENERATOR.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        context
            .device
            .seed(seeds::stream(context.config.seed, &format!("{role} {}", self.name), &[]).next_u64());
        // burn draws a parameter when it is first read. `valid` reads them all while the lock is held.
        Plugged((self.make)(context)).valid()
    }
}

impl<T: Part + ?Sized> Clone for Maker<T> {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), make: self.make.clone() }
    }
}
