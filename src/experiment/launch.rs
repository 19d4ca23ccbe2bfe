//! Builds a run's trainer, and takes it into the training loop, fresh or from its checkpoint.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail};
use auxrl_agent::distributed::{Leader, Learners, follow, learn_remotely};
use auxrl_agent::{Agent, Algorithm, Distributed, in_pool};
use auxrl_aux::HeadSpecs;
use auxrl_core::VecEnv;
use auxrl_imitation::Imitation;
use auxrl_nn::Network;
use auxrl_ppo::Ppo;
use auxrl_rdpg::Rdpg;
use burn::module::Module;

use super::Experiment;
use crate::agents::initialize;
use crate::demos::DemoFile;
use crate::env_assignment::EnvAssignment;
use crate::pool::pool;
use crate::progress::note;
use crate::run::{CONFIG, RunDirectory, Totals};
use crate::source::SPACES;
use crate::training::{PATIENCE, Training};
use crate::{Algo, Config, DeviceKind, Summary, identity};

/// One launch of a run.
pub(super) struct Launch<'a> {
    pub config: Config,
    /// The run to go on with, if it is not a new one.
    pub resumed: Option<&'a Path>,
    pub clock: Instant,
}

impl<N: Network> Experiment<'_, N> {
    pub(super) fn lead(&self, launch: Launch) -> Result<Summary> {
        self.launch(launch).map(|summary| summary.expect("only rank 0 leads"))
    }

    /// Only rank 0 gets a summary.
    pub(super) fn launch(&self, launch: Launch) -> Result<Option<Summary>> {
        // The lock comes first, as a trainer can take long to build.
        let (mut config, directory) =
            (launch.config.clone(), launch.resumed.map(RunDirectory::open).transpose()?);
        // Small minibatches have a second shard only for a second thread, and learners need no fixed order of sums.
        if config.learners > 1 && config.shards == 2 && self.threads_of_learner(&config) == 1 {
            config.shards = 1;
        }
        let config = &config;
        let (spec, heads, _) = self.check(config)?;
        let device = config.device.unwrap_or(DeviceKind::Cpu).open()?;
        let agent = || self.agent(config, &spec, &heads).to_device(&device);
        match config.algo {
            Algo::Ppo => self.spread(|place| self.ppo(agent(), config, place), directory, launch),
            Algo::Rdpg => self.spread(|place| self.rdpg(agent(), config, place), directory, launch),
            Algo::Imitation => {
                let build = |_| {
                    let (demos, checksum) = DemoFile::open(config.demos()?)?.read(&spec, &heads)?;
                    Ok(Imitation::new(agent(), Arc::new(demos), checksum, config.imitation())?)
                };
                self.spread(build, directory, launch)
            }
        }
    }

    /// How the spaces of an external environment are read, a line for each part.
    pub(super) fn explain(&self) -> Vec<String> {
        self.env_set
            .external
            .iter()
            .flat_map(|external| external.source.explain())
            .map(|line| format!("  {line}"))
            .collect()
    }

    fn threads_of_learner(&self, config: &Config) -> usize {
        match (&self.ranks, self.member) {
            (Some(_), _) => config.cores(),
            (_, Some(_)) => 1,
            _ => (config.cores() / config.learners).max(1),
        }
    }

    /// Runs one trainer or several. `build` makes one from its number and how many they are.
    fn spread<A: Distributed + 'static>(
        &self,
        build: impl Fn((usize, usize)) -> Result<A>,
        directory: Option<RunDirectory>,
        launch: Launch,
    ) -> Result<Option<Summary>> {
        let Config { learners, threads, .. } = launch.config;
        let Some(ranks) = self.ranks.clone() else {
            if learners == 1 {
                return self.run(build((0, 1))?, directory, launch).map(Some);
            }
            let each = self.threads_of_learner(&launch.config);
            let trainers = (0..learners).map(|learner| Ok((build((learner, learners))?, pool(Some(each))?)));
            let learners = Learners::new(trainers.collect::<Result<_>>()?, None, launch.config.plan());
            return self.run(learners, directory, launch).map(Some);
        };
        let trainer = build((ranks.rank(), ranks.count()))?;
        match (ranks.rank(), learners) {
            (0, 1) => self.run(Leader::new(trainer, ranks), directory, launch).map(Some),
            (_, 1) => Ok(pool(threads)?.install(|| follow(trainer, ranks, &self.stop)).map(|()| None)?),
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

    /// These of a run's environments, with these labels, and the frames in which each label must arrive.
    fn open(&self, config: &Config, envs: Range<usize>, labels: &[&str]) -> Result<(Box<dyn VecEnv>, usize)> {
        if let Some(external) = &self.env_set.external {
            return Ok((
                external.source.open(&external.request(config, envs.len(), labels))?,
                config.budget().min(PATIENCE) as usize,
            ));
        }
        let assignment = EnvAssignment::new(&self.env_set, config)?;
        let mut envs: Vec<_> = envs.map(|env| assignment.make(env)).collect();
        envs.iter_mut().for_each(|env| env.want_labels(labels));
        Ok((Box::new(envs), 0))
    }

    fn ppo(&self, agent: Agent<N>, config: &Config, place: (usize, usize)) -> Result<Ppo<N>> {
        let (assignment, ppo) = (EnvAssignment::new(&self.env_set, config)?, config.ppo_for(place));
        let trainer = if self.is_external() {
            let (envs, patience) = self.open(config, 0..ppo.envs, &Ppo::labels(&agent, &ppo))?;
            Ppo::on(agent, envs, ppo, patience)?
        } else {
            Ppo::new(agent, |env| assignment.make(env), ppo)?
        };
        Ok(match &self.extensions.ppo_loss {
            Some((_, loss)) => trainer.with_loss(loss.clone()),
            None => trainer,
        })
    }

    fn rdpg(&self, agent: Agent<N>, config: &Config, place: (usize, usize)) -> Result<Rdpg<N>> {
        let rdpg = config.rdpg_for(place);
        let (envs, patience) = self.open(
            config,
            rdpg.share.first..rdpg.share.first + rdpg.envs,
            &agent.labels().collect::<Vec<_>>(),
        )?;
        Ok(Rdpg::new(agent, self.extensions.critic(config, &envs.spec()), envs, rdpg, patience)?)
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
            None => initialize(&mut trainer, &config).map(|()| Totals::default())?,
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
        if let Some(external) =
            self.env_set.external.as_ref().filter(|_| !directory.path().join(SPACES).exists())
        {
            directory.write(SPACES, format!("{:#}\n", external.source.spaces()).as_bytes())?;
        }
        let (env_set, member, assignment) =
            (&self.env_set, self.member, EnvAssignment::new(&self.env_set, &config)?);
        let pool = member.is_none().then(|| pool(config.threads)).transpose()?;
        let (whole, learning) =
            if self.is_external() { (None, pool.as_ref()) } else { (pool.as_ref(), None) };
        let training = Training {
            config,
            directory: &directory,
            assignment,
            env_set,
            member,
            pool: learning,
            trainer,
            totals,
            clock,
        };
        if member.is_none() {
            note(&opening);
            self.explain().iter().for_each(|line| note(line));
        }
        in_pool(whole, || training.run(&self.stop))
    }
}

/// Such as `BabyAI-GoToLocal-v0_see_obj+expert_action_seed1`.
fn default_name(config: &Config, heads: &HeadSpecs) -> String {
    let heads = match heads.len() {
        0 => "no-heads".into(),
        1..=3 => heads.iter().map(|head| head.full_name()).collect::<Vec<_>>().join("+"),
        count => format!("{count}-heads"),
    };
    let levels = match config.env.split(',').count() {
        1 => config.env.clone(),
        count => format!("{count}-levels"),
    };
    let levels = config.env_name.as_ref().unwrap_or(&levels);
    let algo = if config.algo == Algo::Ppo { String::new() } else { format!("_{}", config.text_of("algo")) };
    format!("{levels}{algo}_{heads}_seed{}", config.seed)
}
