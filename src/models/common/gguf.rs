//! The GGUF keys that mean the same for every architecture.

use crate::error::{Result, bail};
use crate::format::gguf::{Header, Value, missing, mistyped};
use crate::models::settings::layers;
use crate::models::{Embedding, Pooling, Settings};
use crate::plan::{Layer, RopeScaling, RopeSettings};

/// The keys under one architecture's prefix.
pub struct Keys<'a> {
    header: &'a Header,
    prefix: &'a str,
}

impl<'a> Keys<'a> {
    pub const RMS_EPSILON: &'static str = "attention.layer_norm_rms_epsilon";
    pub const LAYER_NORM_EPSILON: &'static str = "attention.layer_norm_epsilon";

    pub fn new(header: &'a Header) -> Result<Self> {
        Ok(Self { header, prefix: header.architecture()? })
    }

    /// `epsilon` is the key of the norms' epsilon, and `layer` reads the layer of an index.
    pub fn settings(
        &self,
        architecture: &'static str,
        epsilon: &str,
        layer: impl Fn(usize) -> Result<Layer>,
    ) -> Result<Settings> {
        if self.count("expert_count")?.is_some_and(|experts| experts > 0) {
            bail!(UnsupportedArchitecture, "mixture-of-experts models are not supported");
        }
        Ok(Settings {
            architecture,
            width: self.required("embedding_length")?,
            layers: layers(self.required("block_count")?, layer)?,
            per_layer_width: 0,
            norm_epsilon: self.float(epsilon)?.ok_or_else(|| missing(&self.name(epsilon)))?,
            soft_cap: None,
            trained_context: self.required("context_length")?,
            embedding: self.pooling()?.map(Embedding::as_in_gguf),
        })
    }

    pub fn layer(&self, index: usize, window: Option<usize>, rope: RopeSettings) -> Result<Layer> {
        let required = |name: &str| self.of_layer(name, index)?.ok_or_else(|| missing(&self.name(name)));
        // Sliding layers may have sizes of their own.
        let size = |name: &str| match self.count(&format!("{name}_swa"))? {
            Some(size) if window.is_some() => Ok(Some(size)),
            _ => self.count(name),
        };
        let heads = required("attention.head_count")?;
        let head_size = size("attention.key_length")?.unwrap_or(self.required("embedding_length")? / heads.max(1));
        for name in ["attention.value_length", "rope.dimension_count"] {
            if size(name)?.is_some_and(|size| size != head_size) {
                let key = self.name(name);
                bail!(UnsupportedArchitecture, "{key} differs from the head size, which is not supported");
            }
        }
        Ok(Layer {
            feed_forward: required("feed_forward_length")?,
            heads,
            kv_heads: self.of_layer("attention.head_count_kv", index)?.unwrap_or(heads),
            head_size,
            window,
            rope,
            score_divisor: None,
            shares_cache: false,
        })
    }

    /// Of a layer that does not slide.
    pub fn rope(&self) -> Result<RopeSettings> {
        let theta = self.float("rope.freq_base")?.unwrap_or(RopeSettings::USUAL_THETA);
        let factor = self.float("rope.scaling.factor")?.or(self.float("rope.scale_linear")?);
        let factor = match (self.header.string(&self.name("rope.scaling.type"))?, factor) {
            (Some("none"), _) | (_, None | Some(0.0 | 1.0)) => 1.0,
            (None | Some("linear"), Some(factor)) => factor,
            (Some(kind), _) => bail!(UnsupportedArchitecture, "RoPE scaling ({kind}) is not supported"),
        };
        Ok(RopeSettings { scaling: RopeScaling::Linear(factor), ..RopeSettings::plain(theta) })
    }

    fn pooling(&self) -> Result<Option<Pooling>> {
        Ok(match self.count("pooling_type")? {
            None | Some(0) => None,
            Some(1) => Some(Pooling::Mean),
            Some(2) => Some(Pooling::First),
            Some(3) => Some(Pooling::Last),
            Some(other) => bail!(UnsupportedArchitecture, "pooling type {other}, a reranker's, is not supported"),
        })
    }

    fn name(&self, name: &str) -> String {
        format!("{}.{name}", self.prefix)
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
