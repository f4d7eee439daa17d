//! Records a plan. Tensors are named within the current scope, and without their `.weight`; a `.bias` beside one is
//! added wherever the file has it.

use super::weights::Weights;
use super::{Cache, Combine, Embed, Ending, Invented, Matmul, Op, Pack, Plan, Program, ProgramId, Role, Rope};
use super::{Experts, State, TableKey, Value, ValueId, WeightId, fusion};
use crate::error::Result;
use crate::exact::{Activation, BLOCK, Norm};
use crate::format::Tensor;
use crate::quant::Format;
use std::ops::{Deref, DerefMut};

const EMBEDDING: &str = "token_embd.weight";
const HEAD: &str = "output.weight";

/// Some columns of a value of floats.
#[derive(Clone, Copy)]
pub struct Span {
    pub(super) value: ValueId,
    pub(super) start: usize,
    pub(super) width: usize,
}

impl Span {
    pub fn width(self) -> usize {
        self.width
    }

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
    /// Of the matrices that it meets.
    pub(super) width: usize,
    norm: Option<Norm>,
    scale: f32,
    pub(super) experts: Option<Experts>,
    precision: Precision,
}

/// What an operand asks of its matrices.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Precision {
    Usual,
    /// They stay in the file's format.
    AsStored,
    /// They are floats, so that the operand is not rounded to 8 bits.
    Fine,
}

impl Operand {
    /// Its products are multiplied by `scale`.
    pub fn times(self, scale: f32) -> Self {
        Self { scale, ..self }
    }

    /// For small matrices that decide much, which loading must not quantise.
    pub fn unquantised(self) -> Self {
        Self { precision: Precision::AsStored, ..self }
    }
}

#[derive(Default)]
pub struct Builder<'a> {
    pub(super) weights: Weights<'a>,
    quantize: Option<Format>,
    integer_encoder: bool,
    pub(super) epsilon: f32,
    /// What goes before each tensor's name.
    prefix: String,
    values: Vec<Value>,
    pub(super) caches: Vec<Cache>,
    pub(super) states: Vec<State>,
    pub(super) ropes: Vec<Rope>,
    /// LongRoPE's, where they come from config.json.
    pub(super) rope_factors: Vec<f32>,
    programs: Vec<Program>,
    // The rest is of the program that is being recorded.
    stored: Option<Embed>,
    inputs: Vec<ValueId>,
    pub(super) ops: Vec<Op>,
    pub(super) is_bidirectional: bool,
    pub(super) distance_bias: Option<WeightId>,
}

/// A builder whose tensors' names have one more prefix, until this is dropped.
pub struct Scope<'b, 'a> {
    builder: &'b mut Builder<'a>,
    outer_length: usize,
}

impl<'a> Deref for Scope<'_, 'a> {
    type Target = Builder<'a>;

    fn deref(&self) -> &Builder<'a> {
        self.builder
    }
}

impl<'a> DerefMut for Scope<'_, 'a> {
    fn deref_mut(&mut self) -> &mut Builder<'a> {
        self.builder
    }
}

impl Drop for Scope<'_, '_> {
    fn drop(&mut self) {
        self.builder.prefix.truncate(self.outer_length);
    }
}

impl<'a> Builder<'a> {
    /// `epsilon` is every norm's. `quantize` is the format that matrices are converted to while they load.
    /// `integer_encoder` leaves a bidirectional program no float matrix, even where its input is packed finely.
    pub fn new(tensors: &'a [Tensor], epsilon: f32, quantize: Option<Format>, integer_encoder: bool) -> Result<Self> {
        Ok(Self { weights: Weights::of(tensors)?, quantize, integer_encoder, epsilon, ..Self::default() })
    }

    pub fn inventing(invented: Invented<'a>, epsilon: f32) -> Self {
        Self { weights: Weights::inventing(invented), epsilon, ..Self::default() }
    }

    /// In `scope("blk.3")`, the tensor `attn_q` is `blk.3.attn_q.weight`.
    pub fn scope(&mut self, name: impl AsRef<str>) -> Scope<'_, 'a> {
        let outer_length = self.prefix.len();
        self.prefix.extend([name.as_ref(), "."]);
        Scope { builder: self, outer_length }
    }

    /// For a tensor that files may hold though the model never reads it.
    pub fn ignore(&mut self, name: &str) {
        self.weights.ignore(self.weight_name(name));
    }

    /// Each token's embedding, times `scale`.
    pub fn embed(&mut self, width: usize, scale: f32) -> Result<Span> {
        self.lookup(EMBEDDING, (self.weights.vocabulary(EMBEDDING)?, width), TableKey::Token, scale)
    }

    /// Each token's row of a table of so many `rows`.
    pub fn embed_by(&mut self, key: TableKey, table: &str, rows: usize, width: usize) -> Result<Span> {
        self.lookup(&self.weight_name(table), (rows, width), key, 1.0)
    }

    /// Each token's row of a table that stays in storage, times `scale`. A plan can have one.
    pub fn embed_from_storage(&mut self, table: &str, width: usize, scale: f32) -> Result<Span> {
        let shape = (self.weights.vocabulary(EMBEDDING)?, width);
        let table = self.weights.take(&self.weight_name(table), shape, Role::Stored, None)?;
        let output = self.floats(width);
        let lookup = Embed { table, by: TableKey::Token, scale, takes_images: false, output: output.value };
        assert!(self.stored.replace(lookup).is_none());
        Ok(output)
    }

    /// Rows that the host writes.
    pub fn input(&mut self, width: usize) -> Span {
        let input = self.floats(width);
        self.inputs.push(input.value);
        input
    }

    /// For the norms that are recorded from here on.
    pub fn set_epsilon(&mut self, epsilon: f32) {
        self.epsilon = epsilon;
    }

    pub fn has(&self, name: &str) -> bool {
        self.weights.has(&self.weight_name(name))
    }

    /// `input` as it is.
    pub fn pack(&mut self, input: Span) -> Operand {
        self.pack_with(input, None, None)
    }

    /// The same for an input with a few large values, which would leave 8 bits too coarse for the rest.
    pub fn pack_finely(&mut self, input: Span) -> Operand {
        Operand { precision: Precision::Fine, ..self.pack(input) }
    }

    /// `input` over its root mean square, times the tensor `gain`.
    pub fn rms_norm(&mut self, input: Span, gain: &str) -> Result<Operand> {
        let gain = self.vector(gain, input.width)?;
        Ok(self.pack_with(input, Some(gain), Some(Norm::new(input.width, self.epsilon))))
    }

    pub fn rms_norm_without_gain(&mut self, input: Span) -> Operand {
        self.pack_with(input, None, Some(Norm::new(input.width, self.epsilon)))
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
        self.add_scaled_projection(residual, input, matrix, 1.0)
    }

    /// residual + scale * (matrix × input).
    pub fn add_scaled_projection(&mut self, residual: Span, input: Span, matrix: &str, scale: f32) -> Result<Span> {
        let input = self.pack(input).times(scale);
        self.add_product(residual, input, matrix)
    }

    /// The same for an input that is packed.
    pub fn add_product(&mut self, residual: Span, input: Operand, matrix: &str) -> Result<Span> {
        self.matmul(input, &[(matrix, residual.width)], Combine::AddTo(self.whole(residual)), residual.width)
    }

    /// Ends a program with the matrix that makes logits.
    pub fn end_with_logits(&mut self, input: Operand, soft_cap: Option<f32>) -> Result<ProgramId> {
        let vocabulary = self.weights.vocabulary(EMBEDDING)?;
        let name = if self.weights.has(HEAD) { HEAD } else { EMBEDDING };
        let logits = self.floats(vocabulary);
        let head = Matmul {
            input: input.value,
            norm: input.norm,
            scale: input.scale,
            experts: None,
            weights: vec![self.table(name, (vocabulary, input.width))?],
            biases: vec![None],
            addend: None,
            combine: soft_cap.map_or(Combine::Concatenate, |cap| Combine::Activate(Activation::soft_cap(cap), None)),
            output: logits.value,
            pack: None,
        };
        self.ops.push(Op::Head(head));
        Ok(self.end(Ending::Logits, logits))
    }

    /// Ends a program with a row for each token. A head that the file may have is of no use to it.
    pub fn end_with_rows(&mut self, rows: Span) -> ProgramId {
        self.weights.ignore(HEAD.to_owned());
        self.end(Ending::Rows, rows)
    }

    /// Every op's result has a value of its own so far.
    pub fn finish(self) -> Result<Plan> {
        assert!(self.ops.is_empty() && !self.programs.is_empty(), "every program has been ended");
        self.weights.check_all_used()?;
        let reads_tokens = self.programs[0].inputs.is_empty();
        let vocabulary = if reads_tokens { self.weights.vocabulary(EMBEDDING)? } else { 1 };
        let Self { weights, values, caches, states, ropes, programs, .. } = self;
        Ok(Plan { weights: weights.list, values, caches, states, ropes, programs, vocabulary, adapters: 0 })
    }

    fn end(&mut self, ending: Ending, output: Span) -> ProgramId {
        self.distance_bias = None;
        let program = Program {
            stored: self.stored.take(),
            inputs: std::mem::take(&mut self.inputs),
            ops: fusion::fuse(std::mem::take(&mut self.ops)),
            is_bidirectional: std::mem::take(&mut self.is_bidirectional),
            ending,
            output: self.whole(output),
            columns: output.width,
            tail: None,
            cuts: Vec::new(),
        };
        ProgramId::push(&mut self.programs, program)
    }

    pub(super) fn tensor_name(&self, name: &str) -> String {
        [&self.prefix, name].concat()
    }

    pub(super) fn weight_name(&self, name: &str) -> String {
        format!("{}{name}.weight", self.prefix)
    }

    pub(super) fn vector(&mut self, name: &str, length: usize) -> Result<WeightId> {
        self.weights.vector(&self.weight_name(name), length)
    }

    pub(super) fn bias(&mut self, name: &str, length: usize) -> Result<Option<WeightId>> {
        self.weights.optional_vector(&format!("{}{name}.bias", self.prefix), length)
    }

    fn lookup(&mut self, name: &str, shape: (usize, usize), by: TableKey, scale: f32) -> Result<Span> {
        let table = self.table(name, shape)?;
        let output = self.floats(shape.1);
        self.ops.push(Op::Embed(Embed { table, by, scale, takes_images: name == EMBEDDING, output: output.value }));
        Ok(output)
    }

    pub(super) fn matmul(
        &mut self,
        input: Operand,
        matrices: &[(&str, usize)],
        combine: Combine,
        width: usize,
    ) -> Result<Span> {
        let mut weights = Vec::new();
        let mut biases = Vec::new();
        for &(name, rows) in matrices {
            let matrix = self.weight_name(name);
            let format = self.conversion(&matrix, input.precision);
            weights.push(self.weights.take(&matrix, (rows, input.width), Role::Matrix, format)?);
            // A bias would be neither scaled nor chosen, so there it stays unused, which refuses the model.
            let takes_bias = input.scale == 1.0 && input.experts.is_none();
            biases.push(if takes_bias { self.bias(name, rows)? } else { None });
        }
        let output = self.floats(width);
        let Operand { value: input, norm, scale, experts, .. } = input;
        let op = Matmul {
            input,
            norm,
            scale,
            experts,
            weights,
            biases,
            addend: None,
            combine,
            output: output.value,
            pack: None,
        };
        self.ops.push(Op::Matmul(op));
        Ok(output)
    }

    /// The format that a matrix is converted to while it loads, if any.
    fn conversion(&self, matrix: &str, precision: Precision) -> Option<Format> {
        if precision == Precision::AsStored {
            return None;
        }
        let is_integer = self.quantize.is_some() || !self.weights.is_float(matrix);
        if self.integer_encoder && self.is_bidirectional {
            return if is_integer { self.quantize } else { Some(Format::Q8_0) };
        }
        if precision == Precision::Fine && is_integer { Some(Format::F16) } else { self.quantize }
    }

    fn pack_with(&mut self, input: Span, gain: Option<WeightId>, norm: Option<Norm>) -> Operand {
        let output = ValueId::push(&mut self.values, Value { blocks: input.width.div_ceil(BLOCK), packed: true });
        self.ops.push(Op::Pack(Pack { input: self.whole(input), gain, output }));
        Operand { value: output, width: input.width, norm, scale: 1.0, experts: None, precision: Precision::Usual }
    }

    pub(super) fn whole(&self, span: Span) -> ValueId {
        assert_eq!(span.width.div_ceil(BLOCK), self.values[span.value].blocks, "this op reads a whole value");
        span.value
    }

    pub(super) fn floats(&mut self, width: usize) -> Span {
        let value = ValueId::push(&mut self.values, Value { blocks: width.div_ceil(BLOCK), packed: false });
        Span { value, start: 0, width }
    }

    /// Embedding tables and the head lose most from 4 bits, so quantising leaves them 8.
    fn table(&mut self, name: &str, shape: (usize, usize)) -> Result<WeightId> {
        self.weights.take(name, shape, Role::Matrix, self.quantize.map(|_| Format::Q8_0))
    }
}
