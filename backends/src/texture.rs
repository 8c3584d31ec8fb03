//! Textures, which are wgpu's on both back ends.

use std::sync::Arc;

use command_graph_core::plan::Window;
use command_graph_core::texture::{Encoding, HandleSlot, Image, Texel, TextureInfo};
use command_graph_core::{Result, refuse, unique_id};
use naga::{ImageClass, ImageDimension, ScalarKind, StorageAccess};
use wgpu::wgc::resource::ParentDevice;
use wgpu::{TextureAspect, TextureFormat, TextureSampleType, TextureUsages, TextureUses};

use crate::primer::Primer;
use crate::{Allocation, Link, Mapped, Resources, binding, downcast};

#[derive(Debug)]
pub struct Texture {
    id: u64,
    info: TextureInfo,
    pub(crate) raw: wgpu::Texture,
    pub(crate) primer: Primer,
    /// Last, so that it comes after all that holds the texture.
    link: Sweeper,
}

/// wgpu frees a dropped texture at a poll, and nobody else polls a device of our own.
#[derive(Debug)]
struct Sweeper(Arc<Link>);

impl Drop for Sweeper {
    fn drop(&mut self) {
        if !self.0.is_shared {
            _ = self.0.has_finished(wgpu::PollType::Poll);
        }
    }
}

impl Texture {
    /// Checks `raw`, and readies it for kernels.
    pub fn new(link: &Arc<Link>, raw: wgpu::Texture) -> Result<Self> {
        if !raw.as_core().is_some_and(|core| Arc::ptr_eq(core.device(), &link.core)) {
            refuse!(Foreign, "the texture belongs to another device");
        }
        let info = describe(link, &raw);
        let (class, step) = match (info.sampled, info.storage.first()) {
            (Some(class), _) => (class, info.levels),
            (None, Some(&(format, access))) => (ImageClass::Storage { format, access }, 1),
            (None, None) => refuse!(
                Binding,
                "kernels cannot use a {} texture with {:?}; \
                 add the usage `TEXTURE_BINDING` or `STORAGE_BINDING`",
                info.format,
                raw.usage()
            ),
        };
        let arrayed = info.dimension == ImageDimension::D2 && info.size[2] > 1;
        let image = Image { dimension: info.dimension, arrayed, class };
        let views = (0..info.levels).step_by(step as usize);
        let views = views.map(|first| view(link, &raw, image, first, step));
        let views = views.collect::<Result<Vec<_>>>()?;
        let ty = binding::of_handle(HandleSlot::Texture { image, filterable: false });
        let primer = Primer::new(link, ty, views.iter().map(wgpu::BindingResource::TextureView))?;

        let texture = Self { id: unique_id(), info, raw, primer, link: Sweeper(link.clone()) };
        let _queue = (!link.is_shared).then(|| link.queue_lock.lock());
        link.submit(|| {
            let mut encoder = link.device.create_command_encoder(&Default::default());
            texture.primer.encode(&mut encoder);
            encoder.transition_resources([].into_iter(), [texture.transition()].into_iter());
            Ok([encoder.finish()])
        })?;
        Ok(texture)
    }

    pub fn info(&self) -> TextureInfo {
        self.info.clone()
    }

    /// The texture that `window` lies in, and those levels of it as an `image`.
    pub(crate) fn locate(
        window: &Window,
        image: Image,
        resources: &dyn Resources,
    ) -> Result<(Arc<Self>, wgpu::TextureView)> {
        let this = downcast::<Self>(resources.memory(window.memory)?.0.clone())?;
        let view = view(&this.link.0, &this.raw, image, window.offset as u32, window.size as u32)?;
        Ok((this, view))
    }

    /// To the one state in which raw commands use the texture: Vulkan's general layout or, for a
    /// depth texture, which they only read, its read-only one.
    pub(crate) fn transition(&self) -> wgpu::TextureTransition<&wgpu::Texture> {
        let is_depth = self.raw.format().is_depth_stencil_format();
        let state = if is_depth { TextureUses::RESOURCE } else { TextureUses::STORAGE_READ_WRITE };
        wgpu::TextureTransition { texture: &self.raw, selector: None, state }
    }

    /// Whether a render pass of the user's could discard the texture. wgpu then zeroes it lazily
    /// once more, unknown to commands that were encoded earlier, so each run has to prime it.
    pub(crate) fn is_discardable(&self) -> bool {
        self.link.0.is_shared && self.raw.usage().contains(TextureUsages::RENDER_ATTACHMENT)
    }
}

impl Allocation for Texture {
    fn place(&self) -> (u64, u64) {
        (self.id, 0)
    }

    fn map(self: Arc<Self>) -> Result<Mapped> {
        refuse!(Internal, "a texture cannot be mapped")
    }

    fn try_write(&self, _: &[u8]) -> bool {
        false
    }
}

/// Of a depth and stencil texture, kernels see the depth.
fn aspect(format: TextureFormat) -> TextureAspect {
    if format.has_depth_aspect() { TextureAspect::DepthOnly } else { TextureAspect::All }
}

fn view(
    link: &Link,
    texture: &wgpu::Texture,
    image: Image,
    first_level: u32,
    levels: u32,
) -> Result<wgpu::TextureView> {
    let descriptor = wgpu::TextureViewDescriptor {
        dimension: Some(binding::view_dimension(image)),
        aspect: aspect(texture.format()),
        base_mip_level: first_level,
        mip_level_count: Some(levels),
        ..Default::default()
    };
    link.catching("viewing a texture", || texture.create_view(&descriptor))
}

fn describe(link: &Link, texture: &wgpu::Texture) -> TextureInfo {
    use wgpu::TextureFormatFeatureFlags as F;
    let (format, usage, features) = (texture.format(), texture.usage(), link.device.features());
    // As wgpu decides what a format can do.
    let is_standard = !features.contains(wgpu::Features::TEXTURE_ADAPTER_SPECIFIC_FORMAT_FEATURES)
        && link
            .core
            .downlevel()
            .flags
            .contains(wgpu::DownlevelFlags::WEBGPU_TEXTURE_FORMAT_SUPPORT);
    let abilities = match is_standard {
        true => format.guaranteed_format_features(features).flags,
        false => link.adapter().get_texture_format_features(format).flags,
    };
    let multi = texture.sample_count() > 1;
    let sample_type = format.sample_type(Some(aspect(format)), Some(features));
    let class = |sample_type| match sample_type {
        TextureSampleType::Float { .. } => ImageClass::Sampled { kind: ScalarKind::Float, multi },
        TextureSampleType::Uint => ImageClass::Sampled { kind: ScalarKind::Uint, multi },
        TextureSampleType::Sint => ImageClass::Sampled { kind: ScalarKind::Sint, multi },
        TextureSampleType::Depth => ImageClass::Depth { multi },
    };
    let read_write = StorageAccess::LOAD | StorageAccess::STORE;
    let accesses = [
        (F::STORAGE_WRITE_ONLY, StorageAccess::STORE),
        (F::STORAGE_READ_ONLY, StorageAccess::LOAD),
        (F::STORAGE_READ_WRITE, read_write),
        (F::STORAGE_ATOMIC, read_write | StorageAccess::ATOMIC),
    ];
    let storage = accesses.into_iter().filter_map(|(ability, access)| {
        let mut needed = TextureUsages::STORAGE_BINDING;
        needed.set(TextureUsages::STORAGE_ATOMIC, ability == F::STORAGE_ATOMIC);
        let format = wgpu_naga_bridge::map_storage_format_to_naga(format)?;
        (usage.contains(needed) && abilities.contains(ability)).then_some((format, access))
    });
    TextureInfo {
        size: [texture.width(), texture.height(), texture.depth_or_array_layers()],
        dimension: match texture.dimension() {
            wgpu::TextureDimension::D1 => ImageDimension::D1,
            wgpu::TextureDimension::D2 => ImageDimension::D2,
            wgpu::TextureDimension::D3 => ImageDimension::D3,
        },
        levels: texture.mip_level_count(),
        format: format!("{format:?}"),
        sampled: sample_type.filter(|_| usage.contains(TextureUsages::TEXTURE_BINDING)).map(class),
        filterable: sample_type == Some(TextureSampleType::Float { filterable: true })
            && abilities.contains(F::FILTERABLE)
            && !multi,
        storage: storage.collect(),
        texel: texel(format),
    }
}

fn texel(format: TextureFormat) -> Option<Texel> {
    use TextureFormat::*;
    let encoding = match format {
        R8Unorm | Rg8Unorm | Rgba8Unorm | Bgra8Unorm => Encoding::Unorm,
        R16Unorm | Rg16Unorm | Rgba16Unorm | Depth16Unorm => Encoding::Unorm,
        Rgba8UnormSrgb | Bgra8UnormSrgb => Encoding::Srgb,
        R8Snorm | Rg8Snorm | Rgba8Snorm | R16Snorm | Rg16Snorm | Rgba16Snorm => Encoding::Snorm,
        R8Uint | Rg8Uint | Rgba8Uint | R16Uint | Rg16Uint | Rgba16Uint => Encoding::Uint,
        R32Uint | Rg32Uint | Rgba32Uint => Encoding::Uint,
        R8Sint | Rg8Sint | Rgba8Sint | R16Sint | Rg16Sint | Rgba16Sint => Encoding::Sint,
        R32Sint | Rg32Sint | Rgba32Sint => Encoding::Sint,
        R16Float | Rg16Float | Rgba16Float | R32Float | Rg32Float | Rgba32Float => Encoding::Float,
        Depth32Float => Encoding::Float,
        _ => return None,
    };
    let channels = u32::from(format.components());
    let channel_bytes = format.block_copy_size(None)? / channels;
    let is_bgra = matches!(format, Bgra8Unorm | Bgra8UnormSrgb);
    Some(Texel { channels, channel_bytes, encoding, is_bgra })
}
