//! Copies between textures and buffers, as launches of the kernels in `texels.wgsl`.
//!
//! Unlike transfer commands, kernels take rows of any pitch and can stand in a branch.

use std::collections::BTreeMap;
use std::sync::Arc;

use naga::common::wgsl::ToWgsl;
use naga::{ImageDimension, StorageAccess};
use parking_lot::Mutex;

use super::{buffer, launch, value};
use crate::Result;
use crate::call::{Call, volume};
use crate::command::TextureCopy;
use crate::shader::Shader;
use crate::target::Target;
use crate::texture::{Encoding, Texel, TextureInfo};

/// By prelude, of which there is one for each format, shape and direction.
static SHADERS: Mutex<BTreeMap<String, Arc<Shader>>> = Mutex::new(BTreeMap::new());

/// Returns `None` for a region of no texels.
pub(crate) fn copy(copy: &TextureCopy, target: &Target) -> Result<Option<Call>> {
    let TextureCopy { texture, buffer: data, to_buffer, region } = copy;
    let Some(info) = texture.texture() else { refuse!(Internal, "{texture} is no texture") };
    let (level, format) = (texture.part(0..1), &info.format);
    let Some(texel) = info.texel else {
        refuse!(Unsupported, "{texture} cannot be copied: {format} is packed or compressed");
    };
    let whole = info.size_of_level(level.offset);
    let [origin, size] = region.unwrap_or([[0; 3], whole]);
    if (0..3).any(|axis| origin[axis].checked_add(size[axis]).is_none_or(|end| end > whole[axis])) {
        refuse!(Range, "the region of {size:?} at {origin:?} is not within {level}, of {whole:?}");
    }
    let texel_bytes = u64::from(texel.channels * texel.channel_bytes);
    let bytes = volume(size) * texel_bytes;
    if data.size != bytes {
        let found = data.size;
        refuse!(Range, "{size:?} texels of {format} take {bytes} bytes, but {data} has {found}");
    }
    if !data.offset.is_multiple_of(texel_bytes.min(4)) {
        refuse!(Range, "{data} must start at a multiple of {} bytes", texel_bytes.min(4));
    }
    if bytes == 0 {
        return Ok(None);
    }

    let Some(prelude) = prelude(info, texel, *to_buffer) else {
        let needs = match to_buffer {
            true => "one sample a texel and the usage `TEXTURE_BINDING`",
            false => "the usage `STORAGE_BINDING`",
        };
        refuse!(Unsupported, "this copy needs {texture} ({format}) to have {needs}");
    };
    let (entry, variable) = match (to_buffer, texel_bytes) {
        (false, _) => ("buffer_to_texture", "src_words"),
        (true, 4..) => ("texture_to_words", "dst_words"),
        (true, _) => ("texture_to_bytes", "dst_bytes"),
    };
    let [x, y, z] = origin;
    let arguments = [
        ("region", value([x, y, z, data.offset as u32 % 4, size[0], size[1]])),
        ("image", buffer(&level)),
        (variable, buffer(&data.widened())),
    ];
    launch(&*shader(prelude)?, entry, size, arguments, target).map(Some)
}

fn shader(prelude: String) -> Result<Arc<Shader>> {
    if let Some(shader) = SHADERS.lock().get(&prelude) {
        return Ok(shader.clone());
    }
    // Parsed outside the lock, for which the compiler's threads may be waiting.
    let shader = Shader::wgsl(&[&prelude, include_str!("texels.wgsl")].concat(), "builtin")?;
    Ok(SHADERS.lock().entry(prelude).or_insert(Arc::new(shader)).clone())
}

/// What `texels.wgsl` needs defined, if the texture's usages allow the copy.
fn prelude(info: &TextureInfo, texel: Texel, to_buffer: bool) -> Option<String> {
    let (shape, at) = match info.dimension {
        ImageDimension::D1 => ("1d", "at.x"),
        ImageDimension::D3 => ("3d", "at"),
        _ if info.size[2] > 1 => ("2d_array", "at.xy, at.z"),
        _ => ("2d", "at.xy"),
    };
    let (codec, scalar) = match texel.encoding {
        Encoding::Unorm => ("unorm", "f32"),
        Encoding::Srgb => ("srgb", "f32"),
        Encoding::Snorm => ("snorm", "f32"),
        Encoding::Uint => ("uint", "u32"),
        Encoding::Sint => ("sint", "i32"),
        Encoding::Float if texel.channel_bytes == 2 => ("half", "f32"),
        Encoding::Float => ("float", "f32"),
    };
    let order = if texel.is_bgra { "bgra" } else { "rgba" };
    let storage = |access, word| {
        let (format, _) = info.storage.iter().find(|(_, allowed)| *allowed == access)?;
        Some(format!("texture_storage_{shape}<{}, {word}>", format.to_wgsl()))
    };
    let load = |level| format!("encode_{codec}(textureLoad(image, {at}{level})).{order}");
    let (ty, load, store) = match info.sampled {
        _ if !to_buffer => {
            let store = format!("textureStore(image, {at}, decode_{codec}(bits.{order}));");
            (storage(StorageAccess::STORE, "write")?, "vec4u()".to_owned(), store)
        }
        Some(class) if !class.is_multisampled() => {
            (format!("texture_{shape}<{scalar}>"), load(", 0"), String::new())
        }
        _ => (storage(StorageAccess::LOAD, "read")?, load(""), String::new()),
    };
    let (channels, bits) = (texel.channels, texel.channel_bytes * 8);
    Some(format!(
        "const CHANNELS = {channels}u;
         const BITS = {bits}u;
         @group(0) @binding(4) var image: {ty};
         fn load(at: vec3u) -> vec4u {{ return {load}; }}
         fn store(at: vec3u, bits: vec4u) {{ {store} }}\n"
    ))
}
