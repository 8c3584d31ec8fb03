//! Submits through wgpu's queue, on a device that is the user's.
//!
//! Segments are secondary command buffers here, so a replay still encodes none of their work. It
//! takes a primary one from wgpu, and another in which wgpu learns which of its own resources the
//! run uses: that supplies their barriers, and keeps them until the run has ended.

use std::sync::Arc;

use command_graph_core::{Error, Result, error};
use smallvec::SmallVec;
use wgpu::hal::api::Vulkan;

use super::Context;
use super::barrier::{Scope, barrier};
use super::encode::Encoded;
use super::memory::Lease;
use crate::Texture;

/// The resources of wgpu's that a segment uses.
#[derive(Debug, Default)]
pub(super) struct Guests {
    pub buffers: Vec<Arc<Lease>>,
    pub textures: Vec<(Arc<Texture>, wgpu::TextureView)>,
}

impl Guests {
    pub fn is_empty(&self) -> bool {
        self.buffers.is_empty() && self.textures.is_empty()
    }

    /// A command buffer that refers to a destroyed resource may not even be recorded into another.
    fn check_alive(&self) -> Result<()> {
        self.buffers.iter().try_for_each(|lease| lease.holding(|| ()))?;
        // SAFETY: the texture is only tested for.
        let is_gone = |texture: &Texture| unsafe { texture.raw.as_hal::<Vulkan>() }.is_none();
        match self.textures.iter().any(|(texture, _)| is_gone(texture)) {
            true => Err(destroyed("texture")),
            false => Ok(()),
        }
    }
}

pub(super) fn destroyed(noun: &str) -> Error {
    error!(Binding, "a wgpu {noun} that the graph uses has been destroyed")
}

pub(super) fn submit(context: &Context, batch: &[Arc<Encoded>]) -> Result<wgpu::SubmissionIndex> {
    let link = &context.link;
    let distinct = batch.chunk_by(Arc::ptr_eq).map(|repeats| &repeats[0].guests);
    let guests = Vec::from_iter(distinct.filter(|guests| !guests.is_empty()));
    link.submit(|| {
        guests.iter().try_for_each(|guests| guests.check_alive())?;
        let mut buffers = SmallVec::<_, 2>::new();
        // wgpu refuses its own commands and raw ones in one encoder.
        if !guests.is_empty() {
            let mut encoder = link.device.create_command_encoder(&Default::default());
            declare(&guests, &mut encoder);
            buffers.push(encoder.finish());
        }
        let mut encoder = link.device.create_command_encoder(&Default::default());
        // SAFETY: wgpu's command buffer is recording, and is neither ended nor destroyed here. The
        // segments allow simultaneous use, and the caller keeps them until the submit has finished.
        unsafe {
            encoder.as_hal_mut::<Vulkan, _, _>(|hal| {
                let Some(commands) = hal.map(|hal| hal.raw_handle()) else { return };
                for segment in batch {
                    barrier(&context.raw, commands, Scope::DEVICE, segment.scope);
                    context.raw.cmd_execute_commands(commands, &[segment.raw()]);
                }
                if batch.iter().any(|segment| segment.transfers) {
                    // wgpu takes the last use of its resources to have been in a shader.
                    barrier(
                        &context.raw,
                        commands,
                        Scope::TRANSFER.and(Scope::COMPUTE),
                        Scope::HOST.and(Scope::COMPUTE),
                    );
                }
            });
        }
        buffers.push(encoder.finish());
        Ok(buffers)
    })
}

fn declare(guests: &[&Guests], encoder: &mut wgpu::CommandEncoder) {
    let mut textures = Vec::from_iter(guests.iter().flat_map(|g| &g.textures).map(|(t, _)| t));
    textures.sort_unstable_by_key(|texture| Arc::as_ptr(texture));
    textures.dedup_by_key(|texture| Arc::as_ptr(texture));
    textures
        .iter()
        .filter(|t| t.is_discardable())
        .for_each(|texture| texture.primer.encode(encoder));

    let state = wgpu::BufferUses::STORAGE_READ_WRITE;
    let buffers = guests.iter().flat_map(|g| &g.buffers).filter_map(|lease| lease.imported());
    encoder.transition_resources(
        buffers.map(|buffer| wgpu::BufferTransition { buffer, state }),
        textures.iter().map(|texture| texture.transition()),
    );
}
