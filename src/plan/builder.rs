//! Records a plan. Tensors are named without their `.weight`; a `.bias` beside one is added wherever the file has it.

use super::weights::Weights;
use super::{Attend, Cache, Combine, Embed, HeadPart, Invented, MAX_HEAD_SIZE, Matmul, Normalize, Op, Pack, Plan};
use super::{Role, Rope, Value, ValueId, WeightId, fusion};
use crate::error::{Result, bail};
use crate::exact::{Activation, BLOCK, Norm};
use crate::format::{Layer, Settings, Tensor};
use crate::quant::Format;

const EMBEDDING: &str = "token_embd.weight";
const HEAD: &str = "output.weight";
/// How GGUF spells any scaling that differs by frequency. Sliding layers do without.
const DIVISORS: &str = "rope_freqs.weight";

/// Some columns of a value of floats.
#[derive(Clone, Copy)]
pub struct Span {
    value: ValueId,
    start: usize,
    width: usize,
}

impl Span {
    /// Piece number `index`, of pieces of `width` columns.
    pub fn piece(self, index: usize, width: usize) -> Self {
        assert!((index + 1) * width <= self.width);
        Self { start: self.start + index * width, width, ..self }
    }
}

/// A value that is ready for a matmul.
#[derive(Clone, Copy)]
pub struct Operand {
    value: ValueId,
    width: usize,
    norm: Option<Norm>,
    /// Its matrices are floats, so that it is not rounded to 8 bits.
    is_fine: bool,
}

#[derive(Clone, Copy)]
pub enum KeysAndValues {
    /// From the same projection as the queries.
    Own(Span, Span),
    /// The cache of an earlier [`Builder::attention`].
    Shared(usize),
}

/// The RMS norms that heads go through before RoPE.
#[derive(Clone, Copy, Default)]
pub struct HeadNorms<'a> {
    /// Of the queries and of the keys.
    pub gains: Option<[&'a str; 2]>,
    /// Values have no gain.
    pub values: bool,
}

/// What [`Builder::normalize`] does, in this order.
#[derive(Clone, Copy, Default)]
pub struct RowSteps<'a> {
    /// A factor that the input is taken to have been multiplied by.
    pub input_scale: Option<f32>,
    /// Makes the norm a LayerNorm.
    pub centres: bool,
    /// The gain of an RMS norm.
    pub norm: Option<&'a str>,
    /// Takes the norm over each span of this many columns.
    pub span: Option<usize>,
    /// A tensor of one row that is added, where there is no norm.
    pub offset: Option<&'a str>,
    pub add: Option<Span>,
    pub scale: Option<f32>,
    /// A tensor of one number, if the file has it.
    pub learned_scale: Option<&'a str>,
}

#[derive(Default)]
pub struct Builder<'a> {
    weights: Weights<'a>,
    quantize: Option<Format>,
    epsilon: f32,
    sees_ahead: bool,
    values: Vec<Value>,
    caches: Vec<Cache>,
    ropes: Vec<Rope>,
    stored: Option<Embed>,
    ops: Vec<Op>,
}

impl<'a> Builder<'a> {
    /// `quantize` is the format that matrices are converted to while they load.
    pub fn new(settings: &Settings, tensors: &'a [Tensor], quantize: Option<Format>) -> Result<Self> {
        Ok(Self { weights: Weights::of(tensors)?, quantize, epsilon: settings.norm_epsilon, ..Self::default() })
    }

    pub fn inventing(settings: &Settings, invented: Invented<'a>) -> Self {
        Self { weights: Weights::inventing(invented), epsilon: settings.norm_epsilon, ..Self::default() }
    }

    /// For a tensor that files may hold though the model never reads it.
    pub fn ignore(&mut self, name: &str) {
        self.weights.ignore(format!("{name}.weight"));
    }

    /// Makes the attention that follows an encoder's.
    pub fn attend_both_ways(&mut self) {
        self.sees_ahead = true;
    }

    /// Each token's embedding, times `scale`.
    pub fn embed(&mut self, width: usize, scale: f32) -> Result<Span> {
        self.lookup(EMBEDDING, (self.weights.vocabulary(EMBEDDING)?, width), false, scale)
    }

    pub fn embed_positions(&mut self, table: &str, positions: usize, width: usize) -> Result<Span> {
        self.lookup(&format!("{table}.weight"), (positions, width), true, 1.0)
    }

    /// Each token's row of a table that stays in storage, times `scale`. A plan can have one.
    pub fn embed_from_storage(&mut self, table: &str, width: usize, scale: f32) -> Result<Span> {
        let shape = (self.weights.vocabulary(EMBEDDING)?, width);
        let table = self.weights.take(&format!("{table}.weight"), shape, Role::Stored, None)?;
        let output = self.floats(width);
        assert!(self.stored.replace(Embed { table, by_position: false, scale, output: output.value }).is_none());
        Ok(output)
    }

    /// `input` as it is.
    pub fn pack(&mut self, input: Span) -> Operand {
        self.pack_with(input, None, None)
    }

    /// The same for an input with a few large values, which would leave 8 bits too coarse for the rest.
    pub fn pack_finely(&mut self, input: Span) -> Operand {
        Operand { is_fine: true, ..self.pack(input) }
    }

    /// `input` over its root mean square, times the tensor `gain`.
    pub fn rms_norm(&mut self, input: Span, gain: &str) -> Result<Operand> {
        let gain = self.weights.vector(&format!("{gain}.weight"), input.width)?;
        Ok(self.pack_with(input, Some(gain), Some(Norm::new(input.width, self.epsilon))))
    }

    /// For a norm whose result goes anywhere but into a matmul, or that is no RMS norm.
    pub fn normalize(&mut self, input: Span, steps: RowSteps<'_>) -> Result<Span> {
        let size = steps.span.unwrap_or(input.width);
        if size != input.width && !size.is_multiple_of(BLOCK) {
            bail!(UnsupportedArchitecture, "a norm over {size} columns is not supported; it takes multiples of 32");
        }
        // A norm undoes a factor, but for the epsilon.
        let epsilon = steps.input_scale.map_or(self.epsilon, |scale| self.epsilon / (scale * scale));
        let offset = steps.offset.map(|name| self.weights.vector(&format!("{name}.weight"), size)).transpose()?;
        let mut optional = |name: Option<&str>, suffix: &str, length| match name {
            Some(name) => self.weights.optional_vector(&format!("{name}.{suffix}"), length),
            None => Ok(None),
        };
        let op = Normalize {
            bias: optional(steps.norm.filter(|_| steps.centres), "bias", size)?.or(offset),
            learned_scale: optional(steps.learned_scale, "weight", 1)?,
            gain: steps.norm.map(|name| self.weights.vector(&format!("{name}.weight"), size)).transpose()?,
            input: self.whole(input),
            size,
            norm: steps.norm.map(|_| Norm::new(size, epsilon)),
            centres: steps.centres,
            addend: steps.add.map(|addend| self.whole(addend)),
            scale: steps.scale.unwrap_or(1.0),
            output: self.floats(input.width).value,
            pack: None,
        };
        let output = Span { value: op.output, ..input };
        self.ops.push(Op::Normalize(op));
        Ok(output)
    }

    /// The products with up to three matrices, each given by its name and its number of rows.
    pub fn project<const N: usize>(&mut self, input: Operand, matrices: [(&str, usize); N]) -> Result<[Span; N]> {
        const { assert!(N <= 3) };
        let padded = matrices.map(|(_, rows)| rows.next_multiple_of(BLOCK));
        let value = self.matmul(input, &matrices, Combine::Concatenate, padded.iter().sum())?.value;
        Ok(std::array::from_fn(|index| Span { value, start: padded[..index].iter().sum(), width: matrices[index].1 }))
    }

    /// activation(gate × input) * (up × input).
    pub fn gated(&mut self, input: Operand, activation: Activation, names: [&str; 2], rows: usize) -> Result<Span> {
        self.matmul(input, &names.map(|name| (name, rows)), Combine::Gate(activation), rows)
    }

    /// activation(matrix × input), times `factor`, which starts at a whole block.
    pub fn activated(
        &mut self,
        input: Operand,
        activation: Activation,
        matrix: (&str, usize),
        factor: Option<Span>,
    ) -> Result<Span> {
        let factor = factor.map(|span| (span.value, span.start / BLOCK));
        self.matmul(input, &[matrix], Combine::Activate(activation, factor), matrix.1)
    }

    /// residual + matrix × input.
    pub fn add_projection(&mut self, residual: Span, input: Span, matrix: &str) -> Result<Span> {
        let input = self.pack(input);
        self.matmul(input, &[(matrix, residual.width)], Combine::AddTo(self.whole(residual)), residual.width)
    }

    /// Attention with RoPE. Also returns the cache, for later layers to share.
    pub fn attention(
        &mut self,
        layer: &Layer,
        queries: Span,
        source: KeysAndValues,
        norms: HeadNorms<'_>,
    ) -> Result<(Span, usize)> {
        let size = layer.head_size;
        if !size.is_multiple_of(2) || size > MAX_HEAD_SIZE {
            bail!(UnsupportedArchitecture, "the head size is {size}; it must be even and at most {MAX_HEAD_SIZE}");
        }
        if !layer.heads.is_multiple_of(layer.kv_heads) {
            bail!(InvalidModel, "{} heads cannot share {} KV heads evenly", layer.heads, layer.kv_heads);
        }
        let mut part = |span: Span, index: usize| {
            assert_eq!(span.value, queries.value, "queries, keys and values come from one projection");
            let name = norms.gains.and_then(|gains| gains.get(index).copied());
            let gain = name.map(|name| self.weights.vector(&format!("{name}.weight"), size)).transpose()?;
            Ok(HeadPart { start: span.start, is_normed: gain.is_some() || index == 2 && norms.values, gain })
        };
        let shape = Cache {
            queries: layer.heads,
            kv: layer.kv_heads,
            size,
            window: layer.window.filter(|_| !self.sees_ahead),
            sees_ahead: self.sees_ahead,
        };
        let (parts, cache) = match source {
            KeysAndValues::Own(keys, values) => {
                ([part(queries, 0)?, part(keys, 1)?, part(values, 2)?], push(&mut self.caches, shape))
            }
            KeysAndValues::Shared(cache) if self.caches[cache] == shape => {
                ([part(queries, 0)?, HeadPart::default(), HeadPart::default()], cache)
            }
            KeysAndValues::Shared(_) => bail!(InvalidModel, "layers that share a KV cache have different heads"),
        };
        let output = self.floats(queries.width);
        let op = Attend {
            input: queries.value,
            parts,
            stores: matches!(source, KeysAndValues::Own(..)),
            norm: Norm::new(size, self.epsilon),
            rope: self.rope(layer)?,
            score_scale: (1.0 / libm::sqrt(layer.score_divisor.map_or(size as f64, f64::from))) as f32,
            cache,
            output: output.value,
            pack: None,
        };
        self.ops.push(Op::Attend(op));
        Ok((output, cache))
    }

    /// Ends the plan with the matrix that makes logits. Every op's result has a value of its own so far.
    pub fn finish(mut self, input: Operand, soft_cap: Option<f32>) -> Result<Plan> {
        let vocabulary = self.weights.vocabulary(EMBEDDING)?;
        let name = if self.weights.has(HEAD) { HEAD } else { EMBEDDING };
        let head = Matmul {
            input: input.value,
            norm: input.norm,
            weights: vec![self.table(name, (vocabulary, input.width))?],
            biases: vec![None],
            combine: soft_cap.map_or(Combine::Concatenate, |cap| Combine::Activate(Activation::soft_cap(cap), None)),
            output: self.floats(vocabulary).value,
            pack: None,
        };
        self.weights.check_all_used()?;
        let Self { weights, values, caches, ropes, stored, ops, .. } = self;
        Ok(Plan {
            weights: weights.list,
            values,
            caches,
            ropes,
            stored,
            body: fusion::fuse(ops),
            head,
            vocabulary,
            embeds: false,
        })
    }

    /// Ends the plan with rows that are pooled into a vector. They have to be the result of [`Self::normalize`].
    pub fn finish_embedding(mut self, rows: Span) -> Result<Plan> {
        assert!(matches!(self.ops.last(), Some(Op::Normalize(op)) if op.output == rows.value));
        let input = self.pack(rows);
        Ok(Plan { embeds: true, ..self.finish(input, None)? })
    }

    fn rope(&mut self, layer: &Layer) -> Result<usize> {
        let shape = (1, layer.head_size / 2);
        let divisors = (layer.window.is_none() && self.weights.has(DIVISORS))
            .then(|| self.weights.take(DIVISORS, shape, Role::Divisors, Some(Format::F32)));
        let wanted = Rope::new(layer.head_size, layer.rope, divisors.transpose()?);
        Ok(self.ropes.iter().position(|rope| *rope == wanted).unwrap_or_else(|| push(&mut self.ropes, wanted)))
    }

    fn lookup(&mut self, name: &str, shape: (usize, usize), by_position: bool, scale: f32) -> Result<Span> {
        let (table, output) = (self.table(name, shape)?, self.floats(shape.1));
        self.ops.push(Op::Embed(Embed { table, by_position, scale, output: output.value }));
        Ok(output)
    }

    fn matmul(&mut self, input: Operand, matrices: &[(&str, usize)], combine: Combine, width: usize) -> Result<Span> {
        let (mut weights, mut biases) = (Vec::new(), Vec::new());
        for &(name, rows) in matrices {
            let matrix = format!("{name}.weight");
            let is_integer = self.quantize.is_some() || !self.weights.is_float(&matrix);
            let format = if input.is_fine && is_integer { Some(Format::F16) } else { self.quantize };
            weights.push(self.weights.take(&matrix, (rows, input.width), Role::Matrix, format)?);
            biases.push(self.weights.optional_vector(&format!("{name}.bias"), rows)?);
        }
        let (Operand { value: input, norm, .. }, output) = (input, self.floats(width));
        self.ops.push(Op::Matmul(Matmul { input, norm, weights, biases, combine, output: output.value, pack: None }));
        Ok(output)
    }

    fn pack_with(&mut self, input: Span, gain: Option<WeightId>, norm: Option<Norm>) -> Operand {
        let output = push(&mut self.values, Value { blocks: input.width.div_ceil(BLOCK), packed: true });
        self.ops.push(Op::Pack(Pack { input: self.whole(input), gain, output }));
        Operand { value: output, width: input.width, norm, is_fine: false }
    }

    fn whole(&self, span: Span) -> ValueId {
        assert_eq!(span.width.div_ceil(BLOCK), self.values[span.value].blocks, "this op reads a whole value");
        span.value
    }

    fn floats(&mut self, width: usize) -> Span {
        Span { value: push(&mut self.values, Value { blocks: width.div_ceil(BLOCK), packed: false }), start: 0, width }
    }

    /// Embedding tables and the head lose most from 4 bits, so quantising leaves them 8.
    fn table(&mut self, name: &str, shape: (usize, usize)) -> Result<WeightId> {
        self.weights.take(name, shape, Role::Matrix, self.quantize.map(|_| Format::Q8_0))
    }
}

fn push<T>(list: &mut Vec<T>, item: T) -> usize {
    list.push(item);
    list.len() - 1
}
