//! Builds a run's trainer, and takes it into the training loop, fresh or from its checkpoint.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail};
use auxrl_aux::HeadSpecs;
use auxrl_distributed::{Leader, Learners, learn_remotely, obey_leader};
use auxrl_imitation::Imitation;
use auxrl_ppo::Ppo;
use auxrl_rdpg::Rdpg;
use auxrl_train::{Agent, Algorithm, Distributed, Place, in_pool};
use burn::module::Module;

use super::agents::initialize;
use super::{Experiment, Signals};
use crate::demos::DemoFile;
use crate::envs::source::SPACES;
use crate::envs::{EnvSet, PATIENCE, identity};
use crate::pool::pool;
use crate::progress::note;
use crate::run::{CONFIG, RunDirectory, RunTotals};
use crate::training::Training;
use crate::{Algo, Config, DeviceKind, Summary};

/// One launch of a run.
pub(super) struct Launch<'a> {
    pub config: Config,
    /// The run to go on with, if it is not a new one.
    pub resumed: Option<&'a Path>,
    pub clock: Instant,
}

impl Experiment<'_> {
    pub(super) fn lead(&self, launch: Launch) -> Result<Summary> {
        self.launch(launch).map(|summary| summary.expect("only rank 0 leads"))
    }

    /// Only rank 0 gets a summary.
    pub(super) fn launch(&self, launch: Launch) -> Result<Option<Summary>> {
        // The lock comes first, as a trainer can take long to build.
        let directory = launch.resumed.map(RunDirectory::open).transpose()?;
        let config = &launch.config.clone();
        let (spec, signals, _) = self.check(config)?;
        let device = config.device.unwrap_or(DeviceKind::Cpu).open()?;
        let agent = || self.agent(config, &spec, &signals).to_device(&device);
        match config.algo {
            Algo::Ppo => self.spread(|place| self.ppo(agent(), config, place), directory, launch),
            Algo::Rdpg => self.spread(|place| self.rdpg(agent(), &signals, config, place), directory, launch),
            Algo::Imitation => {
                let build = |_| {
                    let (demos, checksum) = DemoFile::open(config.demos()?)?.read(&spec, &signals.heads)?;
                    Ok(Imitation::new(agent(), Arc::new(demos), checksum, config.imitation())?)
                };
                self.spread(build, directory, launch)
            }
        }
    }

    /// How the spaces of an external environment are read, a line for each part.
    pub(super) fn explain(&self) -> Vec<String> {
        self.env_set
            .source()
            .iter()
            .flat_map(|source| source.explain())
            .map(|line| format!("  {line}"))
            .collect()
    }

    /// Runs one trainer or several. `build` makes one for its place among them.
    fn spread<A: Distributed + 'static>(
        &self,
        build: impl Fn(Place) -> Result<A>,
        directory: Option<RunDirectory>,
        launch: Launch,
    ) -> Result<Option<Summary>> {
        let Config { learners, threads, .. } = launch.config;
        let Some(ranks) = self.ranks.clone() else {
            if learners == 1 {
                return self.run(build(Place::ALONE)?, directory, launch).map(Some);
            }
            let each = if self.member.is_some() { 1 } else { (launch.config.cores() / learners).max(1) };
            let trainers = (0..learners)
                .map(|learner| Ok((build(Place { index: learner, count: learners })?, pool(Some(each))?)));
            let learners = Learners::new(trainers.collect::<Result<_>>()?, None, launch.config.plan());
            return self.run(learners, directory, launch).map(Some);
        };
        let trainer = build(Place { index: ranks.rank(), count: ranks.count() })?;
        match (ranks.rank(), learners) {
            (0, 1) => self.run(Leader::new(trainer, ranks), directory, launch).map(Some),
            (_, 1) => {
                Ok(pool(threads)?.install(|| obey_leader(trainer, ranks, &self.stop)).map(|()| None)?)
            }
            (0, _) => {
                let learners =
                    Learners::new(vec![(trainer, pool(threads)?)], Some(ranks), launch.config.plan());
                self.run(learners, directory, launch).map(Some)
            }
            _ => {
                pool(threads)?.install(|| learn_remotely(trainer, ranks));
                Ok(None)
            }
        }
    }

    fn ppo(&self, agent: Agent, config: &Config, place: Place) -> Result<Ppo> {
        let ppo = config.ppo().for_trainer(place, config.learners);
        let trainer = match &self.env_set {
            EnvSet::Native(native) => Ppo::new(agent, |env| native.make_for_training(env), ppo)?,
            EnvSet::External(_) => {
                let envs = self.env_set.open(config, 0..ppo.envs, &Ppo::labels(&agent, &ppo))?;
                Ppo::on(agent, envs, ppo, patience(config))?
            }
        };
        Ok(match &self.extensions.ppo_loss {
            Some((_, loss)) => trainer.with_loss(loss.clone()),
            None => trainer,
        })
    }

    fn rdpg(&self, agent: Agent, signals: &Signals, config: &Config, place: Place) -> Result<Rdpg> {
        let rdpg = config.rdpg().for_trainer(place, config.learners);
        let own = rdpg.partition.first..rdpg.partition.first + rdpg.envs;
        let envs = self.env_set.open(config, own, &Vec::from_iter(agent.labels()))?;
        Ok(Rdpg::new(
            agent,
            self.extensions.critic(config, &envs.spec(), signals),
            envs,
            rdpg,
            patience(config),
        )?)
    }

    fn run(
        &self,
        mut trainer: impl Algorithm,
        resumed: Option<RunDirectory>,
        launch: Launch,
    ) -> Result<Summary> {
        let Launch { config, clock, .. } = launch;
        let checkpoint = resumed.as_ref().map(RunDirectory::read_checkpoint).transpose()?.flatten();
        let identity = checkpoint.is_none().then(|| self.env_set.identity()).transpose()?;
        let totals = match checkpoint {
            None => initialize(&mut trainer, &config).map(|()| RunTotals::default())?,
            Some(checkpoint) => {
                let saved = Config::from_toml(&checkpoint.config)?;
                if let Some(key) = config.first_change(&saved) {
                    let was = saved.text_of(key);
                    bail!(
                        "`{key}` in {CONFIG} has changed since the checkpoint, where it was {was}; a run keeps its settings"
                    );
                }
                trainer.restore(checkpoint.state)?;
                checkpoint.totals
            }
        };
        let (opening, directory) = match resumed {
            Some(directory) => {
                (format!("Resuming {} at {} frames", directory.path().display(), trainer.frames()), directory)
            }
            None => {
                let directory = match &config.out {
                    Some(out) => RunDirectory::create(out)?,
                    None => {
                        RunDirectory::create_numbered(&default_name(&config, trainer.agent().aux.specs()))?
                    }
                };
                directory.write(CONFIG, config.to_toml().as_bytes())?;
                (format!("Training on {} in {}", config.env, directory.path().display()), directory)
            }
        };
        if let Some(identity) = identity.filter(|identity| !identity.0.is_empty()) {
            directory.write(identity::NAME, identity.to_json()?.as_bytes())?;
        }
        if let Some(source) = self.env_set.source().filter(|_| !directory.path().join(SPACES).exists()) {
            directory.write(SPACES, format!("{:#}\n", source.spaces()).as_bytes())?;
        }
        let member = self.member;
        let pool = member.is_none().then(|| pool(config.threads)).transpose()?;
        let (whole, learning) =
            if self.is_external() { (None, pool.as_ref()) } else { (pool.as_ref(), None) };
        let training = Training {
            config,
            directory: &directory,
            env_set: &self.env_set,
            member,
            pool: learning,
            trainer,
            totals,
            clock,
        };
        if member.is_none() {
            note(&opening);
            if !training.trainer.agent().inputs.oracle.is_empty() {
                note(
                    "  This run is an oracle: its policy gets labels as inputs, so its score is an upper bound",
                );
            }
            self.explain().iter().for_each(|line| note(line));
        }
        in_pool(whole, || training.run(&self.stop))
    }
}

/// The frames in which each head's label must arrive.
fn patience(config: &Config) -> usize {
    config.budget().min(PATIENCE) as usize
}

/// Such as `BabyAI-GoToLocal-v0_see_obj+expert_action_seed1`.
fn default_name(config: &Config, heads: &HeadSpecs) -> String {
    let heads = match heads.all().len() {
        0 => config.extensions.clone().unwrap_or("no-heads".into()),
        1..=3 => heads.all().iter().map(|head| head.full_name()).collect::<Vec<_>>().join("+"),
        count => format!("{count}-heads"),
    };
    let levels = match config.env.split(',').count() {
        1 => config.env.clone(),
        count => format!("{count}-levels"),
    };
    let levels = config.env_name.as_ref().unwrap_or(&levels);
    let algo = if config.algo == Algo::Ppo { String::new() } else { format!("_{}", config.algo.name()) };
    let oracle = if config.is_oracle() { "_oracle" } else { "" };
    let critic = if config.privileged_critic.is_some() { "_privileged-critic" } else { "" };
    format!("{levels}{algo}{oracle}{critic}_{heads}_seed{}", config.seed)
}
