//! The GGUF keys that mean the same for every architecture.

use crate::error::{Result, bail};
use crate::format::gguf::{Header, Value, missing, mistyped};
use crate::models::settings::{USUAL_RMS_EPSILON, layers};
use crate::models::{Embedding, Pooling, Settings};
use crate::plan::{Layer, Mixture, RopeScaling, RopeSettings, Routing, Yarn};

const EXPERT_WIDTH: &str = "expert_feed_forward_length";

/// The keys under one architecture's prefix.
pub struct Keys<'a> {
    header: &'a Header,
    prefix: &'a str,
}

impl<'a> Keys<'a> {
    pub const CAUSAL: &'static str = "attention.causal";
    pub const RMS_EPSILON: &'static str = "attention.layer_norm_rms_epsilon";

    pub fn new(header: &'a Header) -> Result<Self> {
        Ok(Self { header, prefix: header.architecture()? })
    }

    pub fn under(header: &'a Header, prefix: &'a str) -> Self {
        Self { header, prefix }
    }

    /// `layer` reads the layer of an index.
    pub fn settings(
        &self,
        architecture: &'static str,
        norm_epsilon: f32,
        layer: impl Fn(usize) -> Result<Layer>,
    ) -> Result<Settings> {
        let width = self.required("embedding_length")?;
        let layers = layers(self.required("block_count")?.saturating_sub(self.draft_layers()?), layer)?;
        let has_experts = self.count("expert_count")?.is_some_and(|experts| experts > 0);
        if has_experts && layers.iter().all(|layer| layer.mixture.is_none()) {
            bail!(
                UnsupportedArchitecture,
                "mixture-of-experts models of the architecture {architecture} are not supported"
            );
        }
        let plain = Settings::plain(architecture, width, layers, norm_epsilon, self.required("context_length")?);
        Ok(Settings { embedding: self.pooling()?.map(|pooling| self.embedding(pooling)).transpose()?, ..plain })
    }

    /// How many of the last blocks only guess further tokens, and are passed over.
    pub fn draft_layers(&self) -> Result<usize> {
        Ok(self.count("nextn_predict_layers")?.unwrap_or(0))
    }

    pub fn rms_epsilon(&self) -> Result<f32> {
        match self.float(Self::RMS_EPSILON)? {
            Some(epsilon) => Ok(epsilon),
            // Ollama's converter uses LayerNorm's key where config.json does not say "rms".
            None => self.layer_norm_epsilon(USUAL_RMS_EPSILON),
        }
    }

    pub fn layer_norm_epsilon(&self, default: f32) -> Result<f32> {
        Ok(self.float("attention.layer_norm_epsilon")?.unwrap_or(default))
    }

    /// Only Ollama's converter says whether to normalise. llama.cpp always does.
    pub fn embedding(&self, pooling: Pooling) -> Result<Embedding> {
        let normalizes = self.count("normalize_embeddings")? != Some(0);
        Ok(Embedding::new(pooling, normalizes))
    }

    pub fn layer(&self, index: usize, window: Option<usize>, rope: RopeSettings) -> Result<Layer> {
        let required = |name: &str| self.of_layer(name, index)?.ok_or_else(|| missing(&self.name(name)));
        // Sliding layers may have sizes of their own.
        let size = |name: &str| match self.count(&format!("{name}_swa"))? {
            Some(size) if window.is_some() => Ok(Some(size)),
            _ => self.count(name),
        };
        let heads = required("attention.head_count")?;
        let head_size = match size("attention.key_length")? {
            Some(size) => size,
            None => self.query_rows(index)? / heads.max(1),
        };
        for name in ["attention.value_length", "rope.dimension_count"] {
            let is_read = name.starts_with("rope") && rope.rotary_size.is_some();
            if !is_read && size(name)?.is_some_and(|size| size != head_size) {
                let key = self.name(name);
                bail!(UnsupportedArchitecture, "{key} differs from the head size, which is not supported");
            }
        }
        let kv_heads = self.of_layer("attention.head_count_kv", index)?.unwrap_or(heads);
        Ok(Layer { window, ..Layer::plain(self.feed_forward(index)?, heads, kv_heads, head_size, rope) })
    }

    /// A file whose layers are all mixtures may give only the experts' width.
    pub fn feed_forward(&self, index: usize) -> Result<usize> {
        let width = self.of_layer("feed_forward_length", index)?.or(self.count(EXPERT_WIDTH)?);
        width.ok_or_else(|| missing(&self.name("feed_forward_length")))
    }

    /// Makes a layer's feed-forward block a mixture. `routing` is the architecture's, unless the file says otherwise.
    pub fn add_experts(&self, layer: &mut Layer, mut routing: Routing) -> Result<()> {
        const GATING: &str = "expert_gating_func";
        match self.count(GATING)? {
            None | Some(0) => {}
            Some(function @ (1 | 2)) => routing.is_sigmoid = function == 2,
            Some(other) => bail!(UnsupportedArchitecture, "{} is {other}, which is not supported", self.name(GATING)),
        }
        routing.normalizes = self.count("expert_weights_norm")?.map_or(routing.normalizes, |flag| flag != 0);
        routing.scale = self.float("expert_weights_scale")?.filter(|&scale| scale != 0.0).unwrap_or(routing.scale);
        layer.feed_forward = self.required(EXPERT_WIDTH)?;
        let experts = self.required("expert_count")?;
        layer.mixture =
            Some(Mixture { experts, used: self.required("expert_used_count")?, shared_width: None, routing });
        Ok(())
    }

    /// Qwen3's and Gemma's heads need not add up to the width, so the matrix says how large they are.
    fn query_rows(&self, index: usize) -> Result<usize> {
        match self.header.rows(&format!("blk.{index}.attn_q.weight")) {
            Some(rows) => Ok(rows),
            None => self.required("embedding_length"),
        }
    }

    /// Of a layer that does not slide.
    pub fn rope(&self, default_theta: f32) -> Result<RopeSettings> {
        // llama.cpp multiplies queries and keys by the first, and Ollama positions by the second.
        for name in ["rope.scaling.attn_factor", "rope.freq_scale"] {
            if let Some(factor) = self.float(name)?.filter(|&factor| factor != 1.0) {
                bail!(UnsupportedArchitecture, "{} is {factor}, and only 1 is supported", self.name(name));
            }
        }
        let theta = self.float("rope.freq_base")?.unwrap_or(default_theta);
        let factor = self.float("rope.scaling.factor")?.or(self.float("rope.scale_linear")?);
        let factor = match (self.header.string(&self.name("rope.scaling.type"))?, factor) {
            (Some("none"), _) | (_, None | Some(0.0 | 1.0)) => 1.0,
            (None | Some("linear"), Some(factor)) => factor,
            (Some("yarn"), Some(factor)) => {
                return Ok(RopeSettings {
                    scaling: RopeScaling::Yarn(self.yarn(factor)?),
                    ..RopeSettings::plain(theta)
                });
            }
            (Some(kind), _) => bail!(UnsupportedArchitecture, "RoPE scaling ({kind}) is not supported"),
        };
        Ok(RopeSettings { scaling: RopeScaling::Linear(factor), ..RopeSettings::plain(theta) })
    }

    /// For a model whose RoPE may leave out the end of each head.
    pub fn partial_rope(&self, default_theta: f32) -> Result<RopeSettings> {
        Ok(RopeSettings { rotary_size: self.count("rope.dimension_count")?, ..self.rope(default_theta)? })
    }

    pub fn original_context(&self) -> Result<usize> {
        self.count("rope.scaling.original_context_length")?.map_or_else(|| self.required("context_length"), Ok)
    }

    fn yarn(&self, factor: f32) -> Result<Yarn> {
        let setting = |name: &str| self.float(&format!("rope.scaling.yarn_{name}"));
        for name in ["ext_factor", "log_multiplier"] {
            if setting(name)?.is_some() {
                bail!(UnsupportedArchitecture, "YaRN's {name} is not supported");
            }
        }
        let [slow, fast] = Yarn::USUAL_TURNS;
        Ok(Yarn {
            factor,
            turns: [setting("beta_slow")?.unwrap_or(slow), setting("beta_fast")?.unwrap_or(fast)],
            original_context: self.original_context()? as f32,
            truncates: true,
            magnitude: setting("attn_factor")?.unwrap_or(Yarn::usual_magnitude(factor, 1.0)),
        })
    }

    fn pooling(&self) -> Result<Option<Pooling>> {
        const RANK: usize = 4;
        Ok(match self.count("pooling_type")? {
            None | Some(0) => None,
            Some(1) => Some(Pooling::Mean),
            Some(2) => Some(Pooling::First),
            Some(3) => Some(Pooling::Last),
            Some(RANK) if self.prefix == "bert" && self.has_tensor("cls.weight") => Some(Pooling::First),
            Some(other) => bail!(
                UnsupportedArchitecture,
                "pooling type {other}, a reranker's, is supported only with the whole head of a BERT or a RoBERTa"
            ),
        })
    }

    /// The whole key.
    pub fn name(&self, name: &str) -> String {
        format!("{}.{name}", self.prefix)
    }

    pub fn has(&self, name: &str) -> bool {
        self.header.values.contains_key(&self.name(name))
    }

    pub fn has_tensor(&self, name: &str) -> bool {
        self.rows(name).is_some()
    }

    pub fn rows(&self, tensor: &str) -> Option<usize> {
        self.header.rows(tensor)
    }

    pub fn count(&self, name: &str) -> Result<Option<usize>> {
        self.header.count(&self.name(name))
    }

    pub fn required(&self, name: &str) -> Result<usize> {
        self.count(name)?.ok_or_else(|| missing(&self.name(name)))
    }

    pub fn float(&self, name: &str) -> Result<Option<f32>> {
        let key = self.name(name);
        self.header.values.get(&key).map(|value| value.float().ok_or_else(|| mistyped(&key, "a number"))).transpose()
    }

    /// Empty where the key holds no list of numbers.
    pub fn floats(&self, name: &str) -> Vec<f32> {
        let list = self.header.values.get(&self.name(name));
        (0..).map_while(|index| list?.item(index)?.float()).collect()
    }

    pub fn is_list(&self, name: &str) -> bool {
        matches!(self.header.values.get(&self.name(name)), Some(Value::Numbers(..)))
    }

    /// For a key that holds one count for all layers, or a list of them.
    pub fn of_layer(&self, name: &str, index: usize) -> Result<Option<usize>> {
        if !self.is_list(name) {
            return self.count(name);
        }
        let key = self.name(name);
        let count = self.header.values[&key].item(index).and_then(|item| item.count());
        count.map(Some).ok_or_else(|| mistyped(&key, "a list with a whole number for each layer"))
    }
}
