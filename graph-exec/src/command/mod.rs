//! The commands that a graph or a queue takes. Each is a plain value, checked when it is added.

mod control;
mod host;
mod kernel;
mod transfer;

use command_graph_core::command as core;
use command_graph_core::graph::NodeSpec;

pub use control::{If, Repeat, Subgraph, Switch, While};
pub use host::{HostBuffers, HostRead, HostResult, HostTask, HostWrite, Reading, Writing};
pub(crate) use host::{Lent, TaskBody};
pub use kernel::{Dimensions, Kernel};
pub use transfer::{BufferCopy, Download, Fill, TextureCopy, Upload};

/// Anything that [`CommandGraph::add`](crate::CommandGraph::add) takes.
pub trait Command {
    #[doc(hidden)]
    fn into_spec(self) -> NodeSpec;
}

/// Gives each type, which wraps a `NodeSpec`, what all commands have.
macro_rules! commands {
    ($($name:ident),*) => {$(
        impl $name {
            /// Runs after `node`, whether or not the two share a buffer. May be repeated.
            pub fn after(mut self, node: $crate::NodeId) -> Self {
                self.0.after.push(node);
                self
            }

            /// Names the node in errors, plans and profiles.
            pub fn label(mut self, label: impl AsRef<str>) -> Self {
                self.0.label = Some(label.as_ref().into());
                self
            }
        }

        impl $crate::Command for $name {
            fn into_spec(self) -> NodeSpec {
                self.0
            }
        }
    )*};
}
use commands;

/// A node that does nothing, and passes order on.
#[derive(Clone, Debug)]
#[must_use]
pub struct Empty(NodeSpec);

commands!(Empty);

impl Empty {
    /// An empty command.
    pub fn new() -> Self {
        Self(core::Command::Empty.into())
    }
}

impl Default for Empty {
    fn default() -> Self {
        Self::new()
    }
}
