//! IQ4_NL: as Q4_0, but a nibble chooses one of 16 unevenly spaced values.

use super::row::{FormatRow, Kind};
use super::{Packing, Scales, Table};

pub const VALUES: Table =
    Table { values: [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113], unit: 1.0 };

const PACKING: Packing = Packing { low_bits: 4, high_bits: 0, zero: 0, table: Some(VALUES), scales: Scales::Scale };

pub const ROW: FormatRow = FormatRow {
    name: "IQ4_NL",
    gguf_type: 20,
    stored_bytes: 18,
    kind: Kind::Integers(PACKING),
    arrange: None,
    encode: None,
};
