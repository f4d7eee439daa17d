//! Q4_1: an f16 scale, an f16 offset, then nibbles as in Q4_0, with nothing added.

use super::row::{FormatRow, Kind};
use super::{Packing, Scales};

const PACKING: Packing = Packing { low_bits: 4, high_bits: 0, zero: 0, table: None, scales: Scales::ScaleAndOffset };

pub const ROW: FormatRow = FormatRow {
    name: "Q4_1",
    gguf_type: 3,
    stored_bytes: 20,
    kind: Kind::Integers(PACKING),
    arrange: None,
    encode: None,
};
