//! Reads every shader variant. Software adapters give the right bits without pins, so no run can miss one.

use naga::valid::{Capabilities, FunctionInfo, ModuleInfo, ValidationFlags, Validator};
use naga::{AddressSpace, BinaryOperator, Expression, Function, Handle, MathFunction, Module, ScalarKind, Statement};
use samebit::backend::gpu::{AttentionShader, MatmulForm, Shader};
use std::sync::LazyLock;

/// The only functions that may hold float arithmetic, and how often each calls `pin`.
const ROUNDED: [(&str, usize); 4] = [("add", 3), ("sub", 3), ("mul", 3), ("add_exact_product", 2)];

/// The only functions that may make a `Whole`: an integer in a float, whose arithmetic is exact without pins.
const WHOLE_MAKERS: [&str; 4] = ["add_whole_product", "whole", "whole_half", "stored_whole"];

/// A kernel to spoil.
static MERGE: LazyLock<String> = LazyLock::new(|| Shader::Attention(AttentionShader::Merge { pack: None }).source());

fn compile(source: &str) -> (Module, ModuleInfo) {
    let module =
        naga::front::wgsl::parse_str(source).unwrap_or_else(|error| panic!("{}", error.emit_to_string(source)));
    let info = Validator::new(ValidationFlags::all(), Capabilities::empty()).validate(&module).unwrap();
    (module, info)
}

struct Reader<'a> {
    module: &'a Module,
    function: &'a Function,
    info: &'a FunctionInfo,
}

impl Reader<'_> {
    fn name(&self) -> &str {
        self.function.name.as_deref().unwrap()
    }

    fn is_float(&self, value: Handle<Expression>) -> bool {
        self.info[value].ty.inner_with(&self.module.types).scalar_kind() == Some(ScalarKind::Float)
    }

    fn is_pin(&self, function: Handle<Function>) -> bool {
        self.module.functions[function].name.as_deref() == Some("pin")
    }

    fn comes_from_pin(&self, value: Handle<Expression>) -> bool {
        matches!(self.function.expressions[value], Expression::CallResult(function) if self.is_pin(function))
    }

    fn goes_only_to_pin(&self, value: Handle<Expression>) -> bool {
        let is_pinned = |statement: &Statement| matches!(statement, Statement::Call { function, arguments, .. } if self.is_pin(*function) && *arguments == [value]);
        self.info[value].ref_count == 1 && self.function.body.iter().any(is_pinned)
    }

    fn is_exact_product(&self, value: Handle<Expression>) -> bool {
        let is_product =
            matches!(self.function.expressions[value], Expression::Binary { op: BinaryOperator::Multiply, .. });
        is_product && self.name() == "add_exact_product" && self.info[value].ref_count == 1
    }

    /// Whether it is a `Whole`, or points to one.
    fn is_whole(&self, value: Handle<Expression>) -> bool {
        let kind = match *self.info[value].ty.inner_with(&self.module.types) {
            naga::TypeInner::Pointer { base, .. } => Some(base),
            _ => self.info[value].ty.handle(),
        };
        kind.is_some_and(|kind| self.module.types[kind].name.as_deref() == Some("Whole"))
    }

    /// Sums and products of nothing but `Whole`s.
    fn is_whole_arithmetic(&self, value: Handle<Expression>) -> bool {
        match self.function.expressions[value] {
            Expression::AccessIndex { base, .. } => self.is_whole(base),
            Expression::Binary { op: BinaryOperator::Add | BinaryOperator::Multiply, left, right } => {
                self.is_whole_arithmetic(left) && self.is_whole_arithmetic(right)
            }
            _ => false,
        }
    }

    /// Whether any statement puts a plain float into a `Whole`.
    fn overwrites_a_whole(&self, block: &naga::Block) -> bool {
        block.iter().any(|statement| match statement {
            &Statement::Store { pointer, .. } => self.is_whole_arithmetic(pointer),
            Statement::Block(block) => self.overwrites_a_whole(block),
            Statement::If { accept: one, reject: other, .. } | Statement::Loop { body: one, continuing: other, .. } => {
                self.overwrites_a_whole(one) || self.overwrites_a_whole(other)
            }
            Statement::Switch { cases, .. } => cases.iter().any(|case| self.overwrites_a_whole(&case.body)),
            _ => false,
        })
    }

    fn is_allowed(&self, value: Handle<Expression>) -> bool {
        use BinaryOperator::{Add, Multiply, Subtract};
        match self.function.expressions[value] {
            Expression::Compose { .. } if self.is_whole(value) => WHOLE_MAKERS.contains(&self.name()),
            Expression::Binary { .. } if self.name() == "add_whole_product" => self.is_whole_arithmetic(value),
            Expression::Binary { op, left, right } if self.is_float(value) => {
                let operands_hold = self.comes_from_pin(left)
                    && (self.comes_from_pin(right) || op == Add && self.is_exact_product(right));
                let is_rounded_step =
                    matches!(op, Add | Subtract | Multiply) && operands_hold && self.goes_only_to_pin(value);
                self.is_exact_product(value) || is_rounded_step && ROUNDED.iter().any(|(name, _)| *name == self.name())
            }
            Expression::Math { fun, arg, .. } if self.is_float(value) || self.is_float(arg) => match fun {
                MathFunction::Abs | MathFunction::Min | MathFunction::Max => true,
                MathFunction::Unpack2x16float => self.name() == "exact_half_pair",
                _ => false,
            },
            Expression::As { expr, .. } if self.is_float(value) || self.is_float(expr) => {
                self.name() == "exact_float" && !self.is_float(expr)
            }
            Expression::SubgroupOperationResult { .. } | Expression::AtomicResult { .. } => !self.is_float(value),
            _ => true,
        }
    }

    /// `pin` must return its argument's bits, or-ed with something loaded from a uniform.
    fn pin_is_opaque(&self) -> bool {
        let at = |value: Handle<Expression>| &self.function.expressions[value];
        let is_uniform = |pointer| {
            matches!(*at(pointer), Expression::AccessIndex { base, .. } if matches!(*at(base),
                Expression::GlobalVariable(variable) if self.module.global_variables[variable].space == AddressSpace::Uniform))
        };
        matches!(self.function.body.last(), Some(&Statement::Return { value: Some(result) })
            if matches!(*at(result), Expression::Bitcast { expr, .. }
                if matches!(*at(expr), Expression::Binary { op: BinaryOperator::InclusiveOr, right, .. }
                    if matches!(*at(right), Expression::Load { pointer } if is_uniform(pointer)))))
    }
}

/// The functions that break the arithmetic's rules.
fn offenders(module: &Module, info: &ModuleInfo) -> Vec<String> {
    let functions = module.functions.iter().map(|(handle, function)| (function, &info[handle]));
    let entries =
        module.entry_points.iter().enumerate().map(|(index, entry)| (&entry.function, info.get_entry_point(index)));
    let readers = functions.chain(entries).map(|(function, info)| Reader { module, function, info });
    let offends = |reader: &Reader| {
        let all_allowed = reader.function.expressions.iter().all(|(value, _)| reader.is_allowed(value));
        !all_allowed
            || reader.overwrites_a_whole(&reader.function.body)
            || reader.name() == "pin" && !reader.pin_is_opaque()
    };
    readers.filter(offends).map(|reader| reader.name().to_owned()).collect()
}

fn offenders_in(source: &str) -> Vec<String> {
    let (module, info) = compile(source);
    offenders(&module, &info)
}

#[test]
fn no_shader_has_unpinned_float_arithmetic_or_passes_the_default_limits() {
    for shader in Shader::all() {
        let (module, info) = compile(&shader.source());
        assert_eq!(offenders(&module, &info), [""; 0], "{shader:?}");

        let globals = || module.global_variables.iter().map(|(_, global)| global);
        let shared = globals().filter(|global| global.space == AddressSpace::WorkGroup);
        let shared_bytes: u32 = shared.map(|global| module.types[global.ty].inner.size(module.to_ctx())).sum();
        let buffers = globals().filter(|global| matches!(global.space, AddressSpace::Storage { .. })).count();
        let threads: u32 = module.entry_points[0].workgroup_size.iter().product();
        // The one variant that needs more is used only where the adapter offers it.
        let form = if let Shader::Matmul(matmul) = &shader { Some(matmul.form) } else { None };
        let is_large = form == Some(MatmulForm::OneToken { row_threads: 32 });
        let (most_bytes, most_threads) = if is_large { (32_768, 1024) } else { (16_384, 256) };
        assert!(
            shared_bytes <= most_bytes && buffers <= 8 && threads <= most_threads,
            "{shader:?}: {shared_bytes}, {buffers}, {threads}"
        );
    }
}

#[test]
fn taking_out_any_pin_on_a_result_or_an_operand_is_caught() {
    let source = &*MERGE;
    let calls: Vec<_> =
        source.match_indices("pin(").map(|(at, _)| at).filter(|&at| !source[..at].ends_with("fn ")).collect();
    assert_eq!(calls.len(), ROUNDED.iter().map(|(_, pins)| pins).sum::<usize>());
    for at in calls {
        let without = [&source[..at], &source[at + "pin".len()..]].concat();
        assert_eq!(offenders_in(&without).len(), 1, "{}", &source[at..at + 24]);
    }
    assert_eq!(offenders_in(&source.replace("| batch.zero", "| 0u")), ["pin"]);
}

#[test]
fn plain_arithmetic_and_inexact_built_ins_are_caught() {
    let source = &*MERGE;
    for stray in [
        "total + peak",
        "pin(pin(total) / pin(peak))",
        "(vec2(total) * 2.0).x",
        "exp(total)",
        "inverseSqrt(total)",
        "fma(total, peak, peak)",
        "dot(vec2(total), vec2(peak))",
        "f32(tiles)",
        "bitcast<f32>(u32(total))",
        "unpack2x16float(tiles).x",
        "bitcast<f32>(pack2x16float(vec2(total)))",
        "add_whole_product(Whole(total), whole(1), whole(2)).value",
        "whole(3).value * whole(5).value",
        "total)); var forged = whole(1); forged.value = ((total",
    ] {
        assert_eq!(offenders_in(&source.replace("reciprocal(total)", stray)), ["main"], "{stray}");
    }
    for inexact in ["a.value / b.value", "a.value * 0.5"] {
        assert_eq!(offenders_in(&source.replace("a.value * b.value", inexact)), ["add_whole_product"], "{inexact}");
    }
}

/// The body of a function in translated source. Naga may add an underscore to a name.
fn body<'a>(source: &'a str, name: &str) -> &'a str {
    let start = [format!("\nfloat {name}("), format!("\nfloat {name}_(")].iter().find_map(|head| source.find(head));
    let rest = &source[start.unwrap_or_else(|| panic!("{name} is gone"))..];
    &rest[rest.find('{').unwrap()..rest.find("\n}").unwrap()]
}

/// Windows and Apple GPUs run these translations.
#[test]
fn the_pins_are_still_there_in_hlsl_and_msl() {
    use naga::back::{hlsl, msl};
    for shader in Shader::all() {
        let (module, info) = compile(&shader.source());
        let mut in_hlsl = String::new();
        let (options, pipeline) =
            (hlsl::Options { shader_model: hlsl::ShaderModel::V6_4, ..Default::default() }, Default::default());
        hlsl::Writer::new(&mut in_hlsl, &options, &pipeline).write(&module, &info, None).unwrap();
        let options = msl::Options { lang_version: (2, 4), ..Default::default() };
        let (in_msl, _) = msl::write_string(&module, &info, &options, &Default::default()).unwrap();

        for (source, pinned) in [(&in_hlsl, "asfloat((asuint(value"), (&in_msl, "as_type<float>(as_type<uint>(value")] {
            let pin = body(source, "pin");
            assert!(pin.contains(pinned) && pin.contains(") | ") && pin.contains("batch.zero"), "{shader:?}: {pin}");
            for (name, pins) in ROUNDED {
                assert_eq!(body(source, name).matches("pin(").count(), pins, "{shader:?}: {}", body(source, name));
            }
        }
    }
}
