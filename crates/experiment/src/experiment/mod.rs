//! The library's front door: an environment and a network, to train, resume or evaluate.

mod agents;
mod extensions;
mod fitting;
mod launch;
mod memory;
mod probe;
mod recording;
mod signals;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

pub use agents::load_player;
use agents::{MakeNetwork, new_agent, standard_network, with_weights};
use anyhow::{Result, ensure};
use auxrl_core::seeds::{self, Stream};
use auxrl_core::{Env, EnvSpec, Observations};
use auxrl_distributed::Ranks;
use auxrl_nn::Network;
use auxrl_train::{Agent, EXPERT_LABEL, Player, in_pool};
use extensions::Extensions;
pub use extensions::PartContext;
use launch::Launch;
pub use probe::{Probe, ProbedHead};
pub use recording::{Recorded, Recording};
use signals::Signals;

use crate::config::{EMBEDDING_LR_SCALE, MAX_EPISODES, REPLAY_BYTES, REPLAY_FRAMES, check_range};
use crate::demos::DemoFile;
use crate::envs::source::EnvSource;
use crate::envs::{EnvSet, ExternalEnv, NativeEnvs};
use crate::pool::pool;
use crate::run::{CONFIG, read_weights};
use crate::training::Member;
use crate::{Algo, Config, DeviceKind, Layer, Scores, Summary};

pub struct Experiment<'a> {
    env_set: EnvSet<'a>,
    make_network: Box<MakeNetwork<'a>>,
    extensions: Extensions,
    stop: Arc<AtomicBool>,
    member: Option<Member<'a>>,
    ranks: Option<Arc<dyn Ranks>>,
}

impl<'a> Experiment<'a> {
    /// On your own environment. Runs record `name` as their `env`.
    pub fn new<E: Env + 'static>(name: &str, make_env: impl Fn() -> E + Sync + 'a) -> Self {
        Self::on(EnvSet::Native(NativeEnvs::of_user(name, make_env)))
    }

    /// On a built-in level, such as `BabyAI-GoToLocal-v0`, or on several separated by commas.
    pub fn level(ids: &str) -> Result<Self> {
        EnvSet::named(ids).map(Self::on)
    }

    /// On environments that live elsewhere. They are stepped by the thread that trains or evaluates.
    pub fn hosted(source: Arc<dyn EnvSource>) -> Self {
        Self::on(EnvSet::External(ExternalEnv::new(source)))
    }

    fn on(env_set: EnvSet<'a>) -> Self {
        Self {
            env_set,
            make_network: Box::new(standard_network),
            extensions: Extensions::default(),
            stop: Arc::default(),
            member: None,
            ranks: None,
        }
    }

    /// With your own burn module. Draw its weights from the stream, so that the seed decides them.
    pub fn with_network<N: Network>(
        self,
        make: impl Fn(&Config, &EnvSpec, &mut Stream) -> N + Sync + 'a,
    ) -> Self {
        Self {
            make_network: Box::new(move |config, spec, _, stream| make(config, spec, stream).into()),
            extensions: self.extensions.for_own_network(),
            ..self
        }
    }

    /// Once `flag` is set, training saves and returns [`crate::Interrupted`], and scoring gives up.
    pub fn stop_on(self, flag: Arc<AtomicBool>) -> Self {
        Self { stop: flag, ..self }
    }

    /// Trains together with any other ranks. Rank 0 trains or resumes, and the others [`Experiment::assist`].
    pub fn across(self, ranks: Option<Arc<dyn Ranks>>) -> Self {
        Self { ranks, ..self }
    }

    /// On a rank other than 0, does its part of the run with these settings.
    pub fn assist(&self, config: &Config, resumed: Option<&Path>) -> Result<()> {
        let fitted =
            resumed.map_or_else(|| self.for_new_run(config), |run| self.for_stored_run(run, config))?;
        let (config, _) = fitted.fill_in(config)?;
        fitted.launch(Launch { config, resumed: None, clock: Instant::now() }).map(drop)
    }

    pub fn in_sweep(self, member: Member<'a>) -> Self {
        Self { member: Some(member), ..self }
    }

    /// The config of a new run with these settings, over the defaults of the environment and the algorithm.
    pub fn config(&self, settings: Layer) -> Result<Config> {
        let has_minibatches = settings.get("minibatches").is_some();
        let mut config = settings.over(&self.env_set.defaults()?)?;
        // Python environments are often few.
        if self.is_external() && config.algo == Algo::Ppo && !has_minibatches {
            config.ppo.minibatches = config.ppo.minibatches.min(config.envs);
        }
        Ok(config)
    }

    /// Whether the environments live elsewhere.
    pub fn is_external(&self) -> bool {
        self.env_set.source().is_some()
    }

    /// Checks the settings, and fills in those whose defaults depend on others or on the environment. Also gives
    /// how many such runs fit in memory at once.
    pub fn complete(&self, config: &Config) -> Result<(Config, usize)> {
        self.for_new_run(config)?.fill_in(config)
    }

    /// How a new run with these settings would read its spaces.
    pub fn reading_in_words(&self, config: &Config) -> Result<Vec<String>> {
        Ok(self.for_new_run(config)?.explain())
    }

    fn fill_in(&self, config: &Config) -> Result<(Config, usize)> {
        self.check_name(config)?;
        if config.extensions.is_some() {
            self.check_extensions(config)?;
        }
        config.check()?;
        // With no mission to serve, training only merges the embeddings of things that do not yet seem to
        // matter, and a task that hangs on telling them apart can never be learnt after that.
        let embedding_lr_scale =
            || Some(if self.env_set.have_one_mission() { 0.0 } else { EMBEDDING_LR_SCALE });
        let spec = self.env_set.spec()?;
        let config = match config.algo {
            Algo::Imitation => config.clone().for_episodes(&DemoFile::open(config.demos()?)?.lengths)?,
            _ => config.clone(),
        };
        let mut config = Config {
            env: self.env_set.name(),
            extensions: self.extensions.names(),
            frames: config.frames.or(Some(spec.frames)),
            embedding_lr_scale: config.embedding_lr_scale.or_else(embedding_lr_scale),
            shards: config.shards(),
            privileged_critic: config.privileged_critic.clone().filter(|labels| !labels.trim().is_empty()),
            oracle: config.oracle.clone().filter(|_| config.is_oracle()),
            ..config
        };
        let replay_frames = REPLAY_FRAMES.min(REPLAY_BYTES / Observations::bytes_per_row(spec.observation));
        config.rdpg.replay_frames.get_or_insert(replay_frames);
        for path in config.inputs_mut().into_iter().flatten() {
            *path = std::path::absolute(&path)?;
        }
        let (.., fit) = self.check(&config)?;
        Ok((config, fit))
    }

    /// Trains in a new run directory. Nothing is written unless the settings are sound.
    pub fn train(&self, config: &Config) -> Result<Summary> {
        let clock = Instant::now();
        let fitted = self.for_new_run(config)?;
        let (config, _) = fitted.fill_in(config)?;
        fitted.lead(Launch { config, resumed: None, clock })
    }

    /// Continues a run from its checkpoint, to the very result that it would have had.
    pub fn resume(&self, directory: impl AsRef<Path>, threads: Option<usize>) -> Result<Summary> {
        self.resume_with(directory.as_ref(), Config { threads, ..Config::of_run(&directory)? })
    }

    /// [`Experiment::resume`], with the config that [`Config::of_resumed`] gives.
    pub fn resume_with(&self, directory: &Path, config: Config) -> Result<Summary> {
        let clock = Instant::now();
        self.check_name(&config)?;
        self.check_extensions(&config)?;
        self.check_identity(directory)?;
        self.check_label_functions(directory)?;
        ensure!(config.frames.is_some(), "{} holds no run: its {CONFIG} has no frames", directory.display());
        self.for_stored_run(directory, &config)?.lead(Launch { config, resumed: Some(directory), clock })
    }

    /// The episodes that a finished run is scored on: by default the usual number, beyond those of validation.
    pub fn scoring_seeds(&self, first: Option<u64>, episodes: Option<u64>) -> Range<u64> {
        let first = first.unwrap_or(seeds::EVALUATION);
        first..first.saturating_add(episodes.unwrap_or(if self.is_external() { 1000 } else { 10_000 }))
    }

    /// Plays the greedy action of a run's policy, once on each of `seeds` in each environment.
    pub fn evaluate(
        &self,
        directory: impl AsRef<Path>,
        seeds: Range<u64>,
        threads: Option<usize>,
    ) -> Result<Scores> {
        check_range("episodes", seeds.end.saturating_sub(seeds.start), 1..=MAX_EPISODES)?;
        ensure!(
            seeds.end <= seeds::TRAINING,
            "seeds from {} on are those of training episodes",
            seeds::TRAINING
        );
        let config = Config { threads, ..Config::of_run(&directory)? };
        let fitted = self.for_stored_run(directory.as_ref(), &config)?;
        let agent = fitted.load(directory.as_ref(), &config, "")?;
        let pool = pool(threads)?;
        let score = || fitted.env_set.score(&agent, seeds, &config, &self.stop);
        let scores = in_pool((!self.is_external()).then_some(&pool), score);
        ensure!(!self.stop.load(Relaxed), "stopped before all the episodes were played");
        scores
    }

    /// A run's policy and heads, to be played step by step.
    pub fn player(&self, directory: impl AsRef<Path>) -> Result<Player> {
        let config = Config::of_run(&directory)?;
        let fitted = self.for_stored_run(directory.as_ref(), &config)?;
        Ok(Player::new(
            fitted.load(directory.as_ref(), &config, &config.aux)?,
            fitted.env_set.spec()?.observation,
        ))
    }

    /// The agent of the run that this experiment has been fitted to, with these of its `heads`.
    fn load(&self, directory: &Path, config: &Config, heads: &str) -> Result<Agent> {
        let own = self.extensions.names();
        if Extensions::acting_names(config.extensions.as_deref()) != Extensions::acting_names(own.as_deref())
        {
            self.check_extensions(config)?;
        }
        let weights = read_weights(directory)?;
        let signals = Signals::of(&config.for_acting(heads), &self.env_set)?;
        let mut agent = self.agent(config, &self.env_set.spec()?, &signals);
        // Acting needs no task, and the run may not have had these.
        agent.tasks.clear();
        with_weights(agent, &weights)
    }

    fn check_extensions(&self, config: &Config) -> Result<()> {
        let [theirs, ours] =
            [config.extensions.clone(), self.extensions.names()].map(|names| names.unwrap_or("none".into()));
        ensure!(
            theirs == ours,
            "the settings are for the extensions `{theirs}`, and this program has `{ours}`; use the Rust program that adds those"
        );
        Ok(())
    }

    fn check_name(&self, config: &Config) -> Result<()> {
        let own = self.env_set.name();
        let plain = |names: &str| names.replace([' ', ','], "").to_lowercase();
        ensure!(
            config.env.is_empty() || plain(&config.env) == plain(&own),
            "the settings are for {}, and this experiment is on {own}",
            config.env
        );
        Ok(())
    }

    fn agent(&self, config: &Config, spec: &EnvSpec, signals: &Signals) -> Agent {
        let parts = self.extensions.network_parts(config, spec, "network");
        self.extensions.extend(new_agent(&self.make_network, parts, config, spec, signals), config, spec)
    }

    /// Gives the environment's declaration, the signals, and how many such runs fit in memory at once.
    fn check(&self, config: &Config) -> Result<(EnvSpec, Signals, usize)> {
        config.check()?;
        let spec = self.env_set.spec()?;
        config.device.map(DeviceKind::open).transpose()?;
        let ranks = self.ranks.as_ref().map_or(1, |ranks| ranks.count());
        self.env_set.check(config, ranks.max(config.learners))?;
        ensure!(
            ranks == 1 || [1, ranks].contains(&config.learners),
            "learners is {}; on {ranks} ranks it must be 1, or one for each",
            config.learners
        );
        ensure!(
            ranks <= config.envs || config.algo == Algo::Imitation,
            "envs ({}) must be at least the {ranks} ranks",
            config.envs
        );
        let signals = Signals::of(config, &self.env_set)?;
        self.extensions.check(config, &signals)?;
        ensure!(
            config.ppo.imitate == 0.0 || self.may_have_expert(&spec),
            "`imitate` needs the label `{EXPERT_LABEL}`, which {} lacks",
            self.env_set.name()
        );
        let demos = config
            .imitation
            .demos
            .as_deref()
            .filter(|_| config.algo == Algo::Imitation)
            .map(DemoFile::open)
            .transpose()?;
        demos.iter().try_for_each(|demos| demos.labels(&signals.heads).map(drop))?;
        let fit = memory::check(config, &spec, &signals, demos.as_ref().map_or(&[], |demos| &demos.lengths))?;
        Ok((spec, signals, fit))
    }

    /// An external environment does not declare its labels.
    fn may_have_expert(&self, spec: &EnvSpec) -> bool {
        self.is_external() || spec.labels.iter().any(|label| label.name == EXPERT_LABEL && !label.outcome)
    }
}
