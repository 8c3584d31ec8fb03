//! An in-order queue, which either runs commands or captures them.

use std::sync::Arc;

use crate::version::Stream;
use crate::{Command, CommandGraph, Device, NodeId, Pending, Result, Submission, eager};

/// Takes commands in order. One from [`Device::queue`] runs each at once, and one from
/// [`CommandGraph::capture`] records it, so that a function that fills a queue serves both uses.
#[derive(Debug)]
pub struct Queue<'g>(Mode<'g>);

#[derive(Debug)]
enum Mode<'g> {
    Eager { device: Device, stream: Arc<Stream>, unfinished: Submission },
    Capturing { graph: &'g mut CommandGraph, last: Option<NodeId> },
}

impl<'g> Queue<'g> {
    pub(crate) fn eager(device: &Device) -> Self {
        Self(Mode::Eager {
            device: device.clone(),
            stream: Arc::default(),
            unfinished: Pending::done(),
        })
    }

    pub(crate) fn capturing(graph: &'g mut CommandGraph) -> Self {
        Self(Mode::Capturing { graph, last: None })
    }

    /// Runs or records `command`, after all that this queue was given before.
    pub fn add(&mut self, command: impl Command) -> Result<NodeId> {
        let mut spec = command.into_spec();
        match &mut self.0 {
            Mode::Capturing { graph, last } => {
                spec.after.extend(*last);
                Ok(*last.insert(graph.add_spec(spec)?))
            }
            Mode::Eager { device, stream, unfinished } => {
                // Whatever it could follow has been queued already.
                spec.after.clear();
                eager::start(device, stream.clone(), spec, None, unfinished)
            }
        }
    }

    /// Waits for the commands added since the last call, and gives their downloads and their first
    /// error. While capturing nothing runs, so it is ready at once.
    pub fn finish(&mut self) -> Submission {
        match &mut self.0 {
            Mode::Eager { unfinished, .. } => std::mem::replace(unfinished, Pending::done()),
            Mode::Capturing { .. } => Pending::done(),
        }
    }
}
