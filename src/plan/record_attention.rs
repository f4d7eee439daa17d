//! Records an [`Attend`], with its KV cache and its RoPE.

use super::{Attend, Builder, Cache, CacheId, HeadPart, Layer, MAX_HEAD_SIZE, Op, Role, Rope, RopeId, Span};
use crate::error::{Result, bail};
use crate::exact::{DISTANCE_BUCKETS, Norm};
use crate::quant::Format;

/// How GGUF spells any scaling that differs by frequency. Sliding layers do without.
const DIVISORS: &str = "rope_freqs.weight";

#[derive(Clone, Copy)]
pub enum KeysAndValues {
    /// From the same projection as the queries.
    Own(Span, Span),
    /// The cache of an earlier [`Builder::attention`].
    Shared(CacheId),
}

/// The heads that go through an RMS norm before RoPE.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HeadNorms {
    None,
    /// With the gains `attn_q_norm` and `attn_k_norm`.
    QueriesAndKeys,
    /// The values too, with no gain.
    All,
}

pub struct Attended {
    pub output: Span,
    /// For later layers to share.
    pub cache: CacheId,
}

impl Builder<'_> {
    /// Makes this program an encoder.
    pub fn attend_bidirectionally(&mut self) {
        self.is_bidirectional = true;
    }

    /// Makes every layer add this tensor to its scores, by the distance between the query and the key.
    pub fn bias_by_distance(&mut self, name: &str, heads: usize) -> Result<()> {
        self.distance_bias = Some(self.vector(name, DISTANCE_BUCKETS * heads)?);
        Ok(())
    }

    pub fn attention(
        &mut self,
        layer: &Layer,
        queries: Span,
        source: KeysAndValues,
        norms: HeadNorms,
    ) -> Result<Attended> {
        let size = layer.head_size;
        if !size.is_multiple_of(2) || size > MAX_HEAD_SIZE {
            bail!(UnsupportedArchitecture, "the head size is {size}; it must be even and at most {MAX_HEAD_SIZE}");
        }
        if !layer.heads.is_multiple_of(layer.kv_heads) {
            bail!(InvalidModel, "{} heads cannot share {} KV heads evenly", layer.heads, layer.kv_heads);
        }
        if self.distance_bias.is_some_and(|bias| self.weights.list[bias].columns != DISTANCE_BUCKETS * layer.heads) {
            bail!(InvalidModel, "layers that share a bias have different heads");
        }
        let window = if self.is_bidirectional { None } else { layer.window };
        let shape = Cache { queries: layer.heads, kv: layer.kv_heads, size, window, reach: layer.reach };
        let mut parts =
            [self.head_part(queries, norms, "attn_q_norm", size)?, HeadPart::default(), HeadPart::default()];
        let cache = match source {
            KeysAndValues::Own(keys, values) => {
                assert!(keys.value == queries.value && values.value == queries.value, "one projection makes all three");
                parts[1] = self.head_part(keys, norms, "attn_k_norm", size)?;
                parts[2] = HeadPart { start: values.start, is_normed: norms == HeadNorms::All, gain: None };
                CacheId::push(&mut self.caches, shape)
            }
            KeysAndValues::Shared(cache) if self.caches[cache] == shape => cache,
            KeysAndValues::Shared(_) => bail!(InvalidModel, "layers that share a KV cache have different heads"),
        };
        let output = self.floats(queries.width());
        let op = Attend {
            input: queries.value,
            parts,
            stores: matches!(source, KeysAndValues::Own(..)),
            norm: Norm::new(size, self.epsilon),
            rope: self.rope(layer)?,
            score_scale: (1.0 / libm::sqrt(layer.score_divisor.map_or(size as f64, f64::from))) as f32,
            distance_bias: self.distance_bias,
            cache,
            output: output.value,
            pack: None,
        };
        self.ops.push(Op::Attend(op));
        Ok(Attended { output, cache })
    }

    fn head_part(&mut self, heads: Span, norms: HeadNorms, gain: &str, size: usize) -> Result<HeadPart> {
        let is_normed = norms != HeadNorms::None;
        let gain = is_normed.then(|| self.vector(gain, size)).transpose()?;
        Ok(HeadPart { start: heads.start, is_normed, gain })
    }

    fn rope(&mut self, layer: &Layer) -> Result<RopeId> {
        let mut divisors = None;
        if layer.window.is_none() && self.weights.has(DIVISORS) {
            divisors =
                Some(self.weights.take(DIVISORS, (1, layer.head_size / 2), Role::Divisors, Some(Format::F32))?);
        }
        let wanted = Rope::new(layer.head_size, layer.rope, divisors);
        let known = self.ropes.iter().position(|rope| *rope == wanted);
        Ok(known.map_or_else(|| RopeId::push(&mut self.ropes, wanted), RopeId))
    }
}
