//! Joins the pieces in shaders/ into whole shaders.

use super::table::{ROW_WORDS, TILE_WORDS};
use crate::exact::{ATTENTION_TILE, BLOCK, Norm, PARTS};
use crate::plan::MAX_HEAD_SIZE;
use crate::quant::Format;

/// Workgroups in one row of a dispatch; see `group_index` in exact.wgsl.
pub const GRID_WIDTH: u32 = 4096;

/// Tokens that a matmul's workgroup takes in prefill.
pub const TOKEN_TILE: usize = 8;

/// The vec4s of one packed block; see operand.wgsl.
pub const OPERAND_SIZE: usize = 11;

/// Stands for a gain or a bias that an op does not have.
pub const ABSENT: u32 = u32::MAX;

/// What normalize.wgsl tells a `RowStep` by.
#[derive(Clone, Copy)]
pub enum RowStepKind {
    Gain,
    Bias,
    Plus,
    Scale,
    LearnedScale,
}

/// Every shader opens with these.
const CONSTANTS: [(&str, usize); 15] = [
    ("GRID_WIDTH", GRID_WIDTH as usize),
    ("BLOCK", BLOCK),
    ("PARTS", PARTS),
    ("TILE", ATTENTION_TILE),
    ("NORM_LANES", Norm::LANES),
    ("MAX_PAIRS", MAX_HEAD_SIZE / 2),
    ("OPERAND_SIZE", OPERAND_SIZE),
    ("ABSENT", ABSENT as usize),
    ("ROW_WORDS", ROW_WORDS),
    ("TILE_WORDS", TILE_WORDS),
    ("STEP_GAIN", RowStepKind::Gain as usize),
    ("STEP_BIAS", RowStepKind::Bias as usize),
    ("STEP_PLUS", RowStepKind::Plus as usize),
    ("STEP_SCALE", RowStepKind::Scale as usize),
    ("STEP_LEARNED_SCALE", RowStepKind::LearnedScale as usize),
];

macro_rules! piece {
    ($name:literal) => {
        include_str!(concat!("../../../shaders/", $name, ".wgsl"))
    };
}

/// One variant of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shader {
    Embed(Format),
    Pack,
    Matmul(MatmulShader),
    Normalize { packs: bool },
    Attention(AttentionShader),
    Argmax,
    Mask,
    Adjust,
    Tally,
    Narrow,
    Report,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MatmulShader {
    pub formats: Vec<Format>,
    pub combine: CombineShader,
    pub packs: bool,
    pub tokens: usize,
    pub packed_dot: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CombineShader {
    Concatenate,
    Gate,
    Activate,
    AddTo,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttentionShader {
    Rotate,
    Walk,
    Split,
    Merge { packs: bool },
}

/// A buffer that a shader declares; its place in the list is its binding number.
pub struct Binding {
    pub name: String,
    pub kind: wgpu::BufferBindingType,
}

impl Shader {
    /// Every variant that a plan can ask for, but for mixes of formats: a matmul's matrices share no code, so each
    /// format comes once in each place.
    pub fn all() -> Vec<Self> {
        use AttentionShader::*;
        let mut all = vec![Self::Pack, Self::Argmax, Self::Mask, Self::Adjust, Self::Tally, Self::Narrow, Self::Report];
        all.extend([Rotate, Walk, Split, Merge { packs: false }, Merge { packs: true }].map(Self::Attention));
        all.extend([false, true].map(|packs| Self::Normalize { packs }));
        all.extend(Format::ALL.map(Self::Embed));
        let others = [(CombineShader::Gate, 2), (CombineShader::Activate, 1), (CombineShader::AddTo, 1)];
        for (combine, count) in (1..=3).map(|count| (CombineShader::Concatenate, count)).chain(others) {
            for first in 0..Format::ALL.len() {
                let formats: Vec<_> = Format::ALL.into_iter().cycle().skip(first).take(count).collect();
                all.extend((0..8).map(|switches| {
                    let (packs, packed_dot) = (switches & 1 != 0, switches & 2 != 0);
                    let tokens = if switches & 4 != 0 { TOKEN_TILE } else { 1 };
                    Self::Matmul(MatmulShader { formats: formats.clone(), combine, packs, tokens, packed_dot })
                }));
            }
        }
        all
    }

    pub fn source(&self) -> String {
        self.source_and_bindings().0
    }

    pub(super) fn source_and_bindings(&self) -> (String, Vec<Binding>) {
        let mut source = CONSTANTS.map(|(name, value)| format!("const {name} = {value}u;\n")).concat();
        let mut bindings = Vec::new();
        for line in piece!("exact").lines().chain(self.body().lines()) {
            if let Some(binding) = declared_binding(line) {
                source += &format!("@group(0) @binding({}) ", bindings.len());
                bindings.push(binding);
            }
            source += line;
            source.push('\n');
        }
        (source, bindings)
    }

    fn body(&self) -> String {
        let search = |kernel| [piece!("scores"), piece!("sample/search"), kernel].concat();
        match self {
            Self::Embed(format) => {
                [piece!("table"), piece!("packing"), &for_matrix(piece!("embed"), *format, 0)].concat()
            }
            Self::Pack => [packer(true), piece!("pack")].concat(),
            Self::Matmul(matmul) => matmul.body(),
            Self::Normalize { packs } => [packer(*packs), piece!("lane_sum"), piece!("normalize")].concat(),
            Self::Attention(kernel) => {
                let (head, tile) = (
                    concat!(piece!("vectors"), piece!("lane_sum"), piece!("attention/head")),
                    piece!("attention/tile"),
                );
                let pieces = match *kernel {
                    AttentionShader::Rotate => [head, "", piece!("attention/rotate")],
                    AttentionShader::Walk => ["", tile, piece!("attention/walk")],
                    AttentionShader::Split => [head, tile, piece!("attention/split")],
                    AttentionShader::Merge { packs } => [packer(packs), "", piece!("attention/merge")],
                };
                concat!(piece!("table"), piece!("attention/cache")).to_owned() + &pieces.concat()
            }
            Self::Argmax => [piece!("scores"), piece!("argmax")].concat(),
            Self::Mask => [piece!("scores"), piece!("sample/mask")].concat(),
            Self::Adjust => [piece!("scores"), piece!("sample/adjust")].concat(),
            Self::Tally => search(piece!("sample/tally")),
            Self::Narrow => search(piece!("sample/narrow")),
            Self::Report => search(piece!("sample/report")),
        }
    }
}

impl MatmulShader {
    fn body(&self) -> String {
        let mut body = format!("const TOKENS = {}u;\n", self.tokens);
        body += piece!("packing");
        body += if self.packed_dot { piece!("dot_packed") } else { piece!("dot_plain") };
        body += packer(self.packs);
        body += piece!("matmul");
        for (slot, &format) in self.formats.iter().enumerate() {
            body += &for_matrix(piece!("matmul_slot"), format, slot);
        }
        for absent in self.formats.len()..3 {
            body += &format!("fn sum_part_{absent}(thread: Thread, tile: u32) {{}}\n");
        }
        body + match self.combine {
            CombineShader::Concatenate => piece!("combine/concatenate"),
            CombineShader::Gate => concat!(piece!("activation"), piece!("combine/gate")),
            CombineShader::Activate => concat!(piece!("activation"), piece!("combine/activate")),
            CombineShader::AddTo => piece!("combine/add_to"),
        }
    }
}

fn packer(packs: bool) -> &'static str {
    match packs {
        true => concat!(piece!("vectors"), piece!("operand"), piece!("pack_blocks")),
        false => concat!(piece!("vectors"), piece!("operand"), piece!("pack_none")),
    }
}

/// The binding and the decoder of one matrix, and `user`, with their names in capitals filled in.
fn for_matrix(user: &str, format: Format, slot: usize) -> String {
    let term = match format.packing() {
        Some(packing) if packing.scales.has_offset() => "offset_term",
        Some(_) => "integer_term",
        None if format == Format::F32 => "wide_term",
        None => "narrow_term",
    };
    // 32 rows of so many bytes, in vec4s.
    let size = |bytes: usize| format!("{}u", 2 * bytes);
    [piece!("matrix"), format.decoder(), user]
        .concat()
        .replace("SLOT", &slot.to_string())
        .replace("TERM", term)
        .replace("DECODED", if format.is_float() { "FloatBlock" } else { "IntegerBlock" })
        .replace("BLOCK_SIZE", &size(format.block_bytes()))
        .replace("GROUP_SIZE", &size(format.group_bytes()))
}

fn declared_binding(line: &str) -> Option<Binding> {
    let (space, rest) = line.strip_prefix("var<")?.split_once("> ")?;
    let kind = match space {
        "uniform" => wgpu::BufferBindingType::Uniform,
        "storage, read" => wgpu::BufferBindingType::Storage { read_only: true },
        "storage, read_write" => wgpu::BufferBindingType::Storage { read_only: false },
        _ => return None,
    };
    Some(Binding { name: rest.split_once(':')?.0.to_owned(), kind })
}
