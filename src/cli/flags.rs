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

/// What one algorithm says of a key.
struct Declaration {
    algo: Algo,
    key: &'static Key,
    default: Option<String>,
}

/// The help of the key with these declarations: each meaning that it has, with its defaults.
fn help(declarations: &[&Declaration]) -> String {
    let first = declarations[0];
    let has_one_meaning = declarations.iter().all(|other| other.key.help == first.key.help);
    let parts = declarations.iter().enumerate().map(|(place, Declaration { algo, key, default })| {
        let tagged = |tag: &str| default.as_ref().map_or(String::new(), |text| format!("[{tag}: {text}]"));
        match place {
            _ if !has_one_meaning => format!("With {}:{} {}", algo.name(), key.help, tagged("default")),
            0 => format!("{} {}", key.help.trim(), tagged("default")),
            _ if *default != first.default && key.name != "algo" => tagged(algo.name()),
            _ => String::new(),
        }
    });
    parts.collect::<Vec<_>>().join(" ").trim_end().into()
}

fn declarations_of(algo: Algo) -> impl Iterator<Item = Declaration> {
    let defaults = Layer::of(&[("algo", algo.name())]).into_config().expect("presets are sound").to_table();
    algo.keys().map(move |key| {
        let default = defaults.contains_key(key.name).then(|| Config::text_in(&defaults, key.name));
        Declaration { algo, key, default: default.filter(|text| !text.is_empty()) }
    })
}

impl<const IMITATES: bool> clap::Args for Flags<IMITATES> {
    fn augment_args(command: clap::Command) -> clap::Command {
        let algos: &[Algo] = if IMITATES { &[Algo::Imitation] } else { &[Algo::Ppo, Algo::Rdpg] };
        let declarations: Vec<Declaration> = algos.iter().copied().flat_map(declarations_of).collect();
        let flags = Config::all_keys().iter().map(|key| {
            let (hint, action) = match key.name {
                "env" => ("ID[,ID...]", ArgAction::Set),
                "aux" => ("HEADS", ArgAction::Append),
                _ => (key.hint, ArgAction::Set),
            };
            let flag = Arg::new(key.name)
                .long(key.name.replace('_', "-"))
                .value_name(hint)
                .action(action)
                .allow_negative_numbers(true);
            let own: Vec<&Declaration> = declarations.iter().filter(|own| own.key.name == key.name).collect();
            match own.first() {
                Some(_) if IMITATES && ["algo", "frames"].contains(&key.name) => flag.hide(true),
                Some(first) => flag.help(help(&own)).help_heading(first.key.heading),
                None => flag.hide(true),
            }
        });
        let names: Vec<&str> = PRESETS.iter().map(|preset| preset.0).collect();
        let help = format!("Named settings, under those of the file and the flags: {}", names.join(", "));
        command
            .arg(Arg::new("preset").long("preset").value_name("NAME").hide(IMITATES).help(help))
            .args(flags)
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
        for key in Config::all_keys().iter().map(|key| key.name).chain(["preset"]) {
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
