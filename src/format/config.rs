//! A folder's JSON files of settings. A null reads as an absent key.

use super::parse_file;
use crate::error::{Result, bail, error};
use serde_json::{Map, Value};

#[derive(Clone, Default)]
pub struct Config(pub Map<String, Value>);

impl Config {
    /// A multimodal model's text settings count as its own.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self> {
        let mut config: Self = parse_file(name, bytes).map(Self)?;
        if let Some(Value::Object(text)) = config.0.remove("text_config") {
            // The outer list of ids that end an answer is the longer one.
            let is_kept = |key: &str| matches!(key, "model_type" | "eos_token_id") && config.get(key).is_some();
            let text: Vec<_> = text.into_iter().filter(|(key, value)| !value.is_null() && !is_kept(key)).collect();
            config.0.extend(text);
        }
        Ok(config)
    }

    pub fn model_type(&self) -> Result<&str> {
        let name = self.get("model_type").and_then(Value::as_str);
        name.ok_or_else(|| error!(NotAModel, "config.json has no model_type, so it describes no Transformers model"))
    }

    pub fn is_multimodal(&self) -> bool {
        self.get("vision_config").is_some()
    }

    /// The ids under a key that holds one id or a list of them.
    pub fn ids(&self, key: &str) -> Vec<u32> {
        let values =
            self.get(key).map_or(&[][..], |ids| ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice));
        values.iter().filter_map(|id| u32::try_from(id.as_u64()?).ok()).collect()
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.0.get(key).filter(|value| !value.is_null())
    }

    /// The settings under a key; none if it holds no object.
    pub fn section(&self, key: &str) -> Self {
        Self(self.get(key).and_then(Value::as_object).cloned().unwrap_or_default())
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.get(key).and_then(Value::as_bool)
    }

    pub fn count(&self, key: &str) -> Result<Option<usize>> {
        let Some(value) = self.get(key) else { return Ok(None) };
        match value.as_f64() {
            Some(count) if count == f64::from(count as u32) => Ok(Some(count as usize)),
            _ => bail!(InvalidModel, "config.json: {key} is {value}, not a whole number below 2^32"),
        }
    }

    pub fn required(&self, key: &str) -> Result<usize> {
        self.count(key)?.ok_or_else(|| error!(InvalidModel, "config.json lacks {key}"))
    }

    /// Sets `key`, unless the file has it.
    pub fn set_default(&mut self, key: &str, value: impl Into<Value>) {
        if self.get(key).is_none() {
            self.0.insert(key.to_owned(), value.into());
        }
    }

    pub fn float(&self, key: &str) -> Result<Option<f32>> {
        let Some(value) = self.get(key) else { return Ok(None) };
        let number =
            value.as_f64().ok_or_else(|| error!(InvalidModel, "config.json: {key} is {value}, not a number"))?;
        Ok(Some(number as f32))
    }
}
