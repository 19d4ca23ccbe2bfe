use anyhow::Result;
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches};

use crate::{Algo, Config, Key, Layer, PRESETS};

/// A flag for each key of [`Config`], and `--preset`. With `IMITATES`, the help is that of imitation alone.
#[derive(Default)]
pub struct Flags<const IMITATES: bool = false> {
    pub settings: Layer,
    /// Each `--env`.
    pub levels: Vec<String>,
}

/// The key's help, with its default under each of these algorithms that has it.
fn help(key: &Key, defaults: &[toml::Table]) -> String {
    let mut texts: Vec<(String, String)> = Vec::new();
    for table in defaults.iter().filter(|table| table.contains_key(key.name)) {
        let (algo, text) = (Config::text_in(table, "algo"), Config::text_in(table, key.name));
        if !text.is_empty() && texts.first().is_none_or(|first| first.1 != text && key.name != "algo") {
            texts.push((algo, text));
        }
    }
    let texts = texts.iter().enumerate().map(|(place, (algo, text))| match place {
        0 => format!(" [default: {text}]"),
        _ => format!(" [{algo}: {text}]"),
    });
    format!("{}{}", key.help.trim(), texts.collect::<String>())
}

impl<const IMITATES: bool> clap::Args for Flags<IMITATES> {
    fn augment_args(command: clap::Command) -> clap::Command {
        let algos: &[&str] = if IMITATES { &["imitation"] } else { &["ppo", "rdpg"] };
        let defaults =
            algos.iter().map(|algo| Layer::of(&[("algo", algo)]).into_config().expect("presets are sound"));
        let defaults: Vec<_> = defaults.map(|config| config.to_table()).collect();
        let names: Vec<&str> = PRESETS.iter().map(|preset| preset.0).collect();
        let preset = Arg::new("preset").long("preset").value_name("NAME").hide(IMITATES);
        let flags = Config::KEYS.iter().map(|key| {
            let (hint, action) = match key.name {
                "env" => ("ID[,ID...]", ArgAction::Set),
                "aux" => ("HEADS", ArgAction::Append),
                _ => (key.hint, ArgAction::Set),
            };
            let is_hidden = match IMITATES {
                true => !key.applies_to(Algo::Imitation) || ["algo", "frames"].contains(&key.name),
                false => key.algos == [Algo::Imitation],
            };
            let heading = match key.algos {
                [Algo::Ppo] => Some("PPO"),
                [Algo::Rdpg] | [Algo::Rdpg, Algo::Imitation] if !IMITATES => Some("RDPG"),
                _ => None,
            };
            let flag = Arg::new(key.name).long(key.name.replace('_', "-")).value_name(hint).action(action);
            let flag = flag.allow_negative_numbers(true).hide(is_hidden).help(help(key, &defaults));
            let flag = if key.algos == [Algo::Imitation] { flag.display_order(0) } else { flag };
            heading.into_iter().fold(flag, Arg::help_heading)
        });
        let help = format!("Named settings, under those of the file and the flags: {}", names.join(", "));
        command.arg(preset.help(help)).args(flags)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl<const IMITATES: bool> clap::FromArgMatches for Flags<IMITATES> {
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
