//! Submits command buffers from stock, and has the stock refilled off the caller's path.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use command_graph_core::{Result, error};

use super::Context;
use super::encode::Encoded;
use super::memory::Staging;
use crate::{Fence, Handle, downcast};

#[derive(Debug)]
pub(super) struct Restocker(Option<(mpsc::Sender<Weak<Encoded>>, JoinHandle<()>)>);

impl Restocker {
    pub fn start() -> Result<Self> {
        let (sender, orders) = mpsc::channel::<Weak<Encoded>>();
        let thread = std::thread::Builder::new()
            .name("command-graph-encode".to_owned())
            .spawn(move || orders.iter().for_each(|order| restock(&order)))
            .map_err(|e| error!(Internal, "could not start the encoding thread: {e}"))?;
        Ok(Self(Some((sender, thread))))
    }

    /// Waking the thread costs the caller time, so that waits until half the stock is gone.
    pub fn order(&self, encoded: &Arc<Encoded>) {
        let is_low = encoded.full_stock > 0 && encoded.stock.lock().len() <= encoded.full_stock / 2;
        if let (true, Some((sender, _))) = (is_low, &self.0)
            && !encoded.is_ordered.swap(true, Ordering::Relaxed)
        {
            _ = sender.send(Arc::downgrade(encoded));
        }
    }
}

fn restock(order: &Weak<Encoded>) {
    while let Some(encoded) = order.upgrade() {
        let has_room = encoded.stock.lock().len() < encoded.full_stock;
        // An error is left for `submit`, which will meet it again and can report it.
        match has_room.then(|| encoded.finish(1)) {
            Some(Ok(commands)) => encoded.stock.lock().push(commands),
            _ => return encoded.is_ordered.store(false, Ordering::Relaxed),
        }
    }
}

impl Drop for Restocker {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            _ = thread.join();
        }
    }
}

#[derive(Debug)]
pub(super) struct Submitted {
    context: Arc<Context>,
    index: wgpu::SubmissionIndex,
}

pub(super) fn submit(
    context: &Arc<Context>,
    restocker: &Restocker,
    batch: &[Handle],
) -> Result<Submitted> {
    let mut segments = Vec::new();
    let mut buffers = Vec::new();
    for repeats in batch.chunk_by(Arc::ptr_eq) {
        let encoded = segments.push_mut(downcast::<Encoded>(repeats[0].clone())?);
        // Each command buffer has a price of its own, so repeats are cheaper encoded as one.
        let stocked = if repeats.len() == 1 { encoded.stock.lock().pop() } else { None };
        buffers.push(stocked.map_or_else(|| encoded.finish(repeats.len()), Ok)?);
    }
    segments.iter().flat_map(|encoded| &encoded.uploads).try_for_each(Staging::send)?;
    let index = context.submit(|| {
        let mut discardable = segments.iter().flat_map(|encoded| &encoded.discardable).peekable();
        if discardable.peek().is_some() {
            let mut encoder = context.device.create_command_encoder(&Default::default());
            discardable.for_each(|texture| texture.primer.encode(&mut encoder));
            buffers.insert(0, encoder.finish());
        }
        Ok(buffers)
    })?;
    for encoded in &segments {
        encoded.downloads.iter().for_each(|port| port.expect_download());
        restocker.order(encoded);
    }
    Ok(Submitted { context: context.clone(), index })
}

impl Fence for Submitted {
    fn wait(&self, timeout: Duration) -> Result<bool> {
        let wait = wgpu::PollType::Wait {
            submission_index: Some(self.index.clone()),
            timeout: Some(timeout),
        };
        self.context.poll(wait)
    }
}
