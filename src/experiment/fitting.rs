//! Fits an experiment's environments to one run: how their spaces are read, and which levels are mixed in.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use auxrl_agent::Agent;
use auxrl_envs::Action;
use auxrl_nn::Network;

use super::{Experiment, Extensions};
use crate::demos::DemoFile;
use crate::env_set::{EnvSet, find_levels};
use crate::identity::{CALLBACKS, DIGEST, Identity};
use crate::run::read_weights;
use crate::source::{OVERRIDES_NEED_PYTHON, Reading, read_spaces};
use crate::{Algo, Config};

impl<N: Network> Experiment<'_, N> {
    /// For a new run. It reads the spaces as did the run or the demonstrations that it learns from.
    pub(super) fn for_new_run(&self, config: &Config) -> Result<Experiment<'_, N>> {
        ensure!(self.is_external() || !config.overrides_reading(), OVERRIDES_NEED_PYTHON);
        let read = |stored| self.env_set.read_as(&Reading { stored, config: Some(config) }, &self.stop);
        let mut env_set = if config.algo == Algo::Imitation {
            let demos = config.demos()?;
            let spaces = DemoFile::open(demos)?.info.spaces();
            read(Some(spaces))
                .with_context(|| format!("cannot use the demonstrations {}", demos.display()))?
        } else if let Some(init) = &config.init {
            read(read_spaces(init)?).with_context(|| self.misfit(init))?
        } else if let Some(normalizers) = &config.normalizers {
            // Their means are relative to the origins of their run. They may also serve spaces that are only like its.
            let run =
                if normalizers.is_dir() { normalizers } else { normalizers.parent().unwrap_or(normalizers) };
            read(read_spaces(run)?).or_else(|_| read(None))?
        } else {
            read(None)?
        };
        env_set.mixed = find_levels(&config.mix).context("mix")?;
        Ok(self.with_tasks(env_set))
    }

    /// For the run in `directory`, which keeps its reading and its actions.
    pub(super) fn for_stored_run(&self, directory: &Path) -> Result<Experiment<'_, N>> {
        let config = Config::of_run(directory)?;
        let stored = read_spaces(directory)?;
        let reading = Reading { config: stored.is_none().then_some(&config), stored };
        let mut env_set =
            self.env_set.read_as(&reading, &self.stop).with_context(|| self.misfit(directory))?;
        if env_set.share_actions {
            env_set.mixed = find_levels(&config.mix).context("mix")?;
            // A run that was killed before it saved has no weights yet.
            let actions = read_weights(directory).ok().and_then(|weights| Agent::<N>::actions_in(&weights));
            let is_standard = Extensions::acting_names(config.extensions.as_deref()).is_empty();
            env_set.actions =
                actions.filter(|actions| is_standard && (1..=Action::ALL.len()).contains(actions));
        }
        Ok(self.with_tasks(env_set))
    }

    /// For playing without a run.
    pub(super) fn for_no_run(&self) -> Result<Experiment<'_, N>> {
        Ok(self.with_tasks(self.env_set.read_as(&Reading::default(), &self.stop)?))
    }

    /// Refuses to go on with a run that was trained on another environment.
    pub(super) fn check_identity(&self, directory: &Path) -> Result<()> {
        let stored = Identity::of_run(directory)?;
        let own = self.env_set.identity()?;
        // Mending the hook that raised an exception changes a callback. If that changes episodes, the digest shows it.
        let Some(difference) = own.differences(&stored).find(|difference| !difference.is_in(CALLBACKS))
        else {
            return Ok(());
        };
        let is_chance = difference.is_in(DIGEST)
            && self.env_set.external.as_ref().is_some_and(|external| !external.source.repeats_elsewhere());
        ensure!(
            is_chance,
            "this {} is not the environment that {} was trained on: {difference}. Pass that one, or start a new run from \
             the weights with `--init {1}`",
            self.env_set.names(),
            directory.display()
        );
        Ok(())
    }

    fn misfit(&self, run: &Path) -> String {
        format!("{} does not fit the run in {}", self.env_set.names(), run.display())
    }

    fn with_tasks<'b>(&'b self, env_set: EnvSet<'b>) -> Experiment<'b, N> {
        Experiment {
            env_set,
            make_network: Box::new(&*self.make_network),
            extensions: self.extensions.clone(),
            stop: self.stop.clone(),
            member: self.member,
            ranks: self.ranks.clone(),
        }
    }
}
