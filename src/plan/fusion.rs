//! Joins ops that a GPU can do in one dispatch. Results do not change.

use super::Op;

/// A matmul's workgroup makes whole blocks, so it can pack them on the spot.
pub fn fuse(ops: Vec<Op>) -> Vec<Op> {
    let mut fused = Vec::with_capacity(ops.len());
    for op in ops {
        match (fused.last_mut(), op) {
            (Some(Op::Matmul(matmul)), Op::Pack(pack)) if matmul.output == pack.input && matmul.pack.is_none() => {
                matmul.pack = Some(pack);
            }
            (_, op) => fused.push(op),
        }
    }
    fused
}
