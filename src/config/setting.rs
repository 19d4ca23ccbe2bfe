//! How each type of setting is read from text and written to TOML.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use auxrl_agent::Optimizer;
use auxrl_nn::{CoreKind, MissionKind, Precision};
use toml::Value;

use crate::{Algo, DeviceKind, Measure, TimeLimit};

pub trait Setting: Sized {
    /// The placeholder in `--help`.
    const HINT: &str;

    fn parse(text: &str) -> Result<Self>;

    /// `None` where it is not set.
    fn to_toml(&self) -> Option<Value>;
}

/// Reads a whole number written as `2000000`, `2_000_000`, `2e6` or `2M`.
pub fn parse_count(text: &str) -> Result<u64> {
    let digits = text.trim().replace('_', "").to_lowercase();
    if let Ok(count) = digits.parse() {
        return Ok(count);
    }
    // As an exponent, a suffix scales the decimal exactly: 1.1 times 1e6 would not be whole.
    let scaled =
        [("k", "e3"), ("m", "e6"), ("g", "e9"), ("b", "e9")].iter().find_map(|(suffix, exponent)| {
            Some(format!("{}{exponent}", digits.strip_suffix(suffix)?.trim_end()))
        });
    match scaled.unwrap_or(digits).parse::<f64>() {
        Ok(count) if count > (1_u64 << 53) as f64 => bail!("`{text}` is too large"),
        Ok(count) if count >= 0.0 && count.fract() == 0.0 => Ok(count as u64),
        _ => bail!("`{text}` is not a whole number, 0 or more, such as 2000, 2_000, 2e3 or 2k"),
    }
}

impl Setting for u64 {
    const HINT: &str = "N";

    fn parse(text: &str) -> Result<Self> {
        parse_count(text)
    }

    fn to_toml(&self) -> Option<Value> {
        // TOML's integers are signed.
        Some(i64::try_from(*self).map_or_else(|_| self.to_string().into(), Value::Integer))
    }
}

impl Setting for usize {
    const HINT: &str = "N";

    fn parse(text: &str) -> Result<Self> {
        Ok(parse_count(text)?.try_into()?)
    }

    fn to_toml(&self) -> Option<Value> {
        (*self as u64).to_toml()
    }
}

impl Setting for f64 {
    const HINT: &str = "X";

    fn parse(text: &str) -> Result<Self> {
        text.trim().parse().map_err(|_| anyhow!("`{text}` is not a number such as 0.5 or 2e-3"))
    }

    fn to_toml(&self) -> Option<Value> {
        Some(Value::Float(*self))
    }
}

impl Setting for bool {
    const HINT: &str = "true|false";

    fn parse(text: &str) -> Result<Self> {
        text.trim().to_lowercase().parse().map_err(|_| anyhow!("`{text}` is not true or false"))
    }

    fn to_toml(&self) -> Option<Value> {
        Some(Value::Boolean(*self))
    }
}

impl Setting for String {
    const HINT: &str = "TEXT";

    fn parse(text: &str) -> Result<Self> {
        Ok(text.trim().into())
    }

    fn to_toml(&self) -> Option<Value> {
        Some(self.as_str().into())
    }
}

impl Setting for PathBuf {
    const HINT: &str = "PATH";

    fn parse(text: &str) -> Result<Self> {
        if text.is_empty() { bail!("the path is empty") } else { Ok(text.into()) }
    }

    fn to_toml(&self) -> Option<Value> {
        Some(self.to_string_lossy().as_ref().into())
    }
}

impl<T: Setting> Setting for Option<T> {
    const HINT: &str = T::HINT;

    fn parse(text: &str) -> Result<Self> {
        T::parse(text).map(Some)
    }

    fn to_toml(&self) -> Option<Value> {
        self.as_ref()?.to_toml()
    }
}

macro_rules! choice {
    ($type:ident, $hint:literal, $($variant:ident $name:literal)*) => {
        impl Setting for $type {
            const HINT: &str = $hint;

            fn parse(text: &str) -> Result<Self> {
                match text.trim().to_lowercase().as_str() {
                    $($name => Ok(Self::$variant),)*
                    _ => bail!("`{text}` is not one of {}", [$($name),*].join(", ")),
                }
            }

            fn to_toml(&self) -> Option<Value> {
                Some(match self { $(Self::$variant => $name),* }.into())
            }
        }
    };
}
choice!(Algo, "ppo|rdpg|imitation", Ppo "ppo" Rdpg "rdpg" Imitation "imitation");
choice!(CoreKind, "mingru|gru|lstm|none", MinGru "mingru" Gru "gru" Lstm "lstm" None "none");
choice!(DeviceKind, "cpu|libtorch|cuda", Cpu "cpu" Libtorch "libtorch" Cuda "cuda");
choice!(MissionKind, "ordered|bag|phrases", Ordered "ordered" Bag "bag" Phrases "phrases");
choice!(Optimizer, "adam|muon", Adam "adam" Muon "muon");
choice!(Measure, "success|return", Success "success" Return "return");
choice!(TimeLimit, "bootstrap|terminal", Bootstrap "bootstrap" Terminal "terminal");
choice!(Precision, "auto|f32", Auto "auto" F32 "f32");

#[test]
fn counts_are_read_as_people_write_them() {
    for text in ["1100000", "1_100_000", "1.1e6", "1.1M", " 1.1 m ", "1100k", "1100000.0"] {
        assert_eq!(parse_count(text).unwrap(), 1_100_000, "{text}");
    }
    assert_eq!(parse_count("18446744073709551615").unwrap(), u64::MAX);
    for text in ["", "-1", "1.5", "1,000", "nan", "inf", "1e30", "M", "2MM"] {
        assert!(parse_count(text).is_err(), "{text}");
    }
}
