//! What TensorBoard's HParams tab reads: a run's settings, and which of its metrics are its results.

use anyhow::Result;
use protobuf::Message;
use protobuf::well_known_types::Value;
use tensorboard_proto::api::{DataType, HParamInfo, MetricInfo, Status};
use tensorboard_proto::plugin_hparams::HParamsPluginData;
use tensorboard_proto::summary::Summary_Value;
use tensorboard_proto::types::DataType as TensorType;

use crate::Config;

/// The tab shows its first five settings and five results until others are ticked.
const FIRST_SETTINGS: [&str; 5] = ["arm", "env", "aux", "seed", "frames"];
/// The number of the field that puts a column first. It is newer than the generated messages.
const DIFFERS: u32 = 7;
const RESULTS: [&str; 8] = [
    "final/success_rate",
    "final/return",
    "eval/success_rate",
    "eval/return",
    "eval/episode_length",
    "train/success_rate",
    "time/fps",
    "train/episodes",
];

/// The columns, and this run's values.
pub fn start(config: &Config, arm: &str) -> Result<[Summary_Value; 2]> {
    let mut columns = HParamsPluginData::new();
    let mut session = HParamsPluginData::new();
    let mut settings = config.to_table();
    settings.insert("arm".into(), arm.into());
    let others = Config::deciding_keys().filter(|name| !FIRST_SETTINGS.contains(name));
    for name in FIRST_SETTINGS.into_iter().chain(others) {
        // TensorBoard takes the columns of any one run for all, so they do not depend on what is set.
        let is_number =
            Config::all_keys().iter().any(|key| key.name == name && ["N", "X"].contains(&key.hint));
        let mut column = HParamInfo::new();
        column.set_name(name.into());
        column.set_field_type(if is_number {
            DataType::DATA_TYPE_FLOAT64
        } else {
            DataType::DATA_TYPE_STRING
        });
        column.mut_unknown_fields().add_varint(DIFFERS, FIRST_SETTINGS.contains(&name).into());
        columns.mut_experiment().mut_hparam_infos().push(column);
        let (Some(setting), mut value) = (settings.get(name), Value::new()) else { continue };
        let text = crate::config::scalar(name, setting)?;
        if is_number {
            value.set_number_value(text.parse()?)
        } else {
            value.set_string_value(text)
        }
        session.mut_session_start_info().mut_hparams().insert(name.into(), value);
    }
    for tag in RESULTS {
        let mut result = MetricInfo::new();
        result.mut_name().set_tag(tag.into());
        columns.mut_experiment().mut_metric_infos().push(result);
    }
    Ok([summary("experiment", &columns)?, summary("session_start_info", &session)?])
}

pub fn end() -> Result<Summary_Value> {
    let mut session = HParamsPluginData::new();
    session.mut_session_end_info().set_status(Status::STATUS_SUCCESS);
    summary("session_end_info", &session)
}

fn summary(name: &str, data: &HParamsPluginData) -> Result<Summary_Value> {
    let mut value = Summary_Value::new();
    value.set_tag(format!("_hparams_/{name}"));
    value.mut_metadata().mut_plugin_data().set_plugin_name("hparams".into());
    value.mut_metadata().mut_plugin_data().set_content(data.write_to_bytes()?);
    value.mut_tensor().set_dtype(TensorType::DT_FLOAT);
    value.mut_tensor().mut_float_val().push(0.0);
    Ok(value)
}
