//! What a finished run gives back.

use std::sync::{Arc, Weak};

use bytemuck::Pod;
use command_graph_core::plan::PortRole;
use command_graph_core::{error, refuse};
use rustc_hash::FxHashMap;

use crate::frame::{Frame, Payload};
use crate::profile::Recorder;
use crate::version::Version;
use crate::{Error, NodeId, Result};

/// The downloads and loop counts of one run, or of the last run of a
/// [`submit_n`](crate::Executable::submit_n). [`Passes::hit_cap`] covers all of its runs.
///
/// It holds the host memory that they arrived in. Dropping it lets a later run reuse that.
#[derive(Debug, Default)]
pub struct Outcome {
    parts: Vec<RunResults>,
    /// The times of a run that was profiled.
    pub(crate) recorder: Option<Arc<Recorder>>,
    /// Only for names in errors, which are no reason to keep the graph's buffers alive.
    pub(crate) version: Weak<Version>,
}

#[derive(Debug)]
struct RunResults {
    frame: Arc<Frame>,
    /// The frame's downloads and loop reports, by port.
    payloads: FxHashMap<usize, Payload>,
    /// The ports of the loops that reached their iteration limit in an earlier run of the call.
    capped_loops: Vec<usize>,
}

/// How a [`While`](crate::While) went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Passes {
    /// The passes that ran, summed over all the times that the run reached the loop.
    pub count: u64,
    /// Whether the cap ended the loop while its flag was still set, in any run of the call.
    pub hit_cap: bool,
}

impl Passes {
    /// Decodes the two words of a [`PortRole::Passes`] port.
    pub(crate) fn from_report(report: &Payload) -> Self {
        let words = report.elements::<u32>();
        Self { count: words[0].into(), hit_cap: words[1] != 0 }
    }
}

impl Outcome {
    pub(crate) fn add(&mut self, frame: Arc<Frame>, capped_loops: Vec<usize>) -> Result<()> {
        let ports = frame.version.plan.ports.iter().enumerate();
        let results =
            ports.filter(|(_, port)| matches!(port.role, PortRole::Download | PortRole::Passes));
        let payloads: FxHashMap<_, _> =
            results.map(|(i, _)| Ok((i, frame.map(i)?))).collect::<Result<_>>()?;
        if !payloads.is_empty() {
            self.parts.push(RunResults { frame, payloads, capped_loops });
        }
        Ok(())
    }

    /// The node's result and the run that it is from, if its port has the `wanted` role.
    fn find(
        &self,
        node: NodeId,
        wanted: fn(&PortRole) -> bool,
    ) -> Option<(&Payload, &RunResults, usize)> {
        self.parts.iter().find_map(|results| {
            let version = &results.frame.version;
            let port =
                version.port_of(node).filter(|&port| wanted(&version.plan.ports[port].role))?;
            Some((results.payloads.get(&port)?, results, port))
        })
    }

    fn misplaced(&self, node: NodeId, wanted: &str) -> Error {
        let error = error!(Misplaced, "it is not {wanted}");
        match self.version.upgrade() {
            Some(version) => version.blame(error, node),
            None => error.at(node),
        }
    }

    /// What the [`Download`](crate::Download) `node` copied, with no further copy.
    pub fn download<T: Pod>(&self, node: NodeId) -> Result<&[T]> {
        let Some((payload, results, port)) =
            self.find(node, |role| matches!(role, PortRole::Download))
        else {
            return Err(self.misplaced(node, "a download that this run made"));
        };
        let plan = &results.frame.version.plan;
        payload.check::<T>().map_err(|error| error.at(plan.name(plan.ports[port].origin)))?;
        Ok(payload.elements())
    }

    /// How the [`While`](crate::While) `node` went. It may be a node of a subgraph or a body.
    pub fn passes(&self, node: NodeId) -> Result<Passes> {
        let Some((report, results, port)) =
            self.find(node, |role| matches!(role, PortRole::Passes))
        else {
            return Err(self.misplaced(node, "a `while` of this run"));
        };
        let passes = Passes::from_report(report);
        Ok(Passes { hit_cap: passes.hit_cap || results.capped_loops.contains(&port), ..passes })
    }

    /// The bytes of a run that had one download.
    pub(crate) fn only_download(&self) -> Result<&[u8]> {
        match self.parts.first().and_then(|results| results.payloads.values().next()) {
            Some(payload) => Ok(payload),
            None => refuse!(Internal, "a read came back without its data"),
        }
    }
}
