//! A study as a TOML file: the keys of a config, in which an array expands into arms, and a table for each arm.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use auxrl_experiment::Layer;
use auxrl_experiment::config::{parse_count, read_toml, scalar};
use toml::{Table, Value};

use super::plan::check_arm_count;
use super::{Arm, Axis, Study};

impl Study {
    pub fn from_file(path: &Path) -> Result<Self> {
        read_toml(path, Self::from_toml).with_context(|| format!("cannot use the study {}", path.display()))
    }

    pub fn from_toml(text: &str) -> Result<Self> {
        let mut study = Self::default();
        let mut rest = Table::new();
        let mut seen = BTreeSet::new();
        for (key, value) in text.parse::<Table>()? {
            let plain = Layer::plain_key(&key);
            ensure!(seen.insert(plain.clone()), "the key `{plain}` is given twice");
            match (plain.as_str(), value) {
                ("env", Value::Array(levels)) => {
                    study.levels = levels.iter().map(|level| scalar("env", level)).collect::<Result<_>>()?
                }
                ("env", level) => study.levels = vec![scalar("env", &level)?],
                ("seeds" | "seed", Value::Array(_)) => {
                    bail!("`seeds` is how many there are, and `seed` is the first")
                }
                ("seeds", count) => {
                    study.seeds = Some(parse_count(&scalar("seeds", &count)?).context("seeds")?)
                }
                ("arms" | "arm", arms) => {
                    let arms = arms.as_table().context("write each arm as a table, `[arms.NAME]`")?;
                    for (name, keys) in arms {
                        let keys = keys
                            .as_table()
                            .with_context(|| format!("write the arm as a table, `[arms.{name}]`"))?;
                        let (settings, axes) =
                            split(keys.clone()).with_context(|| format!("in the arm `{name}`"))?;
                        study.arms.push(Arm { name: name.clone(), settings, axes });
                    }
                }
                (_, value) => drop(rest.insert(key, value)),
            }
        }
        (study.common, study.axes) = split(rest)?;
        Ok(study)
    }
}

/// The keys with one value, and those with several.
fn split(table: Table) -> Result<(Layer, Vec<Axis>)> {
    let mut single = Table::new();
    let mut axes = Vec::new();
    for (key, value) in table {
        let plain = Layer::plain_key(&key);
        let mut values = match (plain.as_str(), &value) {
            ("aux", Value::Table(weights)) => weighted_heads(weights)?,
            ("aux", Value::Array(choices)) => head_choices(choices)?,
            (_, Value::Array(values)) => {
                values.iter().map(|value| scalar(&key, value)).collect::<Result<_>>()?
            }
            _ => vec![scalar(&key, &value)?],
        };
        ensure!(!values.is_empty(), "`{key}` has no values");
        if values.len() == 1 {
            single.insert(key, values.remove(0).into());
        } else {
            axes.push(Axis { key: plain, values });
        }
    }
    let layer = Layer::from_table(single)?;
    for (index, Axis { key, .. }) in axes.iter().enumerate() {
        let is_repeated = layer.get(key).is_some() || axes[..index].iter().any(|axis| axis.key == *key);
        ensure!(!is_repeated, "the key `{key}` is given twice");
    }
    Ok((layer, axes))
}

/// Every combination of the weights in `{ HEAD = [WEIGHT, ...], ... }`.
fn weighted_heads(heads: &Table) -> Result<Vec<String>> {
    let mut choices = vec![Vec::new()];
    for (head, weights) in heads {
        let weights = weights.as_array().map_or(std::slice::from_ref(weights), Vec::as_slice);
        let weights: Vec<String> =
            weights.iter().map(|weight| scalar(head, weight)).collect::<Result<_>>()?;
        check_arm_count(choices.len() * weights.len())?;
        let extend = |choice: &Vec<String>| -> Vec<_> {
            weights.iter().map(|weight| [choice.clone(), vec![format!("{head}={weight}")]].concat()).collect()
        };
        choices = choices.iter().flat_map(extend).collect();
    }
    Ok(choices.iter().map(|heads| heads.join(",")).collect())
}

/// Each entry is an arm's heads: a text with commas, or a list.
fn head_choices(choices: &[Value]) -> Result<Vec<String>> {
    let heads = |choice: &Value| -> Result<String> {
        let heads = choice.as_array().map_or(std::slice::from_ref(choice), Vec::as_slice);
        Ok(heads.iter().map(|head| scalar("aux", head)).collect::<Result<Vec<_>>>()?.join(","))
    };
    let texts: Vec<String> = choices.iter().map(heads).collect::<Result<_>>()?;
    let names: BTreeSet<_> = texts.iter().filter_map(|text| text.split('=').next()).map(str::trim).collect();
    // In the config of a run, such a list means all of its heads together.
    let is_one_list = choices
        .iter()
        .all(|choice| choice.as_str().is_some_and(|text| !text.trim().is_empty() && !text.contains(',')));
    if let [first, second, ..] = texts.as_slice()
        && is_one_list
        && names.len() == texts.len()
    {
        bail!(
            "`aux` could mean heads together or an arm for each; write \"{first},{second}\" for the first, and \
             [[\"{first}\"], [\"{second}\"]] for the second"
        );
    }
    Ok(if texts.is_empty() { vec![String::new()] } else { texts })
}
