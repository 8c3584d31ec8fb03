//! GLSL and SPIR-V compute through the library what the driver computes from the same SPIR-V.
//!
//! The sources follow the chapters of the GLSL specification, and [`opcodes`] the instructions of
//! SPIR-V that no GLSL compiles to. They avoid only what those leave undefined.

mod comparison;
mod driver;
mod opcodes;

use command_graph::{Feature, Shader};
use glslang::SpirvVersion;

use crate::harness::spirv::{compile_glsl, load_module, optimize_module};
use comparison::{Comparison, Constant, Variant};

/// Compares `source` as GLSL, as SPIR-V of version `oldest`, and as optimised SPIR-V 1.6.
fn create_comparison(source: &str, oldest: SpirvVersion) -> Comparison {
    let (extensions, body): (Vec<_>, Vec<_>) =
        source.lines().partition(|line| line.starts_with("#extension"));
    let prelude = include_str!("../shaders/differential/prelude.glsl");
    let first_line = extensions.len() + 1;
    let text = format!(
        "#version 460\n{}\n{prelude}#line {first_line}\n{}\n",
        extensions.join("\n"),
        body.join("\n")
    );
    let create_variant = |name, words: Vec<u32>| Variant {
        name,
        shader: load_module(&words).expect("it loads"),
        words,
    };
    let variants = vec![
        Variant {
            name: "GLSL",
            words: compile_glsl(&text, SpirvVersion::SPIRV1_5),
            shader: Shader::glsl(&text).expect("it compiles"),
        },
        create_variant("the oldest SPIR-V", compile_glsl(&text, oldest)),
        create_variant(
            "optimised SPIR-V",
            optimize_module(&compile_glsl(&text, SpirvVersion::SPIRV1_6)),
        ),
    ];
    Comparison { source: source.to_owned(), variants, ..Comparison::default() }
}

macro_rules! compare_sources {
    ($($name:ident: $version:ident, [$($feature:ident),*];)*) => {$(
        #[test]
        fn $name() {
            let source = include_str!(concat!("../shaders/differential/", stringify!($name), ".glsl"));
            let features = &[$(Feature::$feature),*];
            Comparison { features, ..create_comparison(source, SpirvVersion::$version) }.assert_same_results();
        }
    )*};
}

compare_sources! {
    integer_operations: SPIRV1_0, [];
    float_operations: SPIRV1_0, [];
    composite_types: SPIRV1_0, [];
    control_flow: SPIRV1_0, [];
    function_calls: SPIRV1_0, [];
    natural_layouts: SPIRV1_0, [];
    explicit_layouts: SPIRV1_0, [];
    aliased_descriptors: SPIRV1_0, [];
    atomic_operations: SPIRV1_0, [];
    memory_model: SPIRV1_3, [];
    narrow_types: SPIRV1_3, [F16, I16];
    wide_types: SPIRV1_0, [F64, I64, AtomicI64];
    subgroup_operations: SPIRV1_3, [Subgroups];
}

#[test]
fn specialization_constants() {
    use Constant::{Float, Integer, Unsigned};
    let source = include_str!("../shaders/differential/specialization_constants.glsl");
    let settings: [&[_]; 2] = [
        &[(0, Unsigned(64))],
        &[
            (0, Unsigned(64)),
            (1, Integer(-77)),
            (2, Unsigned(0xf000_0001)),
            (3, Unsigned(0)),
            (4, Float(-0.5)),
            (5, Integer(9)),
        ],
    ];
    for constants in settings {
        Comparison { constants, ..create_comparison(source, SpirvVersion::SPIRV1_0) }
            .assert_same_results();
    }
}
