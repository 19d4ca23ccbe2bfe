use std::path::Path;

use crate::{Config, Layer, PRESETS};
use anyhow::Result;
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches};

/// A flag for each key of [`Config`], and `--preset`.
#[derive(Default)]
pub struct Flags {
    pub settings: Layer,
    /// Each `--env`.
    pub levels: Vec<String>,
}

impl Flags {
    /// These settings, over those of a file.
    pub fn over(self, file: Option<&Path>) -> Result<Layer> {
        Ok(file.map(Layer::from_file).transpose()?.unwrap_or_default().under(self.settings))
    }
}

impl clap::Args for Flags {
    fn augment_args(command: clap::Command) -> clap::Command {
        let defaults = Config::default().to_table();
        let preset = Arg::new("preset").long("preset").value_name("NAME");
        let names: Vec<&str> = PRESETS.iter().map(|preset| preset.0).collect();
        command
            .arg(
                preset.help(format!(
                    "Named settings, under those of the file and the flags: {}",
                    names.join(", ")
                )),
            )
            .args(Config::KEYS.iter().map(|key| {
                let default = defaults
                    .get(key.name)
                    .map(|value| value.as_str().map_or_else(|| value.to_string(), String::from));
                let default =
                    default.filter(|text| !text.is_empty()).map(|text| format!(" [default: {text}]"));
                let (hint, action) = match key.name {
                    "env" => ("ID[,ID...]", ArgAction::Set),
                    "aux" => ("HEADS", ArgAction::Append),
                    _ => (key.hint, ArgAction::Set),
                };
                let flag =
                    Arg::new(key.name).long(key.name.replace('_', "-")).value_name(hint).action(action);
                flag.allow_negative_numbers(true).help(format!(
                    "{}{}",
                    key.help.trim(),
                    default.unwrap_or_default()
                ))
            }))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self::default();
        flags.update_from_arg_matches(matches).map(|()| flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.levels = matches.get_many("env").unwrap_or_default().cloned().collect();
        for key in Config::KEYS.iter().map(|key| key.name).chain(["preset"]) {
            if let Some(values) = matches.get_many::<String>(key) {
                let text = values.cloned().collect::<Vec<_>>().join(",");
                self.settings
                    .insert(key, text)
                    .map_err(|error| clap::Error::raw(ErrorKind::ArgumentConflict, error))?;
            }
        }
        Ok(())
    }
}
