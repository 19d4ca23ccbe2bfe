//! The parameter server: the networks, their optimisers and the normalisers. It knows no thread and no transport.

use std::collections::BTreeMap;
use std::time::Instant;

use auxrl_core::{Metrics, Moments};
use auxrl_nn::{Adam, Gradients, Matrix, NamedParameter, Normalizers, Pace, Weight, Weights};
use auxrl_train::TrainError;
use serde::{Deserialize, Serialize};

pub struct Plan {
    pub learners: usize,
    /// The frames of the whole run, and those of one rollout of every learner.
    pub budget: u64,
    pub frames_per_iteration: u64,
    pub adam_epsilon: f32,
    /// A gradient is dropped if its network has taken more steps than this since it was pulled.
    pub max_staleness: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Server {
    /// With their shapes.
    #[serde(deserialize_with = "auxrl_nn::current_names")]
    weights: BTreeMap<String, (Vec<usize>, Matrix)>,
    /// What learners are given: where momentum will have taken the weights by the time that their gradients arrive.
    #[serde(skip)]
    forecasts: BTreeMap<String, Matrix>,
    /// How far ahead that is, in multiples of the last step.
    lead: f32,
    networks: BTreeMap<String, Network>,
    normalizers: Normalizers,
    adam_epsilon: f32,
    max_staleness: u64,
    applied: u64,
    dropped: u64,
    /// Since the metrics were last taken: the gradients, and the sum and the largest of their staleness.
    #[serde(skip)]
    latest: [u64; 3],
    step_seconds: f64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Network {
    /// The steps that it has taken.
    version: u64,
    adam: Adam,
}

#[derive(Serialize, Deserialize)]
pub struct Push {
    /// The version of the weights that the gradients are for.
    pub version: u64,
    pub gradients: Gradients,
    pub paces: Vec<Pace>,
    pub max_norm: f32,
}

#[derive(Serialize, Deserialize)]
pub struct Pulled {
    pub version: u64,
    pub values: Vec<Matrix>,
    /// The norm of any gradient that was pushed.
    pub norm: f32,
}

/// Pools further statistics with those of `all`. Gives those that it changed.
pub fn merge(all: &mut Normalizers, further: Normalizers) -> Normalizers {
    let merged = further.into_iter().map(|(name, further)| {
        let own = all.entry(name.clone()).or_insert_with(|| vec![Moments::default(); further.len()]);
        own.iter_mut().zip(further).for_each(|(own, further)| own.merge(further));
        (name, own.clone())
    });
    merged.collect()
}

impl Server {
    pub fn new(weights: &Weights, &Plan { learners, adam_epsilon, max_staleness, .. }: &Plan) -> Self {
        let normalizers = weights.normalizers();
        let weights = weights
            .0
            .iter()
            .map(|(name, weight)| (name.clone(), (weight.shape.clone(), weight.matrix())))
            .collect();
        let networks = BTreeMap::new();
        Self {
            weights,
            forecasts: BTreeMap::new(),
            lead: Adam::coasting(learners - 1),
            networks,
            normalizers,
            adam_epsilon,
            max_staleness,
            applied: 0,
            dropped: 0,
            latest: [0; 3],
            step_seconds: 0.0,
        }
    }

    /// Applies any gradient that is not too stale, and gives a forecast of the network's weights, which have these paths.
    pub fn exchange(
        &mut self,
        network: String,
        paths: Vec<String>,
        push: Option<Push>,
    ) -> Result<Pulled, String> {
        let Network { version, adam } = self
            .networks
            .entry(network)
            .or_insert_with(|| Network { version: 0, adam: Adam::new(self.adam_epsilon) });
        let mut norm = 0.0;
        if let Some(Push { version: used, gradients, paces, max_norm }) = push {
            let staleness = *version - used;
            let [count, sum, most] = self.latest;
            let started = Instant::now();
            self.latest = [count + 1, sum + staleness, most.max(staleness)];
            if staleness > self.max_staleness {
                self.dropped += 1;
                norm = gradients.dot(&gradients).sqrt() as f32;
            } else {
                let parameter = |(path, pace): (&String, Pace)| NamedParameter {
                    name: path.clone(),
                    values: self.weights[path].1.clone(),
                    pace,
                };
                let mut parameters: Vec<NamedParameter> = paths.iter().zip(paces).map(parameter).collect();
                norm = adam
                    .step_values(&mut parameters, vec![gradients], max_norm)
                    .map_err(|error| error.to_string())?;
                for (path, NamedParameter { values, .. }) in paths.iter().zip(parameters) {
                    let own = &mut self.weights.get_mut(path).expect("it was read above").1;
                    let before = std::mem::replace(own, values);
                    self.forecasts.insert(path.clone(), before.towards(own, 1.0 + self.lead));
                }
                *version += 1;
                self.applied += 1;
                self.step_seconds += started.elapsed().as_secs_f64();
            }
        }
        let values =
            paths.iter().map(|path| self.forecasts.get(path).unwrap_or(&self.weights[path].1).clone());
        Ok(Pulled { version: *version, values: values.collect(), norm })
    }

    /// Refuses a restored server that is not for the same networks as this one.
    pub fn check_same_networks(&self, restored: &Self) -> Result<(), TrainError> {
        let sizes = |server: &Self| -> Vec<_> {
            let size = |(name, (shape, values)): (&String, &(Vec<usize>, Matrix))| {
                (
                    name.clone(),
                    shape.clone(),
                    [values.rows(), values.columns()],
                    server.normalizers.get(name).map(Vec::len),
                )
            };
            server.weights.iter().map(size).collect()
        };
        if sizes(self) != sizes(restored) {
            return Err(TrainError::State("it is of another network".into()));
        }
        let weights = restored.weights();
        Ok(restored.networks.values().try_for_each(|network| network.adam.check(&weights))?)
    }

    pub fn pool(&mut self, further: Normalizers) -> Normalizers {
        merge(&mut self.normalizers, further)
    }

    /// With the normalisers among them.
    pub fn weights(&self) -> Weights {
        let weights = self.weights.iter().map(|(name, (shape, values))| {
            (name.clone(), Weight { shape: shape.clone(), values: values.values().into() })
        });
        let mut weights = Weights(weights.collect());
        self.normalizers.iter().for_each(|(name, columns)| weights.insert_normalizer(name, columns));
        weights
    }

    pub fn take_metrics(&mut self) -> Metrics {
        let [count, sum, most] = std::mem::take(&mut self.latest).map(|figure| figure as f64);
        let applied = self.applied as f64;
        let figures = [
            ("server/applied", applied),
            ("server/dropped", self.dropped as f64),
            ("server/staleness", sum / count),
            ("server/max_staleness", if count > 0.0 { most } else { f64::NAN }),
            ("time/server_step_seconds", self.step_seconds / applied),
        ];
        figures
            .into_iter()
            .filter(|(_, value)| value.is_finite())
            .map(|(tag, value)| (tag.into(), value))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Barrier, Mutex};

    use auxrl_core::seeds;
    use auxrl_nn::{Linear, init, parameters};
    use rand::RngExt;

    use super::*;

    const THREADS: u64 = 8;
    const PUSHES: u64 = 300;
    const PLAN: Plan =
        Plan { learners: 3, budget: 0, frames_per_iteration: 0, adam_epsilon: 1e-8, max_staleness: 4 };

    fn layer() -> Linear {
        Linear::new(5, 3, 1.0, &mut seeds::stream(0, "test", &[]))
    }

    /// Each number gives other gradients.
    fn gradients(number: u64) -> Gradients {
        let values = init::normal(1, 18, 1.0, &mut seeds::stream(number, "test", &[]));
        Gradients::from_flat(
            &[values.values(), &[1.0, 1.0, 0.0]].concat(),
            &NamedParameter::all_of(&layer(), |_| Pace::plain(0.0)),
        )
    }

    #[test]
    fn learners_are_given_the_weights_that_momentum_leads_to() {
        let mut server = Server::new(&Weights::of(&layer()), &PLAN);
        let paths = vec!["weight".into(), "bias".into()];
        let push =
            Push { version: 0, gradients: gradients(0), paces: vec![Pace::plain(0.5); 2], max_norm: 1.0 };
        let given = server.exchange("".into(), paths, Some(push)).unwrap().values;
        // The bias starts at 0, Adam's first step is the rate, and two more by momentum add 0.9 and 0.81 of that.
        for (own, given) in server.weights().0["bias"].values.iter().zip(given[1].values()) {
            assert!((own.abs() - 0.5).abs() < 1e-5 && (given / own - 2.71).abs() < 1e-5);
        }
    }

    #[test]
    fn under_contention_each_accepted_gradient_is_applied_once_and_normalisers_are_those_of_the_pooled_data()
    {
        let server = Mutex::new(Server::new(&Weights::of(&layer()), &PLAN));
        let barrier = Barrier::new(THREADS as usize);
        let paths = Vec::from_iter(parameters(&layer()).into_iter().map(|(name, _)| name));
        let pace = Pace::plain(0.01);
        let learn = |thread: u64| {
            let mut accepted = Vec::new();
            let mut seen = Vec::new();
            let mut stream = seeds::stream(thread, "data", &[]);
            for number in thread * PUSHES..(thread + 1) * PUSHES {
                let version =
                    server.lock().unwrap().exchange("".into(), paths.clone(), None).unwrap().version;
                // Now and then all push for one version, so that some must be too stale.
                if number % 10 == 0 {
                    barrier.wait();
                }
                let push =
                    Push { version, gradients: gradients(number), paces: vec![pace; 2], max_norm: 1.0 };
                let data: Vec<f32> =
                    (0..number % 4).map(|_| stream.random::<f32>() + thread as f32).collect();
                server
                    .lock()
                    .unwrap()
                    .pool([("x.statistics".into(), vec![Moments::of(data.iter().copied())])].into());
                seen.extend(data);
                let mut server = server.lock().unwrap();
                let before = server.networks[""].version;
                let after = server.exchange("".into(), paths.clone(), Some(push)).unwrap().version;
                assert_eq!(after - before, u64::from(before - version <= 4));
                accepted.extend((after > before).then_some((after, number)));
            }
            (accepted, seen)
        };
        let (accepted, seen): (Vec<_>, Vec<_>) = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..THREADS).map(|thread| scope.spawn(move || learn(thread))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).unzip()
        });
        let mut accepted = accepted.concat();
        let mut server = server.into_inner().unwrap();
        accepted.sort_unstable();
        let mut alone = layer();
        let mut adam = Adam::new(1e-8);
        for (step, &(version, number)) in accepted.iter().enumerate() {
            assert_eq!(version, step as u64 + 1);
            adam.step(&mut alone, vec![gradients(number)], |_| pace, 1.0).unwrap();
        }
        let mut weights = server.weights();
        assert!(weights.0.remove("x.statistics").is_some());
        assert_eq!(weights, Weights::of(&alone));
        let metrics = server.take_metrics();
        let dropped = (THREADS * PUSHES) as usize - accepted.len();
        assert!(
            dropped >= 90
                && [metrics["server/applied"], metrics["server/dropped"]]
                    == [accepted.len(), dropped].map(|count| count as f64)
        );
        let got = server.normalizers["x.statistics"][0];
        let want = Moments::of(seen.concat().into_iter());
        assert!(
            got.count == want.count
                && (got.mean - want.mean).abs() < 1e-12
                && (got.variance - want.variance).abs() < 1e-12
        );
    }
}
