//! Fits an experiment's environments to one run: how their spaces are read, and which levels are mixed in.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use auxrl_train::Agent;

use super::{Experiment, Extensions};
use crate::demos::DemoFile;
use crate::envs::identity::{CALLBACKS, DIGEST, Identity};
use crate::envs::layouts::Layouts;
use crate::envs::source::{Reading, read_spaces};
use crate::envs::{EnvSet, Fit};
use crate::run::read_weights;
use crate::{Algo, Config};

impl Experiment<'_> {
    /// For a new run. It reads the spaces as did the run or the demonstrations that it learns from.
    pub(super) fn for_new_run(&self, config: &Config) -> Result<Experiment<'_>> {
        let layouts = self.inherited_layouts(config)?;
        let read = |stored| {
            let reading = Reading { stored, config: Some(config) };
            self.env_set.fitted(&Fit {
                config,
                reading,
                layouts: layouts.clone(),
                actions: None,
                stop: &self.stop,
            })
        };
        let env_set = if config.algo == Algo::Imitation {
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
        Ok(self.with_envs(env_set))
    }

    /// A new run numbers classes as did its demonstrations, or the run whose heads it starts from.
    fn inherited_layouts(&self, config: &Config) -> Result<Layouts> {
        let mut labels = config.init.as_deref().map(Layouts::of_run).transpose()?.unwrap_or_default().labels;
        if config.algo == Algo::Imitation {
            labels.extend(DemoFile::open(config.demos()?)?.info.layouts());
        }
        Ok(Layouts { labels, functions: Vec::new() })
    }

    /// For the run in `directory`, which keeps its reading and its actions.
    pub(super) fn for_stored_run(&self, directory: &Path, config: &Config) -> Result<Experiment<'_>> {
        let stored = read_spaces(directory)?;
        let reading = Reading { config: stored.is_none().then_some(config), stored };
        let is_standard = Extensions::acting_names(config.extensions.as_deref()).is_empty();
        // A run that was killed before it saved has no weights yet.
        let actions = read_weights(directory)
            .ok()
            .and_then(|weights| Agent::actions_in(&weights))
            .filter(|_| is_standard);
        let layouts = Layouts::of_run(directory)?;
        let fitted = self.env_set.fitted(&Fit { config, reading, layouts, actions, stop: &self.stop });
        Ok(self.with_envs(fitted.with_context(|| self.misfit(directory))?))
    }

    /// For playing without a run.
    pub(super) fn for_no_run(&self) -> Result<Experiment<'_>> {
        let fit = Fit {
            config: &Config::default(),
            reading: Reading::default(),
            layouts: Layouts::default(),
            actions: None,
            stop: &self.stop,
        };
        Ok(self.with_envs(self.env_set.fitted(&fit)?))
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
            && self.env_set.source().is_some_and(|source| !source.repeats_elsewhere());
        ensure!(
            is_chance,
            "this {} is not the environment that {} was trained on: {difference}. Pass that one, or start a new run from \
             the weights with `--init {1}`",
            self.env_set.name(),
            directory.display()
        );
        Ok(())
    }

    /// Refuses to go on with a run whose labels would no longer arrive.
    pub(super) fn check_label_functions(&self, directory: &Path) -> Result<()> {
        let given = self.env_set.source().map(|source| source.label_functions()).unwrap_or_default();
        match Layouts::of_run(directory)?.functions.iter().find(|&name| !given.contains(name)) {
            Some(name) => bail!(
                "{} was trained with a function for the label `{name}`; pass it to `auxrl.train` in `labels` again",
                directory.display()
            ),
            None => Ok(()),
        }
    }

    fn misfit(&self, run: &Path) -> String {
        format!("{} does not fit the run in {}", self.env_set.name(), run.display())
    }

    fn with_envs<'b>(&'b self, env_set: EnvSet<'b>) -> Experiment<'b> {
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
