//! Joins the pieces in shaders/ into whole shaders.

use crate::quant::Format;

/// Workgroups in one row of a dispatch; see `group_index` in exact.wgsl.
pub const GRID_WIDTH: u32 = 4096;

/// Tokens that a matmul's workgroup takes in prefill.
pub const TOKEN_TILE: usize = 8;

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
    Rotate,
    Attention,
    Argmax,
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
    GateSilu,
    AddTo,
}

/// A buffer that a shader declares; its place in the list is its binding number.
pub struct Binding {
    pub name: String,
    pub kind: wgpu::BufferBindingType,
}

impl Shader {
    /// Every variant that a plan can ask for.
    pub fn all() -> Vec<Self> {
        let mut all = vec![Self::Pack, Self::Rotate, Self::Attention, Self::Argmax];
        all.extend([Self::Adjust, Self::Tally, Self::Narrow, Self::Report]);
        all.extend(Format::ALL.map(Self::Embed));
        let concatenations = (1..=3).map(|count| (CombineShader::Concatenate, count));
        for (combine, count) in concatenations.chain([(CombineShader::GateSilu, 2), (CombineShader::AddTo, 1)]) {
            let base = Format::ALL.len();
            for mix in 0..base.pow(count) {
                let formats: Vec<_> = (0..count).map(|slot| Format::ALL[mix / base.pow(slot) % base]).collect();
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
        let mut source = format!("const GRID_WIDTH = {GRID_WIDTH}u;\n");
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
                let decoded = if format.is_float() { "FloatBlock" } else { "IntegerBlock" };
                let decoder = decoder(*format).replace("SLOT", "0");
                [piece!("operand"), &decoder, &piece!("embed").replace("DECODED", decoded)].concat()
            }
            Self::Pack => [piece!("operand"), piece!("pack_blocks"), piece!("pack")].concat(),
            Self::Matmul(matmul) => matmul.body(),
            Self::Rotate => [piece!("cache"), piece!("rotate")].concat(),
            Self::Attention => [piece!("cache"), piece!("attention")].concat(),
            Self::Argmax => [piece!("scores"), piece!("argmax")].concat(),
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
        body += piece!("operand");
        body += if self.packed_dot { piece!("dot_packed") } else { piece!("dot_plain") };
        body += if self.packs { piece!("pack_blocks") } else { piece!("pack_none") };
        body += piece!("matmul");
        for (slot, &format) in self.formats.iter().enumerate() {
            let term = match format {
                Format::F32 => "wide_term",
                _ if format.is_float() => "narrow_term",
                _ => "integer_term",
            };
            body += &[decoder(format), piece!("matmul_slot")]
                .concat()
                .replace("SLOT", &slot.to_string())
                .replace("TERM", term);
        }
        for absent in self.formats.len()..3 {
            body += &format!("fn sum_part_{absent}(thread: Thread, tile: u32) {{}}\n");
        }
        body + match self.combine {
            CombineShader::Concatenate => piece!("combine/concatenate"),
            CombineShader::GateSilu => piece!("combine/gate_silu"),
            CombineShader::AddTo => piece!("combine/add_to"),
        }
    }
}

fn decoder(format: Format) -> &'static str {
    match format {
        Format::F32 => piece!("quant/f32"),
        Format::F16 => piece!("quant/f16"),
        Format::BF16 => piece!("quant/bf16"),
        Format::Q8_0 => piece!("quant/q8_0"),
        Format::Q4_0 => piece!("quant/q4_0"),
    }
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
