//! Matmul: sums by tile, then what the op makes of them.

use super::elementwise::{Settler, activate_each};
use super::grouping::Group;
use super::simd::Simd;
use super::state::{Cpu, vector};
use super::tile;
use crate::exact::BLOCK;
use crate::plan::{Combine, Matmul, ValueId};

impl<S: Simd> Cpu<S> {
    pub(super) fn matmul(&mut self, op: &Matmul, tokens: usize) {
        let mut rows = tokens;
        if let Some(experts) = op.experts {
            self.grouping.gather(experts, &self.packed[op.input]);
            // From here on, each pair of a token and an expert counts as a token.
            rows *= experts.used;
        }
        let blocks = self.plan.values[op.output].blocks * tokens / rows;
        self.multiply(op, rows, blocks);
        self.combine(op, rows, blocks);
        op.pack.iter().for_each(|pack| self.pack(pack, tokens));
    }

    /// Leaves the products in the scratch, by block of the output, matrix and token, so that each thread writes a run
    /// of its own. Activations are taken here too, where the work is shared out even for one token.
    fn multiply(&mut self, op: &Matmul, tokens: usize, blocks: usize) {
        let (simd, shapes, weights, vectors) = (self.simd, &self.plan.weights, &self.weights, &self.vectors);
        let all_tokens = [Group { expert: 0, rows: 0..tokens }];
        let (packed, groups) = match op.experts {
            Some(_) => (&self.grouping.sorted, &self.grouping.groups[..]),
            None => (&self.packed[op.input], &all_tokens[..]),
        };
        let factors = &mut self.factors[..tokens];
        packed.fill_factors(op.norm, op.scale, factors);
        let addend = op.addend.map(|value| (self.floats[value].as_chunks().0, self.plan.values[value].blocks));
        let factors = &*factors;
        let run = products_per_block(op) * tokens;
        let sums = &mut self.scratch.as_chunks_mut().0[..blocks * run];
        self.fault |= self.pool.for_each_chunk(sums, run, |output_block, sums| {
            let mut block = output_block;
            let mut first = 0;
            while let Some(later) = block.checked_sub(shapes[op.weights[first]].tiles()) {
                (block, first) = (later, first + 1);
            }
            for (sums, &weight) in sums.chunks_mut(tokens).zip(&op.weights[first..]) {
                let kernel = tile::kernel(shapes[weight].format);
                for Group { expert, rows } in groups {
                    let tile = weights[weight].tile(expert * blocks + block);
                    kernel(simd, tile, packed.tokens_from(rows.start), &mut sums[rows.clone()]);
                }
            }
            simd.vectorize(
                #[inline(always)]
                || {
                    let mut settler = Settler::new(simd);
                    for (sums, &bias) in sums.chunks_mut(tokens).zip(&op.biases[first..]) {
                        let bias = vector(vectors, bias).map(|bias| &bias.as_chunks().0[block]);
                        for (sums, &factor) in sums.iter_mut().zip(factors) {
                            settler.scale(sums, factor);
                            if let Some(bias) = bias {
                                settler.add(sums, bias);
                            }
                        }
                    }
                    if let Some((addends, width)) = addend {
                        for (index, sums) in sums.iter_mut().enumerate() {
                            settler
                                .add(sums, &addends[index % tokens * width + index / tokens * blocks + output_block]);
                        }
                    }
                    let (products, ups) = sums.split_at_mut(tokens);
                    if let Combine::Gate(activation) | Combine::Activate(activation, _) = op.combine {
                        activate_each(activation, products.as_flattened_mut());
                    }
                    for (gate, up) in products.iter_mut().zip(ups) {
                        settler.multiply(gate, up);
                    }
                    settler.fault()
                },
            )
        });
    }

    /// Puts the products in rows.
    fn combine(&mut self, op: &Matmul, tokens: usize, blocks: usize) {
        let mut output = std::mem::take(&mut self.floats[op.output]);
        let (simd, floats, values) = (self.simd, &self.floats, &self.plan.values);
        let (products, run) = (self.scratch.as_chunks::<BLOCK>().0, products_per_block(op) * tokens);
        let places = &self.grouping.places;
        let width = blocks * BLOCK;
        self.fault |= self.pool.for_each_chunk(&mut output[..tokens * width], width, |token, row| {
            let place = if op.experts.is_some() { places[token] } else { token };
            let block_of =
                |value: ValueId, block: usize| &floats[value].as_chunks().0[token * values[value].blocks + block];
            simd.vectorize(
                #[inline(always)]
                || {
                    let mut settler = Settler::new(simd);
                    for (block, output) in row.as_chunks_mut().0.iter_mut().enumerate() {
                        *output = products[block * run + place];
                        match op.combine {
                            Combine::AddTo(residual) => settler.add(output, block_of(residual, block)),
                            Combine::Activate(_, Some((other, start))) => {
                                settler.multiply(output, block_of(other, start + block));
                            }
                            _ => {}
                        }
                    }
                    settler.fault()
                },
            )
        });
        self.floats[op.output] = output;
    }
}

fn products_per_block(op: &Matmul) -> usize {
    if matches!(op.combine, Combine::Gate(_)) { 2 } else { 1 }
}
