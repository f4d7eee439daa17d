//! Records a plan, checking each tensor's shape against what the model expects.

use super::{Attend, Combine, Embed, Heads, MAX_HEAD_SIZE, Matmul, Norm, Op, Pack, Plan, Rope, Rotate};
use super::{Value, ValueId, Weight, WeightId, fusion};
use crate::error::{Result, bail, error};
use crate::exact::{BLOCK, power_of_two};
use crate::format::Tensor;
use crate::quant::Format;
use std::collections::BTreeMap;

/// Some columns of a value of floats.
#[derive(Clone, Copy)]
pub struct Span {
    value: ValueId,
    start: usize,
    width: usize,
}

/// A value that is ready for a matmul.
#[derive(Clone, Copy)]
pub struct Operand {
    value: ValueId,
    width: usize,
    norm: Option<Norm>,
}

/// Tensors that are made up as a model asks for them, for plans that need no file.
pub struct Invented<'a> {
    pub vocabulary: usize,
    /// A matrix's format by its name; `None` for one that the model is to do without.
    pub format: &'a dyn Fn(&str) -> Option<Format>,
}

#[derive(Default)]
pub struct Builder<'a> {
    tensors: &'a [Tensor],
    invented: Option<Invented<'a>>,
    by_name: BTreeMap<&'a str, usize>,
    /// The weight that each tensor has become.
    used: BTreeMap<String, WeightId>,
    quantize: Option<Format>,
    weights: Vec<Weight>,
    values: Vec<Value>,
    caches: Vec<Heads>,
    ropes: Vec<Rope>,
    ops: Vec<Op>,
}

impl<'a> Builder<'a> {
    /// `quantize` is the format that matrices are converted to while they load.
    pub fn new(tensors: &'a [Tensor], quantize: Option<Format>) -> Result<Self> {
        let mut by_name = BTreeMap::new();
        for (index, tensor) in tensors.iter().enumerate() {
            if by_name.insert(tensor.name.as_str(), index).is_some() {
                bail!(InvalidModel, "tensor {} appears twice", tensor.name);
            }
        }
        Ok(Self { tensors, by_name, quantize, ..Self::default() })
    }

    pub fn inventing(invented: Invented<'a>) -> Self {
        Self { invented: Some(invented), ..Self::default() }
    }

    pub fn has(&self, name: &str) -> bool {
        self.invented.as_ref().map_or(self.by_name.contains_key(name), |invented| (invented.format)(name).is_some())
    }

    /// How many tokens the embedding table has rows for.
    pub fn vocabulary(&self, table: &str) -> Result<usize> {
        self.invented.as_ref().map_or_else(|| Ok(self.find(table)?.rows), |invented| Ok(invented.vocabulary))
    }

    pub fn embed(&mut self, name: &str, vocabulary: usize, width: usize) -> Result<Span> {
        let table = self.vocabulary_matrix(name, vocabulary, width)?;
        let output = self.floats(width);
        self.ops.push(Op::Embed(Embed { table, output: output.value }));
        Ok(output)
    }

    /// `input` as it is.
    pub fn pack(&mut self, input: Span) -> Operand {
        self.pack_with(input, None, None)
    }

    /// `input` over its root mean square, times the tensor `gain`.
    pub fn rms_norm(&mut self, input: Span, gain: &str, epsilon: f32) -> Result<Operand> {
        let gain = self.weight(gain, 1, input.width, Some(Format::F32), true)?;
        let norm = Norm { inverse_width: 1.0 / input.width as f32, epsilon: epsilon.max(power_of_two(-40)) };
        Ok(self.pack_with(input, Some(gain), Some(norm)))
    }

    /// The products with up to three matrices, each given by its name and its number of rows.
    pub fn project<const N: usize>(&mut self, input: Operand, matrices: [(&str, usize); N]) -> Result<[Span; N]> {
        const { assert!(N <= 3) };
        let padded = matrices.map(|(_, rows)| rows.next_multiple_of(BLOCK));
        let value = self.matmul(input, &matrices, Combine::Concatenate, padded.iter().sum())?.value;
        Ok(std::array::from_fn(|index| Span { value, start: padded[..index].iter().sum(), width: matrices[index].1 }))
    }

    /// silu(gate × input) * (up × input).
    pub fn gated_silu(&mut self, input: Operand, gate: &str, up: &str, rows: usize) -> Result<Span> {
        self.matmul(input, &[(gate, rows), (up, rows)], Combine::GateSilu, rows)
    }

    /// residual + matrix × input.
    pub fn add_projection(&mut self, residual: Span, input: Operand, matrix: &str) -> Result<Span> {
        self.matmul(input, &[(matrix, residual.width)], Combine::AddTo(self.whole(residual)), residual.width)
    }

    /// Causal attention with RoPE and a cache of its own, on the queries, keys and values of one [`Self::project`].
    pub fn attention(&mut self, qkv: [Span; 3], heads: Heads, rope_theta: f32) -> Result<Span> {
        if !heads.size.is_multiple_of(2) || heads.size > MAX_HEAD_SIZE {
            bail!(
                UnsupportedArchitecture,
                "the head size is {}; it must be even and at most {MAX_HEAD_SIZE}",
                heads.size
            );
        }
        if !heads.queries.is_multiple_of(heads.kv) {
            bail!(InvalidModel, "{} heads cannot share {} KV heads evenly", heads.queries, heads.kv);
        }
        let input = qkv[0].value;
        assert!(qkv.iter().all(|span| span.value == input), "queries, keys and values come from one projection");
        assert_eq!(qkv.map(|span| span.width), [heads.queries, heads.kv, heads.kv].map(|count| count * heads.size));
        let wanted = Rope::new(heads.size, rope_theta);
        let rope = self.ropes.iter().position(|rope| *rope == wanted).unwrap_or_else(|| push(&mut self.ropes, wanted));
        let cache = push(&mut self.caches, heads);
        let (queries, output) = (self.floats(qkv[0].width).value, self.floats(qkv[0].width));
        self.ops.push(Op::Rotate(Rotate { input, starts: qkv.map(|span| span.start), rope, cache, output: queries }));
        self.ops.push(Op::Attend(Attend { queries, cache, output: output.value }));
        Ok(output)
    }

    /// Ends the plan with the matrix that makes logits. Every op's result has a value of its own so far.
    pub fn finish(mut self, input: Operand, head: &str, vocabulary: usize) -> Result<Plan> {
        let weights = vec![self.vocabulary_matrix(head, vocabulary, input.width)?];
        // A tensor that the model ignores is a feature that it lacks: the answers would be wrong.
        let mut unused = self.tensors.iter().filter(|tensor| !self.used.contains_key(&tensor.name));
        if let Some(tensor) = unused.next() {
            let others = unused.count();
            bail!(
                UnsupportedArchitecture,
                "the model has parts that are not supported: {} and {others} more",
                tensor.name
            );
        }
        let output = self.floats(vocabulary).value;
        let head =
            Matmul { input: input.value, norm: input.norm, weights, combine: Combine::Concatenate, output, pack: None };
        let Self { weights, values, caches, ropes, ops, .. } = self;
        Ok(Plan { weights, values, caches, ropes, body: fusion::fuse(ops), head, vocabulary })
    }

    fn matmul(&mut self, input: Operand, matrices: &[(&str, usize)], combine: Combine, width: usize) -> Result<Span> {
        let weights = matrices.iter().map(|&(name, rows)| self.weight(name, rows, input.width, self.quantize, false));
        let weights = weights.collect::<Result<_>>()?;
        let output = self.floats(width);
        let matmul =
            Matmul { input: input.value, norm: input.norm, weights, combine, output: output.value, pack: None };
        self.ops.push(Op::Matmul(matmul));
        Ok(output)
    }

    fn pack_with(&mut self, input: Span, gain: Option<WeightId>, norm: Option<Norm>) -> Operand {
        let output = push(&mut self.values, Value { blocks: input.width.div_ceil(BLOCK), packed: true });
        self.ops.push(Op::Pack(Pack { input: self.whole(input), gain, output }));
        Operand { value: output, width: input.width, norm }
    }

    fn whole(&self, span: Span) -> ValueId {
        assert_eq!(span.width.div_ceil(BLOCK), self.values[span.value].blocks, "this op reads a whole value");
        span.value
    }

    fn floats(&mut self, width: usize) -> Span {
        Span { value: push(&mut self.values, Value { blocks: width.div_ceil(BLOCK), packed: false }), start: 0, width }
    }

    /// The embedding table and the head lose most from 4 bits, so quantising leaves them 8.
    fn vocabulary_matrix(&mut self, name: &str, rows: usize, columns: usize) -> Result<WeightId> {
        self.weight(name, rows, columns, self.quantize.map(|_| Format::Q8_0), false)
    }

    fn weight(
        &mut self,
        name: &str,
        rows: usize,
        columns: usize,
        format: Option<Format>,
        is_gain: bool,
    ) -> Result<WeightId> {
        let stored = match &self.invented {
            Some(invented) => (invented.format)(name).unwrap_or(Format::F32),
            None => {
                let (tensor, expected) = (self.find(name)?, (rows, columns));
                let found = (tensor.rows, tensor.columns);
                if found != expected || rows == 0 {
                    bail!(
                        InvalidModel,
                        "tensor {name} has the shape {found:?}, but the settings call for {expected:?}"
                    );
                }
                tensor.format
            }
        };
        let weight = Weight { name: name.to_owned(), rows, columns, format: format.unwrap_or(stored), is_gain };
        Ok(*self.used.entry(name.to_owned()).or_insert_with(|| push(&mut self.weights, weight)))
    }

    fn find(&self, name: &str) -> Result<&Tensor> {
        let tensor = self.by_name.get(name).map(|&index| &self.tensors[index]);
        tensor.ok_or_else(|| error!(InvalidModel, "the model lacks the tensor {name}"))
    }
}

fn push<T>(list: &mut Vec<T>, item: T) -> usize {
    list.push(item);
    list.len() - 1
}
