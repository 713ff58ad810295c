//! The config file. An invalid one is an error: falling back to defaults could capture what the user excluded.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use jsonc_parser::ast::Value as Syntax;
use jsonc_parser::{CollectOptions, ParseOptions};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::base::error::{Error, ErrorCode, ignore_not_found};
use crate::base::hint::Hint;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    #[serde(deserialize_with = "deserialize_bool")]
    pub enabled: bool,
    #[serde(deserialize_with = "deserialize_patterns")]
    pub exclude: Vec<String>,
    #[serde(deserialize_with = "deserialize_bool")]
    pub capture_ignored: bool,
    #[serde(deserialize_with = "deserialize_bool")]
    pub capture_git: bool,
    #[serde(deserialize_with = "deserialize_bool")]
    pub capture_external: bool,
    #[serde(deserialize_with = "deserialize_bool")]
    pub guard: bool,
    #[serde(deserialize_with = "deserialize_limit")]
    pub max_file_bytes: Option<u64>,
    #[serde(deserialize_with = "deserialize_count")]
    pub max_bulk_bytes: u64,
    /// `None` means 10% of the disk.
    #[serde(deserialize_with = "deserialize_limit")]
    pub max_total_bytes: Option<u64>,
    #[serde(deserialize_with = "deserialize_days")]
    pub retention_days: f64,
    #[serde(deserialize_with = "deserialize_count")]
    pub retention_bytes: u64,
    #[serde(deserialize_with = "deserialize_count")]
    pub max_retained_turns: u64,
    #[serde(rename = "hookTimeoutSeconds", deserialize_with = "deserialize_timeout")]
    pub hook_timeout: Duration,
    #[serde(deserialize_with = "deserialize_watch_mode")]
    pub watch: WatchMode,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WatchMode {
    Off,
    /// Only large projects have a watcher.
    Automatic,
    Always,
}

impl Default for Config {
    fn default() -> Self {
        Config {
            enabled: true,
            exclude: Vec::new(),
            capture_ignored: true,
            capture_git: true,
            capture_external: true,
            guard: true,
            max_file_bytes: None,
            max_bulk_bytes: 4 << 30,
            max_total_bytes: None,
            retention_days: 7.0,
            retention_bytes: 500 << 20,
            max_retained_turns: 1000,
            hook_timeout: Duration::from_secs(10),
            watch: WatchMode::Automatic,
        }
    }
}

impl Config {
    pub fn get_path(home: &Path) -> PathBuf {
        home.join("config.json")
    }

    /// The defaults, then `config.json` in rewind's home, then `overrides`.
    pub fn load_layered(home: &Path, overrides: Option<&Value>) -> Result<Config, Error> {
        let path = Config::get_path(home);
        let mut values = Map::new();
        let config = read_config_file(&path)
            .and_then(|layer| merge_layer(&mut values, &layer))
            .map_err(|error| create_config_error(&path.display().to_string(), error))?;
        let Some(overrides) = overrides else { return Ok(config) };
        merge_layer(&mut values, overrides).map_err(|error| create_config_error("The `config` option", error))
    }

    pub fn get_retention_ms(&self) -> i64 {
        (self.retention_days * 86_400_000.0) as i64
    }
}

/// A missing or empty file gives an empty object.
fn read_config_file(path: &Path) -> anyhow::Result<Value> {
    let text = match ignore_not_found(fs::read_to_string(path)) {
        Ok(Some(text)) => text,
        Ok(None) if path.is_symlink() => bail!("it is a link to a file that doesn't exist"),
        Ok(None) => return Ok(Map::new().into()),
        Err(error) => bail!("it can't be read as UTF-8 text ({error})"),
    };
    let text = text.trim_start_matches('\u{feff}');
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &ParseOptions::default())?;
    let Some(syntax) = parsed.value else { return Ok(Map::new().into()) };
    if let Syntax::Object(object) = &syntax {
        let mut seen_keys = HashSet::new();
        let mut keys = object.properties.iter().map(|property| property.name.as_str());
        if let Some(duplicate_key) = keys.find(|key| !seen_keys.insert(*key)) {
            bail!("the key \"{duplicate_key}\" is given twice");
        }
    }
    Ok(syntax.into())
}

/// Adds the keys of `layer` to `values`, and deserializes the result.
fn merge_layer(values: &mut Map<String, Value>, layer: &Value) -> anyhow::Result<Config> {
    values.extend(layer.as_object().context("it must be an object, such as { \"exclude\": [] }")?.clone());
    Ok(serde_path_to_error::deserialize(&*values)?)
}

/// The error has `expected` in place of serde's description, which names Rust types.
fn deserialize_value<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    expected: &str,
    convert: impl FnOnce(&Value) -> Option<T>,
) -> Result<T, D::Error> {
    let value = Value::deserialize(deserializer)?;
    convert(&value).ok_or_else(|| D::Error::custom(format_args!("must be {expected}, not {value}")))
}

fn deserialize_bool<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    deserialize_value(deserializer, "true or false", Value::as_bool)
}

fn deserialize_watch_mode<'de, D: Deserializer<'de>>(deserializer: D) -> Result<WatchMode, D::Error> {
    deserialize_value(deserializer, "true, false or \"always\"", |value| match value.as_bool() {
        Some(is_enabled) => Some(if is_enabled { WatchMode::Automatic } else { WatchMode::Off }),
        None => (value == "always").then_some(WatchMode::Always),
    })
}

fn deserialize_patterns<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    deserialize_value(deserializer, "a list of patterns", |value| Vec::deserialize(value).ok())
}

/// Accepts an integer in float notation, such as `1e9`.
fn deserialize_count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    deserialize_value(deserializer, "a whole number, 0 or more", |value| {
        value.as_f64().filter(|&count| count >= 0.0 && count.fract() == 0.0).map(|count| count as u64)
    })
}

fn deserialize_limit<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    deserialize_count(deserializer).map(Some)
}

fn deserialize_days<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    deserialize_value(deserializer, "a number, 0 or more", |value| value.as_f64().filter(|&days| days >= 0.0))
}

fn deserialize_timeout<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    deserialize_value(deserializer, "a number above 0 and up to 3600", |value| {
        value.as_f64().filter(|&seconds| seconds > 0.0 && seconds <= 3600.0).map(Duration::from_secs_f64)
    })
}

fn create_config_error(source_name: &str, error: anyhow::Error) -> Error {
    Error::new(ErrorCode::Config, format!("{source_name} is invalid: {error}."), Hint::FixConfig)
        .with_source(error)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn load_config(text: &str, overrides: Option<Value>) -> Result<Config, Error> {
        let home = tempfile::tempdir().unwrap();
        fs::write(Config::get_path(home.path()), text).unwrap();
        Config::load_layered(home.path(), overrides.as_ref())
    }

    #[test]
    fn overrides_take_precedence_over_the_file() {
        let text = "\u{feff}{\r\n// comment\r\n\"maxFileBytes\": 1e3, \"enabled\": false,\r\n}";
        let config = load_config(text, Some(json!({ "enabled": true, "hookTimeoutSeconds": 0.5 }))).unwrap();
        let hook_timeout = Duration::from_millis(500);
        assert_eq!(config, Config { max_file_bytes: Some(1000), hook_timeout, ..Config::default() });
    }

    #[test]
    fn error_names_the_layer_the_key_and_the_value() {
        let error = load_config(r#"{"enabled": null}"#, Some(json!({ "enabled": true }))).unwrap_err();
        assert!(error.message.ends_with("config.json is invalid: enabled: must be true or false, not null."));
        let error = load_config("", Some(json!({ "exclud": [] }))).unwrap_err();
        assert!(error.message.starts_with("The `config` option is invalid: exclud: unknown field"));
        assert!(error.message.contains("hookTimeoutSeconds"));
    }
}
