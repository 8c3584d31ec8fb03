//! Copies, fills, uploads and downloads.

use bytemuck::Pod;
use command_graph_core::Shared;
use command_graph_core::buffer::Value;
use command_graph_core::command::{self as core, Command, Region};
use command_graph_core::graph::NodeSpec;

use crate::{Buffer, Dimensions, Texture};

/// Copies between buffers. Slice them for offsets. The two sides must not overlap.
#[derive(Clone, Debug)]
#[must_use]
pub struct BufferCopy(NodeSpec);

/// Copies between the first level of a texture and a buffer that holds just its texels, row after
/// row with no padding.
///
/// The copy is a kernel. So the texture needs the usage `STORAGE_BINDING` to be written, and its
/// format cannot be packed or compressed.
#[derive(Clone, Debug)]
#[must_use]
pub struct TextureCopy(NodeSpec);

/// Sets every element of a buffer.
#[derive(Clone, Debug)]
#[must_use]
pub struct Fill(NodeSpec);

/// Copies into a buffer what each run is given through [`Run::upload`](crate::Run::upload).
#[derive(Clone, Debug)]
#[must_use]
pub struct Upload(NodeSpec);

/// Copies a buffer to the host, for [`Outcome::download`](crate::Outcome::download).
#[derive(Clone, Debug)]
#[must_use]
pub struct Download(NodeSpec);

super::commands!(BufferCopy, TextureCopy, Fill, Upload, Download);

impl BufferCopy {
    /// Copies all of `src` to `dst`, which must be as long.
    pub fn new<T: Pod>(src: &Buffer<T>, dst: &Buffer<T>) -> Self {
        Self(Command::Copy { src: src.view.clone(), dst: dst.view.clone(), region: None }.into())
    }

    /// Copies only `[width, height]` elements, in rows that start the given distances apart.
    pub fn region_2d(self, [width, height]: [usize; 2], src_row: usize, dst_row: usize) -> Self {
        self.region_3d([width, height, 1], [src_row, 0], [dst_row, 0])
    }

    /// Copies only a box of `size` elements. Each pitch is `[between rows, between planes]`.
    pub fn region_3d(
        mut self,
        size: [usize; 3],
        src_pitch: [usize; 2],
        dst_pitch: [usize; 2],
    ) -> Self {
        if let Command::Copy { region, .. } = &mut self.0.command {
            *region = Some(Region { size, src_pitch, dst_pitch });
        }
        self
    }
}

impl TextureCopy {
    /// Copies the texels of `src` to `dst`.
    pub fn to_buffer<T: Pod>(src: &Texture, dst: &Buffer<T>) -> Self {
        Self::new(src, dst, true)
    }

    /// Copies the texels in `src` to `dst`.
    pub fn from_buffer<T: Pod>(src: &Buffer<T>, dst: &Texture) -> Self {
        Self::new(dst, src, false)
    }

    fn new<T>(texture: &Texture, buffer: &Buffer<T>, to_buffer: bool) -> Self {
        let (texture, buffer) = (texture.view.clone(), buffer.view.clone());
        let copy = core::TextureCopy { texture, buffer, to_buffer, region: None };
        Self(Command::TextureCopy(Box::new(copy)).into())
    }

    /// Copies only `size` texels from `origin` on. The third axis is depth, or else the layer.
    pub fn region<D: Dimensions>(mut self, origin: D, size: D) -> Self {
        let mut origin = origin.axes();
        origin.iter_mut().skip(D::AXES).for_each(|axis| *axis = 0);
        if let Command::TextureCopy(copy) = &mut self.0.command {
            copy.region = Some([origin, size.axes()]);
        }
        self
    }
}

impl Fill {
    /// Sets each element of `dst` to `value`.
    pub fn new<T: Pod>(dst: &Buffer<T>, value: T) -> Self {
        Self(Command::Fill { dst: dst.view.clone(), pattern: Value::of(value) }.into())
    }
}

impl Upload {
    /// An upload to all of `dst`.
    pub fn new<T: Pod>(dst: &Buffer<T>) -> Self {
        Self(Command::Upload { dst: dst.view.clone(), data: None }.into())
    }

    /// What to upload in a run that is given nothing else.
    pub fn data<T: Pod>(mut self, values: &[T]) -> Self {
        if let Command::Upload { data, .. } = &mut self.0.command {
            let bytes = Shared(bytemuck::cast_slice(values).into());
            *data = Some((bytes, command_graph_core::buffer::Element::of::<T>()));
        }
        self
    }
}

impl Download {
    /// A download of all of `src`.
    pub fn new<T: Pod>(src: &Buffer<T>) -> Self {
        Self(Command::Download { src: src.view.clone() }.into())
    }
}
