//! Auxiliary supervision for any algorithm: heads that predict an environment's side information.
//!
//! [`ExtraInfoCollector`] gathers labels and predictions while acting. [`SupervisedLossUpdater`] turns them
//! into a loss to add to the algorithm's own, and into metrics.
//!
//! ```
//! use std::collections::HashMap;
//!
//! use auxrl_aux::{ExtraInfoCollector, HeadSpecs, Heads, SupervisedLossUpdater, Value};
//! use burn::module::Module;
//! use burn::tensor::{Device, Tensor};
//!
//! let (steps, envs, width) = (4, 2, 16);
//! let specs: HeadSpecs = "near_wall:binary=0.5,room:multiclass4".parse()?;
//! let mut heads = Heads::new(&specs, width, 0).train();
//! let mut collector = ExtraInfoCollector::new(&specs, steps, envs);
//! let mut updater = SupervisedLossUpdater::new(&specs);
//! // Your network's last hidden layer, with a row for each frame.
//! let features = |rows: usize| Tensor::<2>::ones([rows, width], &Device::flex().autodiff());
//!
//! for step in 0..steps {
//!     let info = HashMap::from([("near_wall", Value::from(step == 0)), ("room", 3.into())]);
//!     collector.record(step, &vec![info; envs], &heads.forward(features(envs)))?;
//! }
//! let batch = collector.finish()?;
//! heads.adapt(&batch);
//!
//! let rows = [0, 1, 2, 3];
//! let loss = updater.loss(&heads.forward(features(rows.len())), &batch.select(&rows));
//! let gradients = loss.backward();
//! assert_eq!(updater.take_metrics()["aux/near_wall/prevalence"], 0.25);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod balancer;
mod batch;
mod collector;
mod heads;
mod label_free;
mod loss;
mod metrics;
mod notation;
mod plain_loss;
mod predictions;
mod pull;
mod sequences;
mod source;
mod spec;
mod task;
mod updater;
mod weight;

pub use auxrl_core::{Kind, Layout, Means, Metrics, Moments, Value};
pub use balancer::Balancer;
pub use batch::LabelBatch;
pub use burn;
pub use collector::{CollectError, ExtraInfoCollector};
pub use heads::Heads;
pub use label_free::{LabelFree, Objective};
pub use metrics::HeadMetrics;
pub use ndarray;
pub use notation::{canonical_heads, heads_of_format_1};
pub use plain_loss::plain_loss;
pub use predictions::{Predictions, Units};
pub use pull::pull;
pub use sequences::{SequenceBatch, Totals};
pub use source::{Columns, LabelSource};
pub use spec::{Declarations, HeadSpec, HeadSpecs, SpecError, Timing, find_label};
pub use task::{AuxTask, TaskLoss, TaskMetrics};
pub use updater::SupervisedLossUpdater;
pub use weight::Weight;
