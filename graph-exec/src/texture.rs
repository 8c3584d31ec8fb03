//! Textures.

use std::fmt;
use std::sync::Arc;

use command_graph_backends as backends;
use command_graph_core::buffer::View;
use command_graph_core::refuse;
use wgpu::{TextureDimension, TextureFormat, TextureUsages};

use crate::lease::{HandleToken, Lease};
use crate::sharing::Native;
use crate::{Device, Dimensions, Result};

/// An image in device memory, or one mip level of it. Clones and levels share the texels.
///
/// Kernels take it through [`Kernel::texture`](crate::Kernel::texture), and
/// [`TextureCopy`](crate::TextureCopy) fills and reads it. Two nodes conflict when they use the
/// same level and one has it as a writable storage texture.
#[derive(Clone)]
pub struct Texture {
    pub(crate) view: View,
    raw: wgpu::Texture,
    device: Device,
    _handles: Option<Arc<HandleToken>>,
}

impl Device {
    /// A zeroed 1D, 2D or 3D texture, as `size` is, that kernels can sample and store to.
    pub fn texture<D: Dimensions>(&self, size: D, format: TextureFormat) -> Result<Texture> {
        use TextureUsages as U;
        let [width, height, depth_or_array_layers] = size.axes();
        self.texture_with(&wgpu::TextureDescriptor {
            label: None,
            size: wgpu::Extent3d { width, height, depth_or_array_layers },
            mip_level_count: 1,
            sample_count: 1,
            dimension: match D::AXES {
                1 => TextureDimension::D1,
                2 => TextureDimension::D2,
                _ => TextureDimension::D3,
            },
            format,
            usage: U::TEXTURE_BINDING | U::STORAGE_BINDING | U::COPY_SRC | U::COPY_DST,
            view_formats: &[],
            texture_binding_view_dimension: None,
        })
    }

    /// A zeroed texture with layers, mip levels or usages of your choice.
    pub fn texture_with(&self, descriptor: &wgpu::TextureDescriptor<'_>) -> Result<Texture> {
        let texture = Texture::new(self, self.0.backend.link().create_texture(descriptor)?)?;
        Ok(descriptor.label.into_iter().fold(texture, Texture::labeled))
    }

    /// Lets graphs on a [shared device](Self::from_wgpu) use a texture of yours, with no copy. It
    /// needs the usage `TEXTURE_BINDING` to be sampled, and `STORAGE_BINDING` to be written.
    pub fn import_texture(&self, texture: &wgpu::Texture) -> Result<Texture> {
        self.shared_link()?;
        Texture::new(self, texture.clone())
    }
}

impl Texture {
    fn new(device: &Device, raw: wgpu::Texture) -> Result<Self> {
        let memory = Arc::new(backends::Texture::new(device.0.backend.link(), raw.clone())?);
        let info = memory.info();
        let storage = device.0.imports.storage(Native::Texture(raw.clone()), |import| {
            info.into_view(Lease::home(device, memory, Some(import)))
        });
        let _handles = Lease::get_handle_token(&storage);
        Ok(Self { view: View::all_levels(storage), raw, device: device.clone(), _handles })
    }

    /// The width, the height, and the depth or number of layers, of the first level.
    pub fn size(&self) -> [u32; 3] {
        self.view.texture().map_or([0; 3], |info| info.size_of_level(self.view.offset))
    }

    /// The format of the texels.
    pub fn format(&self) -> TextureFormat {
        self.raw.format()
    }

    /// Just the mip level `level`. Nodes that use different levels do not conflict.
    pub fn level(&self, level: u32) -> Result<Self> {
        let (view, level) = (&self.view, u64::from(level));
        if level >= view.size {
            refuse!(Range, "{view} has {} mip levels, so none is number {level}", view.size);
        }
        Ok(Self { view: view.part(level..level + 1), ..self.clone() })
    }

    /// Names the whole texture in errors and plans. The first name sticks.
    #[must_use]
    pub fn labeled(self, label: &str) -> Self {
        Self { view: self.view.labeled(label), ..self }
    }

    /// The whole texture as wgpu sees it, on a [shared device](Device::from_wgpu).
    pub fn as_wgpu(&self) -> Result<&wgpu::Texture> {
        self.device.shared_link().map(|_| &self.raw)
    }
}

impl fmt::Debug for Texture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Texture<{:?}>({})", self.format(), self.view)
    }
}
