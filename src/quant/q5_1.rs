//! Q5_1: an f16 scale, an f16 offset, then values as in Q5_0, with nothing added.

use super::q5_0::arrange;
use super::row::{FormatRow, Kind};
use super::{Packing, Scales};

const PACKING: Packing = Packing { low_bits: 4, high_bits: 1, zero: 0, table: None, scales: Scales::ScaleAndOffset };

pub const ROW: FormatRow = FormatRow {
    name: "Q5_1",
    gguf_type: 7,
    stored_bytes: 24,
    kind: Kind::Integers(PACKING),
    arrange: Some(arrange),
    encode: None,
};
