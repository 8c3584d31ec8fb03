//! Textures and samplers.
//!
//! A texture is a [`Storage`] with one byte for each mip level. So the
//! rules that order uses of buffers order uses of textures too, level by level.

use naga::common::wgsl::ToWgsl;
use naga::{ImageClass, ImageDimension, ScalarKind, StorageAccess, StorageFormat};

use crate::buffer::{Element, Home, Kind, Storage, Value, View};
use crate::command::Argument;
use crate::shader::{HandleVariable, Kernel};
use crate::{Result, Shared};

/// The element of a texture's view.
struct MipLevel(#[expect(dead_code, reason = "it gives the element its size")] u8);

/// What planning must know of a texture.
#[derive(Clone, Debug)]
pub struct TextureInfo {
    /// Of level 0. The last is the depth of a 3D texture, and otherwise the number of layers.
    pub size: [u32; 3],
    pub dimension: ImageDimension,
    pub levels: u32,
    /// The format's name.
    pub format: String,
    /// What a sampled variable must be, if the texture can be bound to one.
    pub sampled: Option<ImageClass>,
    pub filterable: bool,
    /// The format of a storage variable, and each access that the texture allows one.
    pub storage: Vec<(StorageFormat, StorageAccess)>,
    /// `None` for packed and compressed formats.
    pub texel: Option<Texel>,
}

/// How a texel lies in a buffer.
#[derive(Clone, Copy, Debug)]
pub struct Texel {
    pub channels: u32,
    pub channel_bytes: u32,
    pub encoding: Encoding,
    pub is_bgra: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Unorm,
    Srgb,
    Snorm,
    Uint,
    Sint,
    Float,
}

impl View {
    pub fn all_levels(storage: Shared<Storage>) -> Self {
        Self { offset: 0, size: storage.size, storage, element: Element::of::<MipLevel>() }
    }
}

impl TextureInfo {
    /// A view of all the levels of a new texture.
    pub fn into_view(self, home: Home) -> View {
        let levels = self.levels.into();
        View::of_kind(Kind::Texture(Box::new(self)), home, levels, Element::of::<MipLevel>())
    }

    pub fn size_of_level(&self, level: u64) -> [u32; 3] {
        let [width, height, depth] = self.size.map(|side| (side >> level).max(1));
        [width, height, if self.dimension == ImageDimension::D3 { depth } else { self.size[2] }]
    }
}

/// How a kernel samples a texture. By default, coordinates beyond an edge get that edge's texels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Sampler {
    linear: u8,
    wrap: u8,
}

/// What lies beyond a texture's edges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wrap {
    Clamp,
    Repeat,
    Mirror,
}

impl Sampler {
    /// Takes the nearest texel of the nearest level.
    pub const fn nearest() -> Self {
        Self { linear: 0, wrap: Wrap::Clamp as u8 }
    }

    /// Blends neighbouring texels and levels.
    pub const fn linear() -> Self {
        Self { linear: 1, ..Self::nearest() }
    }

    /// Tiles the texture.
    #[must_use]
    pub const fn repeat(self) -> Self {
        Self { wrap: Wrap::Repeat as u8, ..self }
    }

    /// Tiles the texture, with every other tile flipped.
    #[must_use]
    pub const fn mirror(self) -> Self {
        Self { wrap: Wrap::Mirror as u8, ..self }
    }

    #[doc(hidden)]
    pub fn is_linear(self) -> bool {
        self.linear != 0
    }

    #[doc(hidden)]
    pub fn wrap(self) -> Wrap {
        [Wrap::Clamp, Wrap::Repeat, Wrap::Mirror][usize::from(self.wrap.min(2))]
    }

    pub(crate) fn of(argument: &Argument) -> Option<Self> {
        match argument {
            Argument::Value(Value { bytes, element }) if *element == Element::of::<Self>() => {
                Some(bytemuck::pod_read_unaligned(bytes))
            }
            _ => None,
        }
    }
}

/// The type of a texture variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Image {
    pub dimension: ImageDimension,
    pub arrayed: bool,
    pub class: ImageClass,
}

impl Image {
    pub fn writes(self) -> bool {
        matches!(self.class, ImageClass::Storage { access, .. } if access != StorageAccess::LOAD)
    }

    /// Why `view` cannot be bound to a variable of this type, if it cannot.
    fn objection(self, view: &View, texture: &TextureInfo) -> Option<String> {
        use ImageClass::{Depth, Sampled, Storage};
        let [width, height, layers] = texture.size;
        let has_shape = match (self.dimension, texture.dimension) {
            (ImageDimension::Cube, ImageDimension::D2) => {
                width == height && if self.arrayed { layers % 6 == 0 } else { layers == 6 }
            }
            (ImageDimension::D2, ImageDimension::D2) => self.arrayed || layers == 1,
            (wanted, found) => wanted == found,
        };
        let format = &texture.format;
        Some(match (self.class, texture.sampled) {
            _ if !has_shape => format!("is {:?}, of size {:?}", texture.dimension, texture.size),
            (Storage { .. }, _) if view.size > 1 => {
                format!("has {} mip levels; choose one with `level`", view.size)
            }
            (Storage { format, access }, _) if texture.storage.contains(&(format, access)) => {
                return None;
            }
            (Storage { format: wanted, .. }, _) => match texture.storage.first() {
                None => format!("is a {format} texture without `STORAGE_BINDING`"),
                Some(&(found, _)) if found != wanted => format!("is {}", found.to_wgsl()),
                Some(_) => format!("is {format}, for which this device lacks that access"),
            },
            (_, None) => "lacks the usage `TEXTURE_BINDING`".to_owned(),
            (wanted, Some(found)) if wanted == found => return None,
            (Sampled { kind: ScalarKind::Float, multi }, Some(Depth { multi: found }))
                if multi == found =>
            {
                return None;
            }
            (_, Some(found)) if found.is_multisampled() => format!("is multisampled {format}"),
            _ => format!("is {format}"),
        })
    }
}

/// A binding that is no buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum HandleSlot {
    Texture { image: Image, filterable: bool },
    Sampler(Sampler),
}

impl HandleSlot {
    /// `None` for a sampler.
    pub fn image(&self) -> Option<Image> {
        match *self {
            Self::Texture { image, .. } => Some(image),
            Self::Sampler(_) => None,
        }
    }

    /// The slot that `argument` makes of `variable`, if the variable can take it.
    pub(crate) fn new(variable: &HandleVariable, argument: &Argument) -> Result<Self> {
        let HandleVariable { name, type_name, image, .. } = variable;
        let Some(image) = *image else {
            let missing = || error!(Binding, "`{name}` is a sampler; give it `sampler`");
            return Sampler::of(argument).map(Self::Sampler).ok_or_else(missing);
        };
        let Some((view, texture)) = argument.view().and_then(|v| Some((v, v.texture()?))) else {
            refuse!(Binding, "`{name}` is a `{type_name}`; give it `texture`");
        };
        match image.objection(view, texture) {
            Some(why) => refuse!(Type, "`{name}` is a `{type_name}`, but {view} {why}"),
            None => Ok(Self::Texture { image, filterable: texture.filterable }),
        }
    }
}

/// Checks the arguments of a kernel's textures and samplers, alone and together.
pub(crate) fn check_handles(kernel: &Kernel, arguments: &[Argument]) -> Result<()> {
    let bound = || kernel.handles.iter().zip(arguments);
    for (index, (variable, argument)) in bound().enumerate() {
        let slot = HandleSlot::new(variable, argument)?;
        let (name, Some(view)) = (&variable.name, argument.view()) else { continue };
        for (other, argument) in bound().take(index) {
            if (variable.writes() || other.writes())
                && argument.view().is_some_and(|seen| seen.overlaps(view))
            {
                refuse!(
                    Binding,
                    "`{}` and `{name}` are both {view}, and one is written; \
                     use two textures or levels, or one `read_write` variable",
                    other.name
                );
            }
        }
        let filters = |(sampler, argument): &(&HandleVariable, &Argument)| {
            let mut pairs = kernel.entry().1.sampling_set.iter();
            Sampler::of(argument).is_some_and(Sampler::is_linear)
                && pairs.any(|pair| (pair.image, pair.sampler) == (variable.handle, sampler.handle))
        };
        if let HandleSlot::Texture { filterable: false, .. } = slot
            && let Some((sampler, _)) = bound().find(filters)
        {
            refuse!(
                Unsupported,
                "`{}` is linear, but this device cannot filter the format of `{name}` ({view}); \
                 use `Sampler::nearest`",
                sampler.name
            );
        }
    }
    Ok(())
}
