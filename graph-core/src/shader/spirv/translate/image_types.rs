//! Declares images and samplers.

use naga::{AddressSpace, ImageClass, ImageDimension, Scalar, ScalarKind, StorageAccess};
use naga::{StorageFormat, TypeInner};
use spirv::{Decoration, Dim, ImageFormat};

use super::Translator;
use super::variables::Resource;
use crate::Result;
use crate::lower::builder::Var;
use crate::shader::StorageTexture;
use crate::shader::spirv::types::{ImageType, Type};

/// `None` for `Unknown`.
fn get_storage_format(format: ImageFormat) -> Result<Option<StorageFormat>> {
    use {ImageFormat as I, StorageFormat as S};
    Ok(Some(match format {
        I::Unknown => return Ok(None),
        I::Rgba32f => S::Rgba32Float,
        I::Rgba16f => S::Rgba16Float,
        I::Rg32f => S::Rg32Float,
        I::Rg16f => S::Rg16Float,
        I::R32f => S::R32Float,
        I::R16f => S::R16Float,
        I::R11fG11fB10f => S::Rg11b10Ufloat,
        I::Rgba16 => S::Rgba16Unorm,
        I::Rgb10A2 => S::Rgb10a2Unorm,
        I::Rgba8 => S::Rgba8Unorm,
        I::Rg16 => S::Rg16Unorm,
        I::Rg8 => S::Rg8Unorm,
        I::R16 => S::R16Unorm,
        I::R8 => S::R8Unorm,
        I::Rgba16Snorm => S::Rgba16Snorm,
        I::Rgba8Snorm => S::Rgba8Snorm,
        I::Rg16Snorm => S::Rg16Snorm,
        I::Rg8Snorm => S::Rg8Snorm,
        I::R16Snorm => S::R16Snorm,
        I::R8Snorm => S::R8Snorm,
        I::Rgba32i => S::Rgba32Sint,
        I::Rgba16i => S::Rgba16Sint,
        I::Rgba8i => S::Rgba8Sint,
        I::Rg32i => S::Rg32Sint,
        I::Rg16i => S::Rg16Sint,
        I::Rg8i => S::Rg8Sint,
        I::R32i => S::R32Sint,
        I::R16i => S::R16Sint,
        I::R8i => S::R8Sint,
        I::Rgba32ui => S::Rgba32Uint,
        I::Rgba16ui => S::Rgba16Uint,
        I::Rgb10a2ui => S::Rgb10a2Uint,
        I::Rgba8ui => S::Rgba8Uint,
        I::Rg32ui => S::Rg32Uint,
        I::Rg16ui => S::Rg16Uint,
        I::Rg8ui => S::Rg8Uint,
        I::R32ui => S::R32Uint,
        I::R16ui => S::R16Uint,
        I::R8ui => S::R8Uint,
        I::R64ui | I::R64i => {
            refuse!(Unsupported, "the image format `{format:?}` is not supported; use a buffer")
        }
    }))
}

/// The shapes of image that wgpu can bind.
pub(super) fn get_dimension(image: ImageType) -> Result<ImageDimension> {
    let ImageType { dimension, is_arrayed, is_multisampled, is_storage, .. } = image;
    let (construct, remedy) = match dimension {
        _ if image.scalar.width != 4 => {
            ("an image whose components are not 32 bits wide", "convert its texels in the shader")
        }
        _ if is_multisampled && (is_storage || is_arrayed) => {
            ("a multisampled storage or array image", "use a `sampler2DMS`")
        }
        Dim::Dim1D if !is_arrayed => return Ok(ImageDimension::D1),
        Dim::Dim2D => return Ok(ImageDimension::D2),
        Dim::Dim3D if !is_arrayed => return Ok(ImageDimension::D3),
        Dim::DimCube if !is_storage => return Ok(ImageDimension::Cube),
        Dim::DimCube => ("a cube storage image", "use an `image2DArray`"),
        Dim::DimBuffer => ("a texel buffer", "use a `buffer` block"),
        Dim::Dim1D | Dim::Dim3D => ("an array of 1D or 3D images", "use a 2D image"),
        _ => ("a rectangle image or input attachment", "use a 2D image"),
    };
    refuse!(Unsupported, "{construct} is not supported; {remedy}")
}

impl Translator<'_, '_> {
    pub(super) fn declare_handle(&mut self, resource: Resource, ty: &Type) -> Result<Var> {
        let inner = match *ty {
            Type::Image(image) | Type::SampledImage(image) if !resource.is_combined_sampler => {
                TypeInner::Image {
                    dim: get_dimension(image)?,
                    arrayed: image.is_arrayed,
                    class: self.get_image_class(resource, image)?,
                }
            }
            Type::Sampler | Type::SampledImage(_) => TypeInner::Sampler { comparison: false },
            _ => refuse!(
                Unsupported,
                "the uniform `{}` is not in a block; move it into a `uniform` block",
                self.context.format_name(resource)
            ),
        };
        let ty = self.builder.ty(inner);
        Ok(self.builder.global(AddressSpace::Handle, ty))
    }

    /// `None` until a storage texture is bound to `resource`.
    pub(super) fn find_storage_texture(&self, resource: Resource) -> Option<StorageTexture> {
        let name = self.context.format_name(resource);
        self.context
            .settings
            .storage_textures
            .iter()
            .find(|(bound, _)| **bound == *name)
            .map(|it| it.1)
    }

    fn get_image_class(&self, resource: Resource, image: ImageType) -> Result<ImageClass> {
        if !image.is_storage {
            return Ok(ImageClass::Sampled {
                kind: image.scalar.kind,
                multi: image.is_multisampled,
            });
        }
        let (name, usage) = (self.context.format_name(resource), self.context.get_usage(resource));
        let is_shared =
            usage.is_volatile || usage.is_coherent && self.context.known.has_device_image_fence;
        if is_shared && usage.is_read && usage.is_written {
            refuse!(
                Unsupported,
                "the image `{name}` is `volatile`, or `coherent` with a device-scope barrier, but \
                 images are ordered only within a workgroup; use `groupMemoryBarrier()`, or pass \
                 data between workgroups through a buffer"
            );
        }
        // The least access that the code needs, since a device has fewer read-write formats.
        let is_write_only =
            self.context.program.module.has_decoration(resource.variable, Decoration::NonReadable);
        let access = match (usage.is_read, usage.is_written) {
            _ if !usage.atomic_paths.is_empty() => StorageAccess::all(),
            (true, true) => StorageAccess::LOAD | StorageAccess::STORE,
            (false, is_written) if is_written || is_write_only => StorageAccess::STORE,
            _ => StorageAccess::LOAD,
        };
        // Without a format in the shader, it is that of the bound texture. If that does not fit,
        // or none is bound, the node is rejected when its arguments are checked.
        let bound_format = self.find_storage_texture(resource).map(|texture| texture.format);
        let bound_format = bound_format.filter(|&format| Scalar::from(format) == image.scalar);
        let format =
            get_storage_format(image.format)?.or(bound_format).unwrap_or(match image.scalar.kind {
                ScalarKind::Sint => StorageFormat::R32Sint,
                ScalarKind::Uint => StorageFormat::R32Uint,
                _ => StorageFormat::R32Float,
            });
        Ok(ImageClass::Storage { format, access })
    }
}
