//! The uploads of a run that has yet to be submitted.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use bytemuck::Pod;
use command_graph_core::error;
use command_graph_core::plan::PortRole;
use rustc_hash::FxHashMap;

use crate::frame::{Frame, Payload, check_length};
use crate::version::Version;
use crate::{NodeId, Result};

/// A frame, and those of its uploads that the caller has been lent.
#[derive(Debug)]
pub(crate) struct Staged {
    frame: Arc<Frame>,
    given: FxHashMap<usize, Payload>,
}

impl Staged {
    pub fn new(version: &Arc<Version>) -> Result<Self> {
        Ok(Self { frame: Frame::take(version)?, given: FxHashMap::default() })
    }

    pub fn port(&mut self, port: usize) -> Result<&mut Payload> {
        Ok(match self.given.entry(port) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(self.frame.map(port)?),
        })
    }

    /// The memory of the upload `node`, which must hold `len` elements if that is given.
    pub fn upload<T: Pod>(&mut self, node: NodeId, len: Option<usize>) -> Result<&mut [T]> {
        let plan = self.frame.version.plan.clone();
        let is_upload = |&port: &usize| matches!(plan.ports[port].role, PortRole::Upload { .. });
        let Some(port) = self.frame.version.port_of(node).filter(is_upload) else {
            let error = error!(Misplaced, "it is not an enabled upload of this executable");
            return Err(self.frame.version.blame(error, node));
        };
        let was_given = self.given.contains_key(&port);
        let payload = self.port(port)?;
        let fits = |len| check_length("its buffer", len, payload.elements::<T>().len());
        if let Err(error) = payload.check::<T>().and_then(|()| len.map_or(Ok(()), fits)) {
            self.given.retain(|&other, _| other != port || was_given);
            return Err(error.at(plan.name(plan.ports[port].origin)));
        }
        Ok(self.port(port)?.elements_mut())
    }

    /// Checks that every upload of `version` has data, and returns the frame if it holds any.
    pub fn seal(staged: Option<Self>, version: &Arc<Version>) -> Result<Option<Arc<Frame>>> {
        let staged = staged.map(|staged| staged.moved_to(version)).transpose()?;
        let is_given =
            |port| staged.as_ref().is_some_and(|staged| staged.given.contains_key(&port));
        for (index, port) in version.plan.ports.iter().enumerate() {
            if matches!(port.role, PortRole::Upload { data: None })
                && !is_given(index)
                && port.size > 0
            {
                let error =
                    error!(Binding, "this run has no data to upload; use `Executable::run`");
                return Err(error.at(version.plan.name(port.origin)));
            }
        }
        staged.as_ref().map_or(Ok(()), |staged| staged.frame.fill_defaults(is_given))?;
        Ok(staged.map(|staged| staged.frame).filter(|_| !version.plan.ports.is_empty()))
    }

    /// An update may have come since the uploads were given.
    fn moved_to(self, version: &Arc<Version>) -> Result<Self> {
        if Arc::ptr_eq(&self.frame.version, version) {
            return Ok(self);
        }
        let (mut moved, lender) = (Self::new(version)?, &self.frame.version);
        let plan = &lender.plan;
        for (&old, payload) in &self.given {
            let old = &plan.ports[old];
            let node = lender.owner.lasting_id(&plan.origins[old.origin as usize]);
            let Some(new) = version.port_of(node) else { continue };
            let port = &version.plan.ports[new];
            let is_upload = matches!(port.role, PortRole::Upload { .. });
            if !is_upload || (port.element, port.payload.len()) != (old.element, payload.len()) {
                let error = error!(
                    Binding,
                    "an update changed the upload after this run was given its data"
                );
                return Err(error.at(plan.name(old.origin)));
            }
            moved.port(new)?.copy_from_slice(payload);
        }
        Ok(moved)
    }
}
