//! Joins ops that a GPU can do in one dispatch. Results do not change.

use super::{Attend, Convolve, Matmul, Mix, Normalize, Op};

/// A workgroup that makes whole blocks can pack them on the spot.
pub fn fuse(ops: Vec<Op>) -> Vec<Op> {
    let mut fused = Vec::with_capacity(ops.len());
    for op in ops {
        match (fused.last_mut(), op) {
            (
                Some(
                    Op::Matmul(Matmul { output, pack: place @ None, .. })
                    | Op::Normalize(Normalize { output, pack: place @ None, .. })
                    | Op::Convolve(Convolve { output, pack: place @ None, .. })
                    | Op::Mix(Mix { output, pack: place @ None, .. })
                    | Op::Attend(Attend { output, pack: place @ None, .. }),
                ),
                Op::Pack(pack),
            ) if *output == pack.input => *place = Some(pack),
            (_, op) => fused.push(op),
        }
    }
    fused
}
