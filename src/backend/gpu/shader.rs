//! Joins the pieces in shaders/ into whole shaders.

use super::table::{ROW_WORDS, TILE_WORDS};
use super::uncomment;
use super::unroll::unroll;
use super::variants::{Dot, Halves, ROW_THREADS, TILE_TOKENS};
use crate::exact::{ATTENTION_TILE, BLOCK, Norm, PARTS};
use crate::plan::{FIRST_IMAGE_TOKEN, MAX_EXPERTS, MAX_HEAD_SIZE, MAX_KEY_SIZE, MAX_UNSEEN, MAX_USED_EXPERTS};
use crate::quant::Format;

/// Workgroups in one row of a dispatch; see `group_index` in exact.wgsl.
pub const GRID_WIDTH: u32 = 4096;

/// Tokens that a matmul's workgroup takes in a step of a few rows.
pub const FEW_TOKENS: usize = 8;

/// The most choices of one expert that a matmul's workgroup takes.
pub const LONGEST_RUN: usize = TILE_TOKENS[0];

/// Queries that a workgroup of attention/walk.wgsl takes.
pub const BUNDLE: usize = 16;

/// The vec4s of one packed block; see operand.wgsl.
pub const OPERAND_SIZE: usize = 13;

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
    Sigmoid,
    Silu,
}

/// Every shader opens with these.
const CONSTANTS: [(&str, usize); 23] = [
    ("GRID_WIDTH", GRID_WIDTH as usize),
    ("BLOCK", BLOCK),
    ("PARTS", PARTS),
    ("TILE", ATTENTION_TILE),
    ("NORM_LANES", Norm::LANES),
    ("MAX_PAIRS", MAX_HEAD_SIZE / 2),
    ("BUNDLE", BUNDLE),
    ("MAX_UNSEEN", MAX_UNSEEN),
    ("MAX_PART", MAX_KEY_SIZE / PARTS),
    ("MAX_EXPERTS", MAX_EXPERTS),
    ("MAX_USED_EXPERTS", MAX_USED_EXPERTS),
    ("OPERAND_SIZE", OPERAND_SIZE),
    ("ABSENT", ABSENT as usize),
    ("FIRST_IMAGE_TOKEN", FIRST_IMAGE_TOKEN as usize),
    ("ROW_WORDS", ROW_WORDS),
    ("TILE_WORDS", TILE_WORDS),
    ("STEP_GAIN", RowStepKind::Gain as usize),
    ("STEP_BIAS", RowStepKind::Bias as usize),
    ("STEP_PLUS", RowStepKind::Plus as usize),
    ("STEP_SCALE", RowStepKind::Scale as usize),
    ("STEP_LEARNED_SCALE", RowStepKind::LearnedScale as usize),
    ("STEP_SIGMOID", RowStepKind::Sigmoid as usize),
    ("STEP_SILU", RowStepKind::Silu as usize),
];

macro_rules! piece {
    ($name:literal) => {{
        const SOURCE: &str = include_str!(concat!("../../../shaders/", $name, ".wgsl"));
        const CODE: &[u8; uncomment::length_of_code(SOURCE)] = &uncomment::code(SOURCE);
        str::from_utf8(CODE).expect("whole lines are dropped")
    }};
}

/// One variant of a kernel. Where one packs its output, it names the dot product that will read it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shader {
    Embed(Format),
    Pack(Dot),
    Matmul(MatmulShader),
    Normalize { pack: Option<Dot> },
    Attention(AttentionShader),
    Convolve { pack: Option<Dot> },
    DeltaReady,
    DeltaWalk,
    Route,
    Group,
    Lower,
    Raise,
    Clip,
    Mix { pack: Option<Dot> },
    Argmax,
    Mask,
    Adjust,
    Tally,
    Conclude,
    Shortlist,
    Draw,
    Report,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MatmulShader {
    pub formats: Vec<Format>,
    pub combine: CombineShader,
    /// The staged form never does.
    pub packs: bool,
    pub has_experts: bool,
    pub has_addend: bool,
    pub form: MatmulForm,
    pub dot: Dot,
    pub halves: Halves,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatmulForm {
    OneToken { row_threads: usize },
    FewTokens,
    Staged { tokens: usize },
}

impl MatmulForm {
    /// What a workgroup takes.
    pub fn tokens(self) -> usize {
        match self {
            Self::OneToken { .. } => 1,
            Self::FewTokens => FEW_TOKENS,
            Self::Staged { tokens } => tokens,
        }
    }

    /// The same, in tiles of 32 rows.
    pub fn tiles(self) -> usize {
        if self.is_staged() { 2 } else { 1 }
    }

    pub fn threads(self) -> usize {
        match self {
            Self::OneToken { row_threads } => BLOCK * row_threads,
            Self::FewTokens => BLOCK * PARTS,
            Self::Staged { tokens } => 4 * tokens,
        }
    }

    pub fn is_staged(self) -> bool {
        matches!(self, Self::Staged { .. })
    }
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
    Walk { is_biased: bool },
    Split { is_biased: bool },
    Merge { pack: Option<Dot> },
}

/// A buffer that a shader declares; its place in the list is its binding number.
pub struct Binding {
    pub name: String,
    pub kind: wgpu::BufferBindingType,
}

impl Shader {
    /// The variants that a plan can ask for. A matmul's matrices share no code, so each format comes once in each place
    /// and form, and the other switches take turns.
    pub fn all() -> Vec<Self> {
        use AttentionShader::*;
        let mut all = vec![Self::Argmax, Self::Mask, Self::Adjust, Self::Tally, Self::Conclude, Self::Shortlist];
        all.extend([Self::Draw, Self::Report, Self::Pack(Dot::Packed), Self::Pack(Dot::Float)]);
        all.extend([Self::Attention(Rotate), Self::DeltaReady, Self::DeltaWalk, Self::Route, Self::Group]);
        all.extend([Self::Lower, Self::Raise, Self::Clip]);
        for is_biased in [false, true] {
            all.extend([Walk { is_biased }, Split { is_biased }].map(Self::Attention));
        }
        for pack in [None, Some(Dot::Packed), Some(Dot::Float)] {
            all.extend([Self::Attention(Merge { pack }), Self::Normalize { pack }]);
            all.extend([Self::Convolve { pack }, Self::Mix { pack }]);
        }
        all.extend(Format::ALL.map(Self::Embed));
        let side_by_side = (1..=3).map(|count| (CombineShader::Concatenate, count));
        let others = [(CombineShader::Gate, 2), (CombineShader::Activate, 1), (CombineShader::AddTo, 1)];
        for (turn, (combine, count)) in side_by_side.chain(others).enumerate() {
            let one_token = MatmulForm::OneToken { row_threads: ROW_THREADS[turn / 2 % 2] };
            for form in [one_token, MatmulForm::FewTokens, MatmulForm::Staged { tokens: TILE_TOKENS[turn / 2 % 2] }] {
                all.extend((0..Format::ALL.len()).map(|first| {
                    Self::Matmul(MatmulShader {
                        formats: Format::ALL.into_iter().cycle().skip(first).take(count).collect(),
                        combine,
                        packs: !form.is_staged() && first % 2 == 0,
                        has_experts: first % 4 < 2
                            && matches!((combine, count), (CombineShader::Concatenate, 1) | (CombineShader::Gate, _)),
                        has_addend: first % 4 == 3 || first % 4 == 2 && count < 3,
                        form,
                        dot: [Dot::Packed, Dot::Float][turn % 2],
                        halves: [Halves::Native, Halves::Manual][turn / 3],
                    })
                }));
            }
        }
        all
    }

    pub fn source(&self) -> String {
        self.source_and_bindings(&[]).0
    }

    /// `edits` replace text in the pieces.
    pub(super) fn source_and_bindings(&self, edits: &[(String, String)]) -> (String, Vec<Binding>) {
        let mut source = CONSTANTS.map(|(name, value)| constant(name, value)).concat();
        let mut bindings = Vec::new();
        for line in piece!("exact").lines().chain(self.body().lines()) {
            if let Some(binding) = declared_binding(line) {
                source += &format!("@group(0) @binding({}) ", bindings.len());
                bindings.push(binding);
            }
            source.extend([line, "\n"]);
        }
        for (from, to) in edits {
            source = source.replace(from, to);
        }
        (unroll(&source), bindings)
    }

    fn body(&self) -> String {
        let search = |kernel: &[&str]| [&[piece!("scores"), piece!("sample/search")], kernel].concat().concat();
        match self {
            Self::Embed(format) => {
                let embed = for_matrix(piece!("embed"), *format, 0);
                [piece!("table"), piece!("packing"), piece!("halves/manual"), &embed].concat()
            }
            Self::Pack(dot) => packer(Some(*dot)) + piece!("pack"),
            Self::Matmul(matmul) => matmul.body(),
            Self::Normalize { pack } => packer(*pack) + piece!("gates") + piece!("lane_sum") + piece!("normalize"),
            Self::Convolve { pack } => {
                packer(*pack) + piece!("table") + piece!("gates") + piece!("recurrence/convolve")
            }
            Self::DeltaReady => {
                let helpers = [piece!("vectors"), piece!("lane_sum"), piece!("gates"), piece!("recurrence/softplus")];
                helpers.concat() + piece!("recurrence/delta") + piece!("recurrence/delta_ready")
            }
            Self::DeltaWalk => [piece!("table"), piece!("recurrence/delta"), piece!("recurrence/delta_walk")].concat(),
            Self::Route => {
                [piece!("vectors"), piece!("gates"), piece!("experts/seats"), piece!("experts/route")].concat()
            }
            Self::Lower => {
                [piece!("table"), piece!("operand"), piece!("lane_sum"), piece!("adapt/update"), piece!("adapt/lower")]
                    .concat()
            }
            Self::Raise => [piece!("table"), piece!("adapt/update"), piece!("adapt/raise")].concat(),
            Self::Clip => [piece!("vectors"), piece!("gates"), piece!("clip")].concat(),
            Self::Group => [piece!("experts/seats"), piece!("experts/group")].concat(),
            Self::Mix { pack } => packer(*pack) + piece!("experts/mix"),
            Self::Attention(kernel) => [piece!("table"), piece!("attention/cache"), &kernel.body()].concat(),
            Self::Argmax => [piece!("scores"), piece!("argmax")].concat(),
            Self::Mask => [piece!("scores"), piece!("sample/mask")].concat(),
            Self::Adjust => [piece!("scores"), piece!("sample/adjust")].concat(),
            Self::Tally => search(&[piece!("sample/narrow"), piece!("sample/bins"), piece!("sample/tally")]),
            Self::Conclude => search(&[piece!("sample/narrow"), piece!("sample/conclude")]),
            Self::Shortlist => search(&[piece!("sample/shortlist")]),
            Self::Draw => search(&[piece!("sample/narrow"), piece!("sample/bins"), piece!("sample/draw")]),
            Self::Report => search(&[piece!("sample/report")]),
        }
    }
}

impl AttentionShader {
    fn body(self) -> String {
        match self {
            Self::Rotate => {
                [piece!("vectors"), piece!("lane_sum"), piece!("attention/head"), piece!("attention/rotate")].concat()
            }
            Self::Walk { is_biased } => bias(is_biased) + piece!("attention/bundle") + piece!("attention/walk"),
            Self::Split { is_biased } => bias(is_biased) + piece!("attention/split"),
            Self::Merge { pack } => packer(pack) + piece!("attention/merge"),
        }
    }
}

fn bias(is_biased: bool) -> String {
    if !is_biased {
        return piece!("attention/bias/none").to_owned();
    }
    constant("DISTANCE_BUCKETS", crate::exact::DISTANCE_BUCKETS) + piece!("vectors") + piece!("attention/bias/distance")
}

impl MatmulShader {
    fn body(&self) -> String {
        let is_gated = self.combine == CombineShader::Gate;
        let mut body = constant("TOKENS", self.form.tokens());
        body += &constant("THREADS", self.form.threads());
        body += &constant("SIDE_BY_SIDE", if is_gated { 1 } else { self.formats.len() });
        body += &format!("const IS_GATED = {is_gated};\n");
        body += &packer(self.packs.then_some(self.dot));
        if !self.packs {
            body += dot_piece(self.dot);
        }
        body += if self.halves == Halves::Native { piece!("halves/native") } else { piece!("halves/manual") };
        body.extend([piece!("packing"), piece!("matmul/common")]);
        body.extend(if self.has_experts {
            [piece!("experts/seats"), piece!("matmul/experts")]
        } else {
            [piece!("matmul/dense"), ""]
        });
        body += if self.has_addend { piece!("matmul/addend") } else { piece!("matmul/addend_none") };

        let (kernel, rows) = self.form_pieces();
        body += &kernel;
        for (slot, &format) in self.formats.iter().enumerate() {
            let term = if format.is_float() { piece!("matmul/float_term") } else { piece!("matmul/integer_term") };
            body += &for_matrix(&[term, &rows].concat(), format, slot);
        }
        for absent in self.formats.len()..3 {
            body += &format!("fn sum_rows_{absent}(thread: Thread, tile: u32) -> Sums {{ return Sums(); }}\n");
        }
        if matches!(self.combine, CombineShader::Gate | CombineShader::Activate) {
            body.extend([piece!("gates"), piece!("activation")]);
        }
        body + match self.combine {
            CombineShader::Concatenate => piece!("combine/concatenate"),
            CombineShader::Gate => piece!("combine/gate"),
            CombineShader::Activate => piece!("combine/activate"),
            CombineShader::AddTo => piece!("combine/add_to"),
        }
    }

    /// The kernel, and what it needs for each matrix.
    fn form_pieces(&self) -> (String, String) {
        let has_floats = self.formats.iter().any(|format| format.is_float());
        // One block of floats is several loads already, and with several tokens one block fills the registers.
        let blocks_ahead = if self.form.tokens() == 1 && !has_floats { 2 } else { 1 };
        let parts = constant("AHEAD", blocks_ahead) + piece!("matmul/parts");
        match self.form {
            MatmulForm::Staged { .. } => {
                let lines = if has_floats { "8u" } else { "INTEGER_UNITS + 2u" };
                let shared = format!("const STAGE_LINES = {lines};\n") + piece!("matmul/staged");
                (shared, piece!("matmul/staged_rows").to_owned())
            }
            MatmulForm::OneToken { row_threads } if row_threads > PARTS => (
                parts + &constant("SHARES", row_threads / PARTS) + piece!("matmul/shared_terms"),
                [piece!("matmul/block_term"), piece!("matmul/part_by_several")].concat(),
            ),
            _ => (parts, [piece!("matmul/block_term"), piece!("matmul/part_by_one")].concat()),
        }
    }
}

fn constant(name: &str, value: usize) -> String {
    format!("const {name} = {value}u;\n")
}

fn dot_piece(dot: Dot) -> &'static str {
    if dot == Dot::Packed { piece!("dot/packed") } else { piece!("dot/float") }
}

fn packer(pack: Option<Dot>) -> String {
    let own = pack.map_or([piece!("pack_none"), ""], |dot| [piece!("pack_blocks"), dot_piece(dot)]);
    [piece!("vectors"), piece!("operand"), own[0], own[1]].concat()
}

/// The binding and the decoder of one matrix, and `user`, with their names in capitals filled in.
fn for_matrix(user: &str, format: Format, slot: usize) -> String {
    let scales = format.packing().map(|packing| packing.scales);
    let traits = [
        ("HAS_SCALES", scales.is_some()),
        ("HAS_OFFSET", scales.is_some_and(|scales| scales.has_offset())),
        ("HAS_HALVES", scales.is_some_and(|scales| scales.has_halves())),
        ("IS_NARROW", format != Format::F32),
    ];
    let traits = traits.map(|(name, holds)| format!("const {name}_SLOT = {holds};\n")).concat();
    // 32 rows of so many bytes, in vec4s.
    let size = |bytes: usize| format!("{}u", 2 * bytes);
    let mut decoder = format.decoder().to_owned();
    if let Some(table) = format.packing().and_then(|packing| packing.table) {
        let [a, b, c, d]: [u32; 4] = bytemuck::cast(table.values);
        decoder = decoder.replace("TABLE", &format!("vec4({a}u, {b}u, {c}u, {d}u)"));
        decoder = decoder.replace("UNIT_BITS", &format!("{}u", table.unit.to_bits()));
    }
    [traits.as_str(), piece!("matrix"), &decoder, user]
        .concat()
        .replace("SLOT", &slot.to_string())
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
