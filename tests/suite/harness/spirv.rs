//! Makes the SPIR-V that tests load, as a user's tools would.

use glslang::{Compiler, CompilerOptions, ShaderInput, ShaderSource, ShaderStage};
use glslang::{SpirvVersion, Target, VulkanVersion};
use spirv_tools::TargetEnv;
use spirv_tools::assembler::{self, Assembler};
use spirv_tools::opt::{self, Optimizer, Passes};

/// As `glslc`, for the oldest Vulkan that has `spirv_version`.
pub fn compile_glsl(source: &str, spirv_version: SpirvVersion) -> Vec<u32> {
    let version = match spirv_version {
        SpirvVersion::SPIRV1_0 => VulkanVersion::Vulkan1_0,
        SpirvVersion::SPIRV1_3 => VulkanVersion::Vulkan1_1,
        SpirvVersion::SPIRV1_5 => VulkanVersion::Vulkan1_2,
        _ => VulkanVersion::Vulkan1_3,
    };
    let options =
        CompilerOptions { target: Target::Vulkan { version, spirv_version }, ..Default::default() };
    let (source, defines) = (ShaderSource::from(source), None::<&[(&str, Option<&str>)]>);
    let input = ShaderInput::new(&source, ShaderStage::Compute, &options, defines, None);
    let shader =
        input.and_then(|input| Compiler::acquire().expect("glslang starts").create_shader(input));
    shader.and_then(|shader| shader.compile()).unwrap_or_else(|error| panic!("{error}"))
}

/// Inlines every call and replaces variables by phis, as `spirv-opt -O` does.
pub fn optimize_module(words: &[u32]) -> Vec<u32> {
    use Passes::*;
    let mut optimizer = opt::create(Some(TargetEnv::Universal_1_6));
    for pass in [
        DeadBranchElim,
        MergeReturn,
        InlineExhaustive,
        EliminateDeadFunctions,
        PrivateToLocal,
        LocalAccessChainConvert,
        SSARewrite,
        BlockMerge,
        IfConversion,
    ] {
        optimizer.register_pass(pass);
    }
    let mut print_message = |message| eprintln!("{message:?}");
    optimizer
        .optimize(words, &mut print_message, None)
        .expect("the module is valid")
        .as_words()
        .to_vec()
}

/// A GLSL shader with `declarations`, a buffer of `uint` called `data`, and `body` in `main`, where
/// `i` is the global index. `declarations` may start with `#extension` lines, and is on line 2.
pub fn create_glsl(declarations: &str, body: &str) -> String {
    format!(
        "#version 450\n{declarations}\nlayout(binding = 0) buffer Data {{ uint data[]; }};
         void main() {{ uint i = gl_GlobalInvocationID.x; {body} }}"
    )
}

/// The shader as GLSL, and as the oldest and the newest SPIR-V that has all of its features.
pub fn load_in_each_language(source: &str) -> command_graph::Result<[command_graph::Shader; 3]> {
    let oldest =
        if source.contains("subgroup") { SpirvVersion::SPIRV1_3 } else { SpirvVersion::SPIRV1_0 };
    let [oldest, newest] =
        [oldest, SpirvVersion::SPIRV1_6].map(|it| load_module(&compile_glsl(source, it)));
    Ok([command_graph::Shader::glsl(source)?, oldest?, newest?])
}

pub fn assemble_module(text: &str) -> Vec<u32> {
    let binary = assembler::create(Some(TargetEnv::Vulkan_1_2)).assemble(text, Default::default());
    binary.unwrap_or_else(|error| panic!("{error}")).as_words().to_vec()
}

pub fn load_module(words: &[u32]) -> command_graph::Result<command_graph::Shader> {
    command_graph::Shader::spirv(bytemuck::cast_slice(words))
}
