//! Runs one command at once, as a graph of its own.

use std::sync::Arc;

use command_graph_backends::{Uses, check_not_in_callback};
use command_graph_core::graph::{Graph, NodeSpec};

use crate::frame::copy_bytes;
use crate::scheduler::Request;
use crate::staged::Staged;
use crate::version::{Owner, Stream, Version};
use crate::{Device, NodeId, NodeKind, Result, Submission};

/// Queues `spec` behind the earlier commands of `stream`, for `submission` to wait on. If it is an
/// upload, `data` is what it copies.
pub(crate) fn start(
    device: &Device,
    stream: Arc<Stream>,
    spec: NodeSpec,
    data: Option<&[u8]>,
    submission: &mut Submission,
) -> Result<NodeId> {
    use NodeKind::{If, Repeat, Subgraph, Switch, While};
    check_not_in_callback()?;
    let holds_graphs = matches!(spec.command.kind(), Subgraph | If | Switch | While | Repeat);
    let mut graph = Graph::new(device.target().clone(), false);
    let node = graph.add(spec)?;
    let owner = Owner { stream, first_graph: graph.id(), uses: Uses::Once };
    let version = Version::new(device, &graph, owner, holds_graphs && device.optimizes())?;

    let mut staged = None;
    if let Some(data) = data {
        copy_bytes(&mut staged.insert(Staged::new(&version)?).port(0)?[..data.len()], data);
    }
    let (frame, runtime) = (Staged::seal(staged, &version)?, version.runtime(None));
    let request = Request { version, params: None, frame, runs: 1, runtime, recorder: None };
    submission.join(device, device.0.scheduler.enqueue([request], ())?);
    Ok(node)
}
