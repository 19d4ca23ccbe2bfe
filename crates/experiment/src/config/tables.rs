//! A config as keys and values: the shared table, and the table of its algorithm.

use anyhow::{Result, bail};
use auxrl_core::names::suggest;
use auxrl_core::settings::{Key, Settings};

use super::{Algo, Config, scalar};

impl Algo {
    pub const ALL: [Self; 3] = [Self::Ppo, Self::Rdpg, Self::Imitation];

    /// The shared keys that the algorithm reads, and then its own.
    pub fn keys(self) -> impl Iterator<Item = &'static Key> {
        let config = Config::default();
        config.keys().iter().chain(config.table_of(self).keys()).filter(move |key| self.reads(key))
    }

    fn reads(self, key: &Key) -> bool {
        key.algos.is_empty() || key.algos.contains(&self.name())
    }
}

impl Config {
    /// The keys of all the algorithms. Of those that have one name, only the first is given.
    pub fn all_keys() -> &'static [&'static Key] {
        static KEYS: std::sync::LazyLock<Vec<&Key>> = std::sync::LazyLock::new(|| {
            let mut names = std::collections::BTreeSet::new();
            Algo::ALL.into_iter().flat_map(Algo::keys).filter(|key| names.insert(key.name)).collect()
        });
        &KEYS
    }

    pub(super) fn table_of(&self, algo: Algo) -> &dyn Settings {
        match algo {
            Algo::Ppo => &self.ppo,
            Algo::Rdpg => &self.rdpg,
            Algo::Imitation => &self.imitation,
        }
    }

    /// Sets a key from its value as it would be typed. Where several algorithms have the key, it is that of `algo`.
    pub fn set(&mut self, key: &str, text: &str) -> Result<()> {
        if self.set_own(key, text)? {
            return Ok(());
        }
        for algo in [self.algo].into_iter().chain(Algo::ALL) {
            let table: &mut dyn Settings = match algo {
                Algo::Ppo => &mut self.ppo,
                Algo::Rdpg => &mut self.rdpg,
                Algo::Imitation => &mut self.imitation,
            };
            if table.set_own(key, text)? {
                return Ok(());
            }
        }
        bail!(
            "unknown key `{key}`; {}",
            suggest(key, Self::all_keys().iter().map(|key| key.name).chain(["preset"]))
        )
    }

    /// The keys that are set, of those that its algorithm reads.
    pub fn to_table(&self) -> toml::Table {
        let entries = [self, self.table_of(self.algo)]
            .into_iter()
            .flat_map(|table| table.keys().iter().zip(table.values()));
        entries
            .filter(|(key, _)| self.algo.reads(key))
            .filter_map(|(key, value)| Some((key.name.into(), value?)))
            .collect()
    }

    pub fn text_of(&self, key: &str) -> String {
        Self::text_in(&self.to_table(), key)
    }

    pub fn text_in(table: &toml::Table, key: &str) -> String {
        table.get(key).and_then(|value| scalar(key, value).ok()).unwrap_or("not set".into())
    }
}
