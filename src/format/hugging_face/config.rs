//! config.json, as Transformers 4 and 5 write it. A null reads as an absent key.

use super::parse_file;
use crate::error::{Result, bail, error};
use crate::format::Settings;
use serde_json::{Map, Value};

pub struct Config(Map<String, Value>);

impl Config {
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self> {
        parse_file(name, bytes).map(Self)
    }

    pub fn architecture(&self) -> Result<&str> {
        let model_type = self.get("model_type").and_then(Value::as_str);
        model_type
            .ok_or_else(|| error!(NotAModel, "config.json has no model_type, so it describes no Transformers model"))
    }

    pub fn settings(&self) -> Result<Settings> {
        self.refuse_unsupported()?;
        let required = |key: &str| self.count(key)?.ok_or_else(|| error!(InvalidModel, "config.json lacks {key}"));
        let (width, heads) = (required("hidden_size")?, required("num_attention_heads")?);
        let theta =
            self.get("rope_parameters").and_then(|rope| rope.get("rope_theta")).filter(|theta| !theta.is_null());
        Settings {
            architecture: self.architecture()?.to_owned(),
            layers: required("num_hidden_layers")?,
            width,
            feed_forward: required("intermediate_size")?,
            heads,
            kv_heads: self.count("num_key_value_heads")?.unwrap_or(heads),
            head_size: self.count("head_dim")?.unwrap_or(width / heads.max(1)),
            norm_epsilon: float("rms_norm_eps", self.get("rms_norm_eps"))?.unwrap_or(1e-6),
            rope_theta: float("rope_theta", theta.or(self.get("rope_theta")))?.unwrap_or(10_000.0),
            trained_context: self.count("max_position_embeddings")?.unwrap_or(2048),
        }
        .checked()
    }

    fn refuse_unsupported(&self) -> Result<()> {
        if let Some(quantization) = self.get("quantization_config") {
            let method = quantization.get("quant_method").unwrap_or(quantization);
            bail!(
                UnsupportedFormat,
                "the weights are quantised with {method}; use the unquantised folder or a GGUF file"
            );
        }
        for rope in ["rope_scaling", "rope_parameters"].into_iter().filter_map(|key| self.get(key)) {
            let kind = rope["rope_type"].as_str().or(rope["type"].as_str());
            if let Some(kind) = kind.filter(|&kind| kind != "default") {
                bail!(UnsupportedArchitecture, "RoPE scaling ({kind}) is not supported");
            }
        }
        if let Some(activation) = self.get("hidden_act").filter(|&name| name != "silu" && name != "swish") {
            bail!(UnsupportedArchitecture, "the activation {activation} is not supported; silu is");
        }
        Ok(())
    }

    /// Whether the embedding table is the head too; `None` where the file does not say.
    pub fn ties_embeddings(&self) -> Option<bool> {
        self.get("tie_word_embeddings").and_then(Value::as_bool)
    }

    /// The ids under a key that holds one id or a list of them.
    pub(super) fn ids(&self, key: &str) -> Vec<u32> {
        let values =
            self.get(key).map_or(&[][..], |ids| ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice));
        values.iter().filter_map(|id| u32::try_from(id.as_u64()?).ok()).collect()
    }

    pub(super) fn get(&self, key: &str) -> Option<&Value> {
        self.0.get(key).filter(|value| !value.is_null())
    }

    fn count(&self, key: &str) -> Result<Option<usize>> {
        let Some(value) = self.get(key) else { return Ok(None) };
        match value.as_f64() {
            Some(count) if count == f64::from(count as u32) => Ok(Some(count as usize)),
            _ => bail!(InvalidModel, "config.json: {key} is {value}, not a whole number below 2^32"),
        }
    }
}

fn float(key: &str, value: Option<&Value>) -> Result<Option<f32>> {
    let Some(value) = value else { return Ok(None) };
    let number = value.as_f64().ok_or_else(|| error!(InvalidModel, "config.json: {key} is {value}, not a number"))?;
    Ok(Some(number as f32))
}
