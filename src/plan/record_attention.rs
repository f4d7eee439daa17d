//! Records an [`Attend`], with its KV cache and its RoPE.

use super::{
    Attend, Builder, Cache, CacheId, HeadPart, Layer, MAX_HEAD_SIZE, Op, Role, Rope, RopeId, RopeScaling, Span,
};
use crate::error::{Result, bail};
use crate::exact::{DISTANCE_BUCKETS, Norm};
use crate::quant::Format;

/// How GGUF spells any scaling that differs by frequency. Sliding layers do without.
const DIVISORS: &str = "rope_freqs.weight";
/// LongRoPE's, for a context within the original one and for a longer one.
const LONG_ROPE_DIVISORS: [&str; 2] = ["rope_factors_short.weight", "rope_factors_long.weight"];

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

    /// Takes the place of LongRoPE's tensor in a folder.
    pub fn set_rope_factors(&mut self, factors: &[f32]) {
        self.rope_factors = factors.to_vec();
    }

    /// Each head's share of `queries` starts with its query, and may go on with other columns.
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
        let mut parts = [HeadPart::default(); 3];
        parts[0] = self.head_part(queries, norms, "attn_q_norm", size)?;
        parts[0].stride = queries.width() / layer.heads;
        let cache = match source {
            KeysAndValues::Own(keys, values) => {
                assert!(keys.value == queries.value && values.value == queries.value, "one projection makes all three");
                parts[1] = self.head_part(keys, norms, "attn_k_norm", size)?;
                parts[2] =
                    HeadPart { start: values.start, stride: size, is_normed: norms == HeadNorms::All, gain: None };
                CacheId::push(&mut self.caches, shape)
            }
            KeysAndValues::Shared(cache) if self.caches[cache] == shape => cache,
            KeysAndValues::Shared(_) => bail!(InvalidModel, "layers that share a KV cache have different heads"),
        };
        let output = self.floats(layer.heads * size);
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
        Ok(HeadPart { start: heads.start, stride: size, is_normed, gain })
    }

    fn rope(&mut self, layer: &Layer) -> Result<RopeId> {
        let mut wanted = Rope::new(layer.head_size, layer.rope)?;
        let mut tensor = (layer.window.is_none() && self.weights.has(DIVISORS)).then_some(DIVISORS);
        if let RopeScaling::Long(long) = layer.rope.scaling {
            if self.rope_factors.is_empty() {
                tensor = Some(LONG_ROPE_DIVISORS[usize::from(long.is_extended)]);
                self.weights.ignore(LONG_ROPE_DIVISORS[usize::from(!long.is_extended)].to_owned());
            } else {
                wanted.divide(&self.rope_factors)?;
            }
        }
        if let Some(name) = tensor {
            wanted.divisors = Some(self.weights.take(name, (1, wanted.pairs()), Role::Divisors, Some(Format::F32))?);
        }
        let known = self.ropes.iter().position(|rope| *rope == wanted);
        Ok(known.map_or_else(|| RopeId::push(&mut self.ropes, wanted), RopeId))
    }
}
