//! Finds a model's tensors by name, and checks each one's shape against what the model expects.

use super::WeightId;
use crate::error::{Result, bail, error};
use crate::exact::BLOCK;
use crate::format::Tensor;
use crate::quant::Format;
use std::collections::BTreeMap;

#[derive(Clone, Debug)]
pub struct Weight {
    /// Of the tensor that it is loaded from.
    pub name: String,
    pub rows: usize,
    pub columns: usize,
    /// As the kernels read it, which may differ from the file.
    pub format: Format,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Matrix,
    /// A gain or a bias: one F32 row, neither padded to a tile nor repacked.
    Vector,
    /// One F32 row that RoPE's frequencies are divided by, on the host.
    Divisors,
    /// A table too large for memory, which is read a row at a time.
    Stored,
}

impl Weight {
    pub fn blocks(&self) -> usize {
        self.columns.div_ceil(BLOCK)
    }

    /// Groups of 32 rows; each makes one block of a matmul's output.
    pub fn tiles(&self) -> usize {
        self.rows.div_ceil(BLOCK)
    }

    pub fn row_bytes(&self) -> usize {
        self.format.row_bytes(self.blocks())
    }

    /// How many rows are uploaded.
    pub fn padded_rows(&self) -> usize {
        match self.role {
            Role::Matrix => self.tiles() * BLOCK,
            Role::Vector | Role::Divisors => 1,
            Role::Stored => 0,
        }
    }

    pub fn bytes(&self) -> u64 {
        self.padded_rows() as u64 * self.row_bytes() as u64
    }
}

/// Tensors that are made up as a model asks for them, for plans that need no file.
pub struct Invented<'a> {
    pub vocabulary: usize,
    /// A tensor's format by its name; `None` for one that the model is to do without.
    pub format: &'a dyn Fn(&str) -> Option<Format>,
}

/// A tensor, or all the pieces of a stack.
#[derive(Clone, Copy)]
struct Stored {
    rows: usize,
    columns: usize,
    format: Format,
}

#[derive(Default)]
pub(super) struct Weights<'a> {
    pub list: Vec<Weight>,
    invented: Option<Invented<'a>>,
    tensors: BTreeMap<&'a str, Stored>,
    /// The weight that each tensor has become; none for one that is known not to matter.
    used: BTreeMap<String, Option<WeightId>>,
}

impl<'a> Weights<'a> {
    pub fn of(tensors: &'a [Tensor]) -> Result<Self> {
        let mut weights = Self::default();
        // A folder lists expert 10 before expert 2.
        let mut order: Vec<_> = tensors.iter().map(|tensor| tensor.first_row).zip(0..tensors.len()).collect();
        order.sort_unstable();
        for (_, index) in order {
            let tensor = &tensors[index];
            let &Tensor { ref name, first_row, rows, columns, format, .. } = tensor;
            let earlier =
                weights.tensors.insert(name, Stored { rows: first_row.saturating_add(rows), columns, format });
            if first_row == 0 && earlier.is_some() {
                bail!(InvalidModel, "tensor {name} appears twice");
            }
            let follows =
                |earlier: Stored| (earlier.rows, earlier.columns, earlier.format) == (first_row, columns, format);
            if first_row > 0 && !earlier.is_some_and(follows) {
                bail!(InvalidModel, "an expert of {name} is missing, or differs from the others in shape or type");
            }
        }
        Ok(weights)
    }

    pub fn inventing(invented: Invented<'a>) -> Self {
        Self { invented: Some(invented), ..Self::default() }
    }

    pub fn has(&self, name: &str) -> bool {
        self.invented.as_ref().map_or(self.tensors.contains_key(name), |invented| (invented.format)(name).is_some())
    }

    pub fn is_float(&self, name: &str) -> bool {
        let stored = self.tensors.get(name).map(|tensor| tensor.format);
        self.invented.as_ref().map_or(stored, |invented| (invented.format)(name)).is_none_or(Format::is_float)
    }

    /// How many tokens an embedding table has rows for.
    pub fn vocabulary(&self, table: &str) -> Result<usize> {
        self.invented.as_ref().map_or_else(|| Ok(self.find(table)?.rows), |invented| Ok(invented.vocabulary))
    }

    /// `format` is what the tensor is converted to while it loads.
    pub fn take(&mut self, name: &str, shape: (usize, usize), role: Role, format: Option<Format>) -> Result<WeightId> {
        let stored = match &self.invented {
            Some(invented) => (invented.format)(name).unwrap_or(Format::F32),
            None => {
                let tensor = self.find(name)?;
                let found = (tensor.rows, tensor.columns);
                if found != shape || shape.0 == 0 {
                    bail!(InvalidModel, "tensor {name} has the shape {found:?}, but the settings call for {shape:?}");
                }
                tensor.format
            }
        };
        if let Some(&Some(id)) = self.used.get(name) {
            return Ok(id);
        }
        let (rows, columns) = shape;
        let weight = Weight { name: name.to_owned(), rows, columns, format: format.unwrap_or(stored), role };
        let id = WeightId::push(&mut self.list, weight);
        self.used.insert(name.to_owned(), Some(id));
        Ok(id)
    }

    pub fn vector(&mut self, name: &str, length: usize) -> Result<WeightId> {
        self.take(name, (1, length), Role::Vector, Some(Format::F32))
    }

    pub fn optional_vector(&mut self, name: &str, length: usize) -> Result<Option<WeightId>> {
        self.has(name).then(|| self.vector(name, length)).transpose()
    }

    pub fn ignore(&mut self, name: String) {
        self.used.entry(name).or_insert(None);
    }

    /// A tensor that the model passes over is a feature that it lacks: the answers would be wrong.
    pub fn check_all_used(&self) -> Result<()> {
        let mut unused = self.tensors.keys().filter(|&&name| !self.used.contains_key(name));
        let Some(name) = unused.next() else { return Ok(()) };
        bail!(UnsupportedArchitecture, "the model has parts that are not supported: {name} and {} more", unused.count())
    }

    fn find(&self, name: &str) -> Result<Stored> {
        self.tensors.get(name).copied().ok_or_else(|| error!(InvalidModel, "the model lacks the tensor {name}"))
    }
}
