//! Records matmuls whose inputs and products are clipped, to bounds that the file has beside each matrix.

use super::{Builder, Clip, Op, Span, WeightId};
use crate::error::Result;
use crate::exact::BLOCK;

impl Builder<'_> {
    /// As [`Self::project`]. Each matrix has bounds of its own, so each has a matmul of its own.
    pub fn project_clipped<const N: usize>(&mut self, input: Span, matrices: [(&str, usize); N]) -> Result<[Span; N]> {
        let joined = self.floats(matrices.iter().map(|(_, rows)| rows.next_multiple_of(BLOCK)).sum());
        let mut pieces = [joined; N];
        let mut start = 0;
        for (piece, (matrix, width)) in pieces.iter_mut().zip(matrices) {
            *piece = Span { start, width, ..joined };
            self.clipped_product(input, matrix, None, *piece)?;
            start += width.next_multiple_of(BLOCK);
        }
        Ok(pieces)
    }

    /// As [`Self::gated`], with GELU.
    pub fn gated_clipped(&mut self, input: Span, [gate, up]: [&str; 2], rows: usize) -> Result<Span> {
        let [ups] = self.project_clipped(input, [(up, rows)])?;
        let output = self.floats(rows);
        self.clipped_product(input, gate, Some(ups), output)?;
        Ok(output)
    }

    fn clipped_product(&mut self, mut input: Span, matrix: &str, gated: Option<Span>, output: Span) -> Result<()> {
        if let Some(bounds) = self.bounds(matrix, "input")? {
            let clipped = self.floats(input.width);
            self.clip(input, Some(bounds), None, clipped);
            input = clipped;
        }
        let packed = self.pack(input);
        let [product] = self.project(packed, [(matrix, output.width)])?;
        let bounds = self.bounds(matrix, "output")?;
        self.clip(product, bounds, gated, output);
        Ok(())
    }

    fn bounds(&mut self, matrix: &str, side: &str) -> Result<Option<[WeightId; 2]>> {
        let [least, most] = ["min", "max"].map(|end| self.tensor_name(&format!("{matrix}.{side}_{end}")));
        let Some(least) = self.weights.optional_vector(&least, 1)? else { return Ok(None) };
        Ok(Some([least, self.weights.vector(&most, 1)?]))
    }

    fn clip(&mut self, input: Span, bounds: Option<[WeightId; 2]>, gated: Option<Span>, output: Span) {
        let gated = gated.map(|span| self.whole(span));
        let Span { value: output, start, width } = output;
        self.ops.push(Op::Clip(Clip { input: self.whole(input), width, bounds, gated, start, output }));
    }
}
