//! The library's front door: an environment and a network, to train, resume or evaluate.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use auxrl_aux::HeadSpecs;
use auxrl_core::seeds::{self, Stream};
use auxrl_core::{Env, EnvSpec};
use auxrl_envs::Action;
use auxrl_nn::{Network, StandardNetwork, Weights};
use auxrl_ppo::{Agent, EXPERT_LABEL, Player, Ppo};

use crate::config::{EMBEDDING_LR_SCALE, MAX_EPISODES, MAX_THREADS, NETWORK_KEYS, check_range};
use crate::lineup::Lineup;
use crate::progress::note;
use crate::run::{CONFIG, RunDirectory, Totals, read_weights};
use crate::tasks::Tasks;
use crate::training::Training;
use crate::{Config, Scores, Summary, memory};

type MakeNetwork<'a, N> = dyn Fn(&Config, &EnvSpec, &mut Stream) -> N + Sync + 'a;

pub struct Experiment<'a, N = StandardNetwork> {
    tasks: Tasks<'a>,
    make_network: Box<MakeNetwork<'a, N>>,
    stop: Arc<AtomicBool>,
    member: Option<Member<'a>>,
}

/// A run's place in a sweep, whose threads and progress display it shares.
#[derive(Clone, Copy)]
pub(crate) struct Member<'a> {
    pub arm: &'a str,
    /// Is given the frames so far.
    pub on_update: &'a (dyn Fn(u64) + Sync),
}

impl<'a> Experiment<'a> {
    /// On your own environment. Runs record `name` as their `env`.
    pub fn new<E: Env + 'static>(name: &str, make_env: impl Fn() -> E + Sync + 'a) -> Self {
        Self::on(Tasks::own(name, make_env))
    }

    /// On a built-in level, such as `BabyAI-GoToLocal-v0`, or on several separated by commas.
    pub fn level(ids: &str) -> Result<Self> {
        Tasks::levels(ids).map(Self::on)
    }

    fn on(tasks: Tasks<'a>) -> Self {
        let make_network = |config: &Config, spec: &EnvSpec, stream: &mut Stream| {
            config.network().init(spec.observation, spec.actions, stream)
        };
        Self { tasks, make_network: Box::new(make_network), stop: Arc::default(), member: None }
    }
}

impl<'a, N: Network> Experiment<'a, N> {
    /// With your own burn module. Draw its weights from the stream, so that the seed decides them.
    pub fn with_network<M: Network>(
        self,
        make: impl Fn(&Config, &EnvSpec, &mut Stream) -> M + Sync + 'a,
    ) -> Experiment<'a, M> {
        Experiment { tasks: self.tasks, make_network: Box::new(make), stop: self.stop, member: self.member }
    }

    /// Once `flag` is set, training saves and returns [`crate::Interrupted`].
    pub fn stop_on(self, flag: Arc<AtomicBool>) -> Self {
        Self { stop: flag, ..self }
    }

    pub(crate) fn in_sweep(self, member: Member<'a>) -> Self {
        Self { member: Some(member), ..self }
    }

    /// Checks the settings, and fills in those whose defaults depend on others or on the environment. Also gives
    /// how many such runs fit in memory at once.
    pub(crate) fn complete(&self, config: &Config) -> Result<(Config, usize)> {
        self.check_name(config)?;
        config.check()?;
        // With no mission to serve, training only merges the embeddings of things that do not yet seem to
        // matter, and a task that hangs on telling them apart can never be learnt after that.
        let embedding_lr_scale =
            || Some(if self.tasks.have_one_mission() { 0.0 } else { EMBEDDING_LR_SCALE });
        let config = Config {
            env: self.tasks.names(),
            frames: config.frames.or(Some(self.tasks.spec()?.frames)),
            embedding_lr_scale: config.embedding_lr_scale.or_else(embedding_lr_scale),
            shards: config.shards(),
            init: config.init.as_ref().map(std::path::absolute).transpose()?,
            ..config.clone()
        };
        let (.., fit) = self.check(&config)?;
        Ok((config, fit))
    }

    /// Trains in a new run directory. Nothing is written unless the settings are sound.
    pub fn train(&self, config: &Config) -> Result<Summary> {
        let (clock, (config, _)) = (Instant::now(), self.complete(config)?);
        let mut ppo = self.trainer(&config)?;
        initialize(&mut ppo.agent, &config)?;
        let directory = match &config.out {
            Some(out) => RunDirectory::create(out)?,
            None => RunDirectory::create_numbered(&default_name(&config, ppo.agent.aux.specs()))?,
        };
        directory.write(CONFIG, config.to_toml().as_bytes())?;
        let opening = format!("Training on {} in {}", config.env, directory.path().display());
        self.run(&opening, config, &directory, ppo, Totals::default(), clock)
    }

    /// Continues a run from its checkpoint, to the very result that it would have had.
    pub fn resume(&self, directory: impl AsRef<Path>, threads: Option<usize>) -> Result<Summary> {
        let clock = Instant::now();
        let config = Config { threads, ..Config::of_run(&directory)? };
        self.check_name(&config)?;
        ensure!(
            config.frames.is_some(),
            "{} holds no run: its {CONFIG} has no frames",
            directory.as_ref().display()
        );
        let directory = RunDirectory::open(directory.as_ref())?;
        let (mut ppo, mut totals) = (self.trainer(&config)?, Totals::default());
        match directory.read_checkpoint()? {
            None => initialize(&mut ppo.agent, &config)?,
            Some(checkpoint) => {
                let saved = Config::from_toml(&checkpoint.config)?;
                if let Some(key) = config.first_difference(&saved) {
                    let was = saved.text_of(key);
                    bail!(
                        "`{key}` in {CONFIG} has changed since the checkpoint, where it was {was}; a run keeps its settings"
                    );
                }
                ppo.restore(checkpoint.ppo)?;
                totals = checkpoint.totals;
            }
        }
        let opening = format!("Resuming {} at {} frames", directory.path().display(), ppo.frames());
        self.run(&opening, config, &directory, ppo, totals, clock)
    }

    /// Plays the most likely action of a run's policy, once on each of `seeds` in each environment.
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
        let agent = self.load(directory.as_ref(), false)?;
        pool(threads)?.install(|| self.tasks.score(&agent, seeds))
    }

    /// A run's policy and heads, to be played step by step.
    pub fn player(&self, directory: impl AsRef<Path>) -> Result<Player<N>> {
        Ok(Player::new(self.load(directory.as_ref(), true)?, self.tasks.spec()?.observation))
    }

    fn load(&self, directory: &Path, with_heads: bool) -> Result<Agent<N>> {
        let (config, weights, mut spec) =
            (Config::of_run(directory)?, read_weights(directory)?, self.tasks.spec()?);
        if self.tasks.share_actions {
            spec.actions = Agent::<N>::actions_in(&weights)
                .filter(|actions| (1..=Action::ALL.len()).contains(actions))
                .unwrap_or(spec.actions);
        }
        let heads = HeadSpecs::for_labels(if with_heads { &config.aux } else { "" }, &spec.labels)?;
        let mut agent = self.agent(&config, &spec, &heads);
        weights.load_into(&mut agent).context("the run's policy does not fit")?;
        Ok(agent)
    }

    fn check_name(&self, config: &Config) -> Result<()> {
        let (own, plain) = (self.tasks.names(), |names: &str| names.replace([' ', ','], "").to_lowercase());
        ensure!(
            config.env.is_empty() || plain(&config.env) == plain(&own),
            "the settings are for {}, and this experiment is on {own}",
            config.env
        );
        Ok(())
    }

    fn agent(&self, config: &Config, spec: &EnvSpec, heads: &HeadSpecs) -> Agent<N> {
        let network = (self.make_network)(config, spec, &mut seeds::stream(config.seed, "network", &[]));
        Agent::new(network, spec.actions, heads, config.seed)
    }

    /// Gives the environment's declaration, the heads, and how many such runs fit in memory at once.
    fn check(&self, config: &Config) -> Result<(EnvSpec, HeadSpecs, usize)> {
        config.check()?;
        let spec = self.tasks.spec()?;
        Lineup::new(&self.tasks, config)?;
        let heads = HeadSpecs::for_labels(&config.aux, &spec.labels).context("aux")?;
        let has_expert = spec.labels.iter().any(|label| label.name == EXPERT_LABEL && !label.outcome);
        ensure!(
            config.imitate == 0.0 || has_expert,
            "`imitate` needs the label `{EXPERT_LABEL}`, which {} lacks",
            self.tasks.names()
        );
        let fit = memory::check(config, &spec, &heads)?;
        Ok((spec, heads, fit))
    }

    fn trainer(&self, config: &Config) -> Result<Ppo<N>> {
        let (spec, heads, _) = self.check(config)?;
        let lineup = Lineup::new(&self.tasks, config)?;
        Ok(Ppo::new(self.agent(config, &spec, &heads), |env| lineup.make(env), config.ppo())?)
    }

    fn run(
        &self,
        opening: &str,
        config: Config,
        directory: &RunDirectory,
        ppo: Ppo<N>,
        totals: Totals,
        clock: Instant,
    ) -> Result<Summary> {
        let lineup = Lineup::new(&self.tasks, &config)?;
        let training = Training {
            config,
            directory,
            lineup,
            tasks: &self.tasks,
            member: self.member,
            ppo,
            totals,
            clock,
        };
        if self.member.is_some() {
            return training.run(&self.stop);
        }
        note(opening);
        pool(training.config.threads)?.install(|| training.run(&self.stop))
    }
}

pub(crate) fn pool(threads: Option<usize>) -> Result<rayon::ThreadPool> {
    check_range("threads", threads, 1..=MAX_THREADS)?;
    Ok(rayon::ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0)).build()?)
}

/// Gives `agent` the policy of the run that `init` names, and those of that run's heads that it also has.
fn initialize<N: Network>(agent: &mut Agent<N>, config: &Config) -> Result<()> {
    let Some(init) = &config.init else { return Ok(()) };
    let (theirs, misfit) =
        (Config::of_run(init)?, || format!("the network of {} does not fit", init.display()));
    if let Some(key) = NETWORK_KEYS.iter().find(|key| config.text_of(key) != theirs.text_of(key)) {
        bail!("{}; keep its {key}, which is {}", misfit(), theirs.text_of(key));
    }
    let (stored, mut weights) = (read_weights(init)?, Weights::of(agent));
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
    weights.load_into(agent).with_context(misfit)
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
    format!("{levels}_{heads}_seed{}", config.seed)
}
