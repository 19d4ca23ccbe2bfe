//! Settings that are declared once, and are then a field, a flag, a TOML key and a Python keyword.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::{Context, anyhow, bail, ensure};
#[doc(hidden)]
pub use {anyhow::Result, toml::Value};

/// One setting, as `--help` shows it.
pub struct Key {
    pub name: &'static str,
    pub hint: &'static str,
    pub help: &'static str,
    pub heading: &'static str,
    /// The only algorithms that it is a setting of. Empty for all those that have its table.
    pub algos: &'static [&'static str],
}

/// A table of settings, as [`settings!`](crate::settings!) declares one.
pub trait Settings {
    fn keys(&self) -> &'static [Key];

    /// Sets a key from its value as it would be typed. Tells whether the table has that key.
    fn set_own(&mut self, key: &str, text: &str) -> Result<bool>;

    /// For each of the keys, its value if it is set.
    fn values(&self) -> Vec<Option<Value>>;

    fn check_ranges(&self) -> Result<()>;
}

/// Declares a struct of [`Settings`] under headings. Each is `name: Type = default`, then any range, then `=>` any algorithms
/// that it is limited to. Its doc comment is its help. Any further fields come last, and are no settings.
#[macro_export]
macro_rules! settings {
    (
        $(#[$meta:meta])*
        pub struct $table:ident {
            $($heading:literal {
                $($(#[doc = $help:literal])+ $name:ident: $type:ty = $default:expr $(, $range:expr)? $(=> $($algo:literal)|+)?;)*
            })+
            $($(#[doc = $further_doc:literal])* pub $further:ident: $further_type:ty;)*
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        pub struct $table {
            $($($(#[doc = $help])+ pub $name: $type,)*)+
            $($(#[doc = $further_doc])* pub $further: $further_type,)*
        }

        impl Default for $table {
            fn default() -> Self {
                Self { $($($name: $default,)*)+ $($further: Default::default(),)* }
            }
        }

        impl $crate::settings::Settings for $table {
            fn keys(&self) -> &'static [$crate::settings::Key] {
                &[$($($crate::settings::Key {
                    name: stringify!($name),
                    hint: <$type as $crate::settings::Setting>::HINT,
                    help: concat!($($help),+),
                    heading: $heading,
                    algos: &[$($($algo),+)?],
                },)*)+]
            }

            fn set_own(&mut self, key: &str, text: &str) -> $crate::settings::Result<bool> {
                match key {
                    $($(stringify!($name) => self.$name = $crate::settings::parse_value(key, text)?,)*)+
                    _ => return Ok(false),
                }
                Ok(true)
            }

            fn values(&self) -> Vec<Option<$crate::settings::Value>> {
                vec![$($($crate::settings::Setting::to_toml(&self.$name),)*)+]
            }

            fn check_ranges(&self) -> $crate::settings::Result<()> {
                $($($($crate::settings::check_range(stringify!($name), self.$name, $range)?;)?)*)+
                Ok(())
            }
        }
    };
}

/// Makes an enum a [`Setting`], from each variant and its name.
#[macro_export]
macro_rules! choice {
    ($type:ident: $first:ident $first_name:literal $(, $variant:ident $name:literal)+) => {
        impl $crate::settings::Setting for $type {
            const HINT: &str = concat!($first_name $(, "|", $name)+);

            fn parse(text: &str) -> $crate::settings::Result<Self> {
                $crate::settings::parse_choice(text, &[(Self::$first, $first_name) $(, (Self::$variant, $name))+])
            }

            fn to_toml(&self) -> Option<$crate::settings::Value> {
                Some(self.name().into())
            }
        }

        impl $type {
            /// As it is typed.
            pub fn name(self) -> &'static str {
                match self { Self::$first => $first_name $(, Self::$variant => $name)+ }
            }
        }
    };
}

#[doc(hidden)]
pub fn parse_value<T: Setting>(key: &str, text: &str) -> Result<T> {
    T::parse(text).with_context(|| key.to_owned())
}

#[doc(hidden)]
pub fn parse_choice<T: Copy>(text: &str, choices: &[(T, &str)]) -> Result<T> {
    let chosen = choices.iter().find(|(_, name)| name.eq_ignore_ascii_case(text.trim()));
    let names = || choices.iter().map(|(_, name)| *name).collect::<Vec<_>>().join(", ");
    chosen.map(|(choice, _)| *choice).ok_or_else(|| anyhow!("`{text}` is not one of {}", names()))
}

pub fn check_range<T: PartialOrd + std::fmt::Debug>(
    key: &str,
    value: impl Into<Option<T>>,
    range: RangeInclusive<T>,
) -> Result<()> {
    let Some(value) = value.into() else { return Ok(()) };
    ensure!(
        range.contains(&value),
        "{key} is {value:?}; it must be from {:?} to {:?}",
        range.start(),
        range.end()
    );
    Ok(())
}

/// How one type of value is read from text and written to TOML.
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

impl Setting for f32 {
    const HINT: &str = f64::HINT;

    fn parse(text: &str) -> Result<Self> {
        f64::parse(text).map(|number| number as f32)
    }

    fn to_toml(&self) -> Option<Value> {
        // Through its shortest decimal, so that 0.2 is written as 0.2.
        f64::parse(&self.to_string()).ok()?.to_toml()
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
