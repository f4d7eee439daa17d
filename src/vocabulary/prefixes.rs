//! What an embedding model wants before a query or a document. sentence-transformers calls these prompts.

use crate::error::{Result, bail, error};
use crate::format::Config;
use serde_json::Value;
use std::collections::BTreeMap;

pub const PREFIXES_FILE: &str = "config_sentence_transformers.json";

#[derive(Default, serde::Serialize)]
pub struct Prefixes {
    /// None of them is empty, since an empty one changes no vector.
    named: BTreeMap<String, String>,
    #[serde(skip)]
    empty_names: Vec<String>,
    /// For a request that names none.
    default: Option<String>,
    /// The pooling leaves a prefix's rows out.
    is_unpooled: bool,
}

impl Prefixes {
    /// `pooling` is the pooling's config.json.
    pub fn parse(file: Option<&[u8]>, pooling: &[u8]) -> Result<Self> {
        let file = Config::parse(PREFIXES_FILE, file.unwrap_or(b"{}"))?;
        let is_unpooled = Config::parse("the pooling's config.json", pooling)?.flag("include_prompt") == Some(false);
        let mut prefixes = Self { is_unpooled, ..Self::default() };
        for (name, prefix) in file.section("prompts").0 {
            match prefix {
                Value::String(prefix) if !prefix.is_empty() => _ = prefixes.named.insert(name, prefix),
                Value::String(_) | Value::Null => prefixes.empty_names.push(name),
                _ => bail!(InvalidModel, "the prompt {name:?} of {PREFIXES_FILE} is not a string"),
            }
        }
        if let Some(name) = file.get("default_prompt_name").and_then(Value::as_str) {
            if !prefixes.names().any(|known| known == name) {
                bail!(InvalidModel, "{PREFIXES_FILE} has no prompt {name:?}, which is its default_prompt_name");
            }
            prefixes.default = prefixes.named.get(name).cloned();
        }
        Ok(prefixes)
    }

    pub fn is_empty(&self) -> bool {
        self.named.is_empty()
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.named.keys().chain(&self.empty_names).map(String::as_str)
    }

    /// The prefix of a request's `prompt_name`, which may be empty.
    pub fn find(&self, name: Option<&str>) -> Result<&str> {
        let prefix = match name {
            None => self.default.as_deref(),
            Some(name) if self.names().any(|known| known == name) => self.named.get(name).map(String::as_str),
            Some(name) => {
                let known: Vec<_> = self.names().collect();
                let advice = if known.is_empty() {
                    "its files name none, so put the prefix in the text".to_owned()
                } else {
                    format!("it has {known:?}")
                };
                return Err(
                    error!(InvalidRequest, "the model has no prompt {name:?}; {advice}").with_param("prompt_name")
                );
            }
        };
        if prefix.is_some() && self.is_unpooled {
            let reason = "the model's pooling leaves a prompt out (include_prompt), which is not supported";
            return Err(error!(UnsupportedParameter, "{reason}").with_param("prompt_name"));
        }
        Ok(prefix.unwrap_or_default())
    }
}
