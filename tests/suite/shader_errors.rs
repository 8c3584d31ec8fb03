//! GLSL and SPIR-V that is invalid, too large, or beyond what naga can represent.

use command_graph::{ErrorKind, Shader};
use glslang::SpirvVersion;

use crate::harness::spirv::{assemble_module, compile_glsl, create_glsl, load_module};
use crate::harness::{refused, seeds};

const SPIRV: &[u8] = include_bytes!("shaders/scale.spv");

/// The declarations that `create_line` makes for each index from 1 to `count`, and the one before.
fn chain_declarations(count: usize, create_line: impl Fn(usize, usize) -> String) -> String {
    (1..=count).map(|index| create_line(index, index - 1)).collect()
}

#[test]
fn an_unsupported_construct_is_rejected_with_its_name_and_a_remedy() {
    let require_extension = |name: &str| format!("#extension {name} : require\n");
    let cases: [(String, &str, [&str; 2]); 12] = [
        (
            require_extension("GL_EXT_buffer_reference")
                + "layout(buffer_reference) buffer Node { uint value; }; layout(push_constant) uniform P { Node node; };",
            "data[i] = node.value;",
            ["`buffer_reference`", "bind it"],
        ),
        (
            require_extension("GL_KHR_cooperative_matrix")
                + &require_extension("GL_KHR_memory_scope_semantics"),
            "coopmat<uint, gl_ScopeSubgroup, 16, 16, gl_MatrixUseA> m; coopMatLoad(m, data, 0, 16, 0);",
            ["CooperativeMatrix", "without cooperative matrices"],
        ),
        (
            require_extension("GL_ARB_shader_clock"),
            "data[i] = clock2x32ARB().x;",
            ["`OpReadClockKHR`", "rewrite"],
        ),
        (
            require_extension("GL_EXT_shared_memory_block") + "shared Tile { uint word; };",
            "data[i] = word;",
            ["`shared` blocks", "one `shared` array"],
        ),
        (
            "layout(binding = 1) buffer B { uint x; } many[4];".into(),
            "data[i] = many[data[0]].x;",
            ["`many`", "`switch`"],
        ),
        (
            "layout(binding = 1) uniform sampler2DShadow depth;".into(),
            "data[i] = uint(textureLod(depth, vec3(0.5), 0.0));",
            ["Dref", "compare it in the shader"],
        ),
        (
            "layout(binding = 1) uniform usampler2D ids;".into(),
            "data[i] = texture(ids, vec2(0)).x;",
            ["integer texture", "texelFetch"],
        ),
        (
            "layout(binding = 1) uniform usamplerBuffer ids;".into(),
            "data[i] = texelFetch(ids, 0).x;",
            ["texel buffer", "`buffer` block"],
        ),
        (
            "layout(binding = 1, r32ui) uniform uimage2D counts;".into(),
            "data[i] = imageAtomicAdd(counts, ivec2(0), 1u);",
            ["result of `OpAtomicIAdd`", "in a buffer"],
        ),
        (
            "layout(binding = 1, r32ui) coherent uniform uimage2D shared_image;".into(),
            "imageStore(shared_image, ivec2(i), uvec4(i)); memoryBarrierImage(); data[i] = imageLoad(shared_image, ivec2(0)).x;",
            ["device-scope barrier", "groupMemoryBarrier"],
        ),
        (
            require_extension("GL_EXT_spirv_intrinsics")
                + "spirv_execution_mode(extensions = [\"SPV_KHR_float_controls\"], capabilities = [4468], 4463, 32);",
            "",
            ["`RoundingModeRTZ`", "remove it"],
        ),
        (
            require_extension("GL_NV_shader_sm_builtins"),
            "data[i] = gl_SMIDNV;",
            ["`SMIDNV`", "`arg`"],
        ),
    ];
    for (declarations, body, mentions) in cases {
        let source = create_glsl(&declarations, body);
        for shader in
            [Shader::glsl(&source), load_module(&compile_glsl(&source, SpirvVersion::SPIRV1_6))]
        {
            assert_eq!(refused(shader, &mentions).kind(), ErrorKind::Unsupported, "{source}");
        }
    }
}

#[test]
fn unsupported_spirv_is_rejected_with_its_function_and_line() {
    let load_with = |decoration: &str, body: &str| {
        load_module(&assemble_module(&format!(
            r#"OpCapability Shader OpCapability VariablePointers OpMemoryModel Logical GLSL450
            OpEntryPoint GLCompute %main "main" %a %b OpExecutionMode %main LocalSize 1 1 1
            %file = OpString "origin.hlsl" OpName %main "main" {decoration}
            %void = OpTypeVoid %type = OpTypeFunction %void %uint = OpTypeInt 32 0
            %bool = OpTypeBool %true = OpConstantTrue %bool %pointer = OpTypePointer Workgroup %uint
            %a = OpVariable %pointer Workgroup %b = OpVariable %pointer Workgroup
            %main = OpFunction %void None %type %entry = OpLabel OpLine %file 12 0 {body} OpReturn OpFunctionEnd"#
        )))
    };
    refused(
        load_with("", "%p = OpSelect %pointer %true %a %b"),
        &["`main` at origin.hlsl:12", "`VariablePointers`"],
    );
    refused(load_with("OpDecorate %true FPRoundingMode RTZ", ""), &["FPRoundingMode"]);
}

#[test]
fn invalid_glsl_is_rejected_with_its_line() {
    for (declarations, mention) in [
        ("uint x = ;", "syntax error"),
        ("#include \"common.glsl\"", "glslc -E"),
        ("#error stop here", "stop here"),
        ("uint größe;", "character set"),
        ("uint x = \0;", "character set"),
        ("layout(binding = 1) uniform uint loose;", "outside a block"),
    ] {
        let error = refused(Shader::glsl(&create_glsl(declarations, "")), &["glsl:2:", mention]);
        assert_eq!(error.kind(), ErrorKind::Shader, "{error}");
    }
    let include = "#extension GL_GOOGLE_include_directive : require\n#include \"Cargo.toml\"";
    refused(Shader::glsl(&create_glsl(include, "")), &["glsl:3:", "`#include` is not supported"]);
    refused(Shader::glsl(""), &["entry point"]);
    refused(Shader::glsl("\n#version 999"), &["glsl:2:", "#version 450"]);
}

#[test]
fn glsl_that_grows_exponentially_or_nests_too_deeply_is_rejected() {
    let macros =
        chain_declarations(40, |i, j| format!("#define M{i} M{j} M{j}\n")) + "#define M0\n";
    let nest_calls = |name: &str| format!("{}i{}", format!("{name}(").repeat(40), ")".repeat(40));
    let cases = [
        (macros.clone(), "M40".to_owned(), "macros expand"),
        (format!("{macros}#if M40\n#endif"), String::new(), "macros expand"),
        (
            "#define TWICE(x) (x + x)".into(),
            format!("data[i] = {};", nest_calls("TWICE")),
            "macros expand",
        ),
        (
            "#define PASTE(x) x##x\n#define GROW(x) PASTE(x)".into(),
            nest_calls("GROW"),
            "macros expand",
        ),
        ("#define OPEN ((((((((((".into(), "OPEN ".repeat(2000), "10000 deep"),
        (String::new(), format!("i{};", ",i".repeat(100_000)), "commas"),
        (
            "struct S0 { uint x; };".to_owned()
                + &chain_declarations(40, |i, j| format!("struct S{i} {{ S{j} a, b; }};")),
            "S40 value;".into(),
            "members in all",
        ),
        (
            "const uint A0 = 1;".to_owned()
                + &chain_declarations(40, |i, j| {
                    format!("const uint A{i}{} = {{ A{j}, A{j} }};", "[2]".repeat(i))
                }),
            String::new(),
            "a constant expands",
        ),
        (
            "void f0() {}".to_owned()
                + &chain_declarations(40, |i, j| format!("void f{i}() {{ f{j}(); f{j}(); }}")),
            "f40();".into(),
            "inlined",
        ),
        (String::new(), "uint large[100000]; large[i] = i;".into(), "in a buffer"),
    ];
    for (declarations, body, mention) in cases {
        let error = refused(Shader::glsl(&create_glsl(&declarations, &body)), &["glsl", mention]);
        assert_eq!(error.kind(), ErrorKind::Limit, "{error}");
    }
}

#[test]
fn a_long_else_if_chain_compiles_as_glsl_and_is_too_slow_to_validate_as_spirv() {
    let chain =
        chain_declarations(900, |i, _| format!("if (i == {i}u) data[0] = {i}u; else ")) + "{}";
    let source = create_glsl("", &chain);
    Shader::glsl(&source).expect("it is within the limit on nesting");
    let loaded = std::thread::Builder::new()
        .stack_size(64 << 20)
        .spawn(move || load_module(&compile_glsl(&source, SpirvVersion::SPIRV1_5)));
    let error = refused(loaded.expect("a thread").join().expect("no panic"), &["`switch`"]);
    assert_eq!(error.kind(), ErrorKind::Limit);
}

#[test]
fn truncated_spirv_is_rejected() {
    for length in [0, 3, 20, 21, 400, SPIRV.len() - 4] {
        let error = refused(Shader::spirv(&SPIRV[..length]), &["SPIR-V"]);
        assert_eq!(error.kind(), ErrorKind::Shader, "cut to {length} bytes");
    }
    refused(Shader::spirv(b"#version 450\nvoid main() {}"), &["magic number"]);
}

/// An `Internal` error is a caught panic.
#[test]
fn corrupted_input_never_panics() {
    let (words, text) =
        (bytemuck::pod_collect_to_vec::<u8, u32>(SPIRV), include_str!("shaders/scale.comp"));
    for seed in seeds(300) {
        let (mut random, mut words, mut text) =
            (fastrand::Rng::with_seed(seed), words.clone(), text.as_bytes().to_vec());
        let (word_index, byte_index) = (random.usize(..words.len()), random.usize(..text.len()));
        words[word_index] = if random.bool() {
            random.u32(..80)
        } else {
            words[word_index] ^ 1 << random.u32(..32)
        };
        text[byte_index] = random.u8(..);
        for result in [load_module(&words), Shader::glsl(&String::from_utf8_lossy(&text))] {
            let error = result.err().filter(|error| error.kind() == ErrorKind::Internal);
            assert!(error.is_none(), "seed {seed}: {error:?}");
        }
    }
}
