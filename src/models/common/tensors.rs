//! Rearranges a model's list of tensors. A `part` is a tensor's name without its layer.

use crate::format::{Arrangement, Tensor};
use crate::models::settings::MAX_LAYERS;
use crate::plan::MAX_EXPERTS;

pub fn layer_and_part(name: &str) -> (Option<usize>, &str) {
    let in_layer = name.strip_prefix("blk.").and_then(|rest| rest.split_once('.'));
    in_layer.map_or((None, name), |(layer, part)| (layer.parse().ok(), part))
}

fn is(tensor: &Tensor, part: &str) -> bool {
    layer_and_part(&tensor.name).1 == part
}

/// That part of every layer.
pub fn each<'a>(tensors: &'a mut [Tensor], part: &'a str) -> impl Iterator<Item = &'a mut Tensor> {
    tensors.iter_mut().filter(move |tensor| is(tensor, part))
}

pub fn rename(tensors: &mut [Tensor], part: &str, new: &str) {
    for tensor in each(tensors, part) {
        tensor.name = tensor.name.replace(part, new);
    }
}

/// Cuts a fused matrix into those that it holds, each with its share of the rows.
pub fn split(tensors: &mut Vec<Tensor>, part: &str, pieces: &[(&str, usize)]) {
    let shares: usize = pieces.iter().map(|(_, share)| share).sum();
    for fused in take(tensors, &|tensor| is(tensor, part) && tensor.rows.is_multiple_of(shares)) {
        let mut start = 0;
        for (name, share) in pieces {
            let rows = start..start + fused.rows / shares * share;
            start = rows.end;
            tensors.push(fused.slice(fused.name.replace(part, name), rows));
        }
    }
}

/// Makes a stack of gates and one of ups out of a tensor in which each expert has both.
pub fn split_fused_experts(tensors: &mut Vec<Tensor>) {
    const FUSED: &str = "ffn_gate_up_exps.weight";
    let has_experts =
        |shape: &[u64]| matches!(*shape, [count, rows, _] if count <= MAX_EXPERTS as u64 && rows % 2 == 0);
    for fused in take(tensors, &|tensor| is(tensor, FUSED) && has_experts(&tensor.shape)) {
        let rows = fused.shape[1] as usize / 2;
        for piece in 0..2 * fused.shape[0] as usize {
            let name = fused.name.replace(FUSED, ["ffn_gate_exps.weight", "ffn_up_exps.weight"][piece % 2]);
            tensors.push(Tensor { first_row: piece / 2 * rows, ..fused.slice(name, piece * rows..(piece + 1) * rows) });
        }
    }
}

/// Makes one row of a convolution's weights, which files have as a row of taps for each column.
pub fn flatten_taps(tensors: &mut [Tensor], part: &str) {
    for tensor in each(tensors, part) {
        tensor.arrangement = Arrangement::Taps(tensor.columns);
        tensor.columns = tensor.columns.saturating_mul(tensor.rows);
        tensor.rows = 1;
    }
}

/// Any beyond one for each layer stay, and are reported as unused.
fn take(tensors: &mut Vec<Tensor>, is_wanted: &dyn Fn(&Tensor) -> bool) -> Vec<Tensor> {
    tensors.extract_if(.., |tensor| is_wanted(tensor)).take(MAX_LAYERS).collect()
}
