//! GLSL and SPIR-V kernels in graphs: their results and their arguments.

use command_graph::{CommandGraph, ErrorKind, Shader};

use crate::harness::spirv::{assemble_module, create_glsl, load_in_each_language, load_module};
use crate::harness::{assert_each, assert_holds, graph_of, launch, on_every_device, refused};

const GROUP_OF_64: &str = "layout(local_size_x = 64) in;";

/// Each of these once ran as another program, or was rejected.
#[test]
fn regression_inputs_give_their_stated_results() {
    macro_rules! list_inputs {
        ($($name:literal => $expected:expr,)*) => {
            [$((include_str!(concat!("shaders/regressions/", $name, ".comp")), $expected as fn(u32) -> u32)),*]
        };
    }
    let inputs = list_inputs! {
        "atomic_add" => |i| if i == 0 { 64 } else { i },
        "global_initializer" => |i| 2 * i,
        "local_size_id" => |i| 64_000 + i,
        "memory_barrier_shared" => |i| 63 - i,
        "mul_extended" => |i| i / 2,
        "negative_infinity" => |i| i,
        "nested_array" => |_| 12_345,
        "not_equal_nan" => |_| 1,
        "push_constant_array" => |_| 8,
        "short_circuit" => |i| i,
        "spec_constant_array" => |i| 63 - i,
        "spec_constant_op" => |i| i + 32,
        "struct_array_argument" => |i| i + 2,
        "unused_int8_type" => |i| i + 1,
    };
    let inputs = inputs
        .map(|(source, expected)| (source, load_in_each_language(source).expect(source), expected));
    on_every_device(move |device| {
        for (source, shaders, expected) in &inputs {
            for shader in shaders {
                let data = device.buffer_from(&Vec::from_iter(0..64u32))?;
                let mut kernel = shader.kernel("main")?.over(64).bind("data", &data);
                if source.contains("local_size_x_id") {
                    kernel = kernel.constant("0", 64);
                }
                if source.contains("push_constant") {
                    kernel = kernel.arg("p", [7u32, 8]);
                }
                launch(device, kernel, 1)?;
                assert_each(&data, |index| expected(index as u32));
            }
        }
        Ok(())
    });
}

#[test]
fn rust_types_are_checked_against_an_explicit_layout() {
    let declarations = "#extension GL_EXT_scalar_block_layout : require
        #extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
        layout(binding = 1, scalar) buffer Points { vec3 points[]; };
        layout(binding = 2, std140) uniform Weights { float first; float weights[2]; } weights;
        layout(binding = 3) buffer Bytes { uint8_t bytes[]; };";
    let body =
        "data[i] = uint(points[i].z * weights.weights[1]) + bytes[i + 1]; bytes[0] = uint8_t(9);";
    let shader = Shader::glsl(&create_glsl(declarations, body)).expect("it compiles");
    on_every_device(move |device| {
        let (data, bytes) =
            (device.buffer::<u32>(2)?, device.buffer_from(&[1u8, 2, 3, 4, 5, 6, 7, 8])?);
        let points = device.buffer_from(&[[0.0f32; 3], [1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])?;
        let weights = [[0.0f32; 4], [0.0; 4], [10.0, 0.0, 0.0, 0.0]];
        let kernel = shader.kernel("main")?.over(2).bind("data", &data).arg("weights", weights);
        let kernel = kernel.bind("points", &points.slice(1..)?).bind("bytes", &bytes.slice(4..)?);
        launch(device, kernel.clone(), 1)?;
        assert_holds(&data, &[36, 67]);
        assert_holds(&bytes, &[1, 2, 3, 4, 9, 6, 7, 8]);

        let add_kernel = |kernel| CommandGraph::new(device).add(kernel);
        let mentions = ["`points`", "stride 12"];
        let error = refused(
            add_kernel(kernel.clone().bind("points", &device.buffer::<[f32; 4]>(3)?)),
            &mentions,
        );
        assert_eq!(error.kind(), ErrorKind::Type);
        refused(add_kernel(kernel.clone().arg("weights", [0.0f32; 3])), &["`weights`", "at 16"]);
        refused(
            add_kernel(kernel.bind("bytes", &bytes.slice(..7)?)),
            &["`bytes`", "multiple of 4"],
        );
        Ok(())
    });
}

#[test]
fn the_elements_of_a_descriptor_array_bind_one_by_one() {
    let declarations = format!(
        "{GROUP_OF_64} layout(binding = 1) readonly buffer Term {{ uint values[]; }} terms[3];"
    );
    let source = create_glsl(&declarations, "data[i] = terms[0].values[i] + terms[2].values[i];");
    let shaders = load_in_each_language(&source).expect("it loads");
    on_every_device(move |device| {
        for shader in &shaders {
            let (data, term) = (device.buffer::<u32>(2)?, device.buffer_from(&[1u32, 2, 30, 40])?);
            let kernel = shader.kernel("main")?.over(2).bind("data", &data).bind("terms[0]", &term);
            refused(CommandGraph::new(device).add(kernel.clone()), &["`terms[2]` is not bound"]);
            launch(device, kernel.bind("terms[2]", &term.slice(2..)?), 1)?;
            assert_holds(&data, &[31, 42]);
        }
        Ok(())
    });
}

/// glslang gives each use of the table its own variable, and together they pass the private limit.
#[test]
fn a_constant_table_is_stored_once_however_often_it_is_indexed() {
    let values = Vec::from_iter((0..1024).map(|index| (index * 3).to_string())).join(",");
    let declarations = format!("{GROUP_OF_64} const uint TABLE[] = {{ {values} }};");
    let source = create_glsl(&declarations, "data[i] = TABLE[i] + TABLE[i + 1] + TABLE[1023 - i];");
    Shader::glsl(&source).expect("one copy is within the limit");
    let copies =
        "uint first[] = TABLE, second[] = TABLE; first[i]++; second[i]++; data[i] = TABLE[i];";
    refused(Shader::glsl(&create_glsl(&declarations, copies)), &["the limit is 8192"]);
}

#[test]
fn glsl_that_omits_its_version_or_a_type_extension_compiles() {
    let source = create_glsl("", "data[i] = uint(int32_t(7)) + __LINE__;");
    on_every_device(move |device| {
        let data = device.buffer::<u32>(1)?;
        let shader = Shader::glsl(&source.replace("#version 450", ""))?;
        launch(device, shader.kernel("main")?.over(1).bind("data", &data), 1)?;
        assert_holds(&data, &[11]);
        Shader::glsl(&source)?;
        Ok(())
    });
}

/// The `WorkgroupSize` built-in takes precedence over each `LocalSize`.
const SEVERAL_ENTRY_POINTS: &str = r#"
    OpCapability Shader
    OpMemoryModel Logical GLSL450
    OpEntryPoint GLCompute %first "first" %data %index
    OpEntryPoint GLCompute %second "second" %other
    OpEntryPoint Fragment %fragment "fragment"
    OpExecutionMode %first LocalSize 1 1 1
    OpExecutionMode %second LocalSize 1 1 1
    OpExecutionMode %fragment OriginUpperLeft
    OpDecorate %size BuiltIn WorkgroupSize
    OpDecorate %index BuiltIn LocalInvocationIndex
    OpDecorate %array ArrayStride 4
    OpDecorate %Block Block
    OpMemberDecorate %Block 0 Offset 0
    OpDecorate %data DescriptorSet 0
    OpDecorate %data Binding 0
    OpDecorate %other DescriptorSet 0
    OpDecorate %other Binding 1
    %void = OpTypeVoid
    %function = OpTypeFunction %void
    %uint = OpTypeInt 32 0
    %uvec3 = OpTypeVector %uint 3
    %zero = OpConstant %uint 0
    %one = OpConstant %uint 1
    %four = OpConstant %uint 4
    %size = OpConstantComposite %uvec3 %four %one %one
    %array = OpTypeRuntimeArray %uint
    %Block = OpTypeStruct %array
    %block_pointer = OpTypePointer StorageBuffer %Block
    %uint_pointer = OpTypePointer StorageBuffer %uint
    %input_pointer = OpTypePointer Input %uint
    %data = OpVariable %block_pointer StorageBuffer
    %other = OpVariable %block_pointer StorageBuffer
    %index = OpVariable %input_pointer Input
    %first = OpFunction %void None %function
    %first_block = OpLabel
    %i = OpLoad %uint %index
    %element = OpAccessChain %uint_pointer %data %zero %i
    OpStore %element %i
    OpReturn
    OpFunctionEnd
    %second = OpFunction %void None %function
    %second_block = OpLabel
    %counter = OpAccessChain %uint_pointer %other %zero %zero
    %old = OpAtomicIIncrement %uint %counter %one %zero
    OpReturn
    OpFunctionEnd
    %fragment = OpFunction %void None %function
    %fragment_block = OpLabel
    OpKill
    OpFunctionEnd"#;

#[test]
fn each_entry_point_has_its_own_resources() {
    let shader = load_module(&assemble_module(SEVERAL_ENTRY_POINTS)).expect("it loads");
    refused(shader.kernel("fragment"), &["`first`, `second`"]);
    on_every_device(move |device| {
        let (data, other) = (device.buffer::<u32>(4)?, device.buffer::<u32>(1)?);
        let first = shader.kernel("first")?.range(4, 4).bind("0.0", &data);
        let second = shader.kernel("second")?.cover(1).bind("0.1", &other);
        graph_of(device, [first, second])?.finalize()?.submit().wait()?;
        assert_holds(&data, &[0, 1, 2, 3]);
        assert_holds(&other, &[4]);
        Ok(())
    });
}
