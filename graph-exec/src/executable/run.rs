//! A run that is being given its uploads and parameters.

use bytemuck::Pod;
use command_graph_core::buffer::Value;
use command_graph_core::command::assign;

use crate::frame::copy_bytes;
use crate::staged::Staged;
use crate::{Executable, NodeId, Param, Pending, Profile, Result, Submission};

/// One run of an executable, from [`Executable::run`]. Give it its inputs, then submit it.
#[derive(Debug)]
#[must_use]
pub struct Run {
    executable: Executable,
    staged: Staged,
    /// The run's own values, by the parameter's id.
    params: Vec<(u64, Value)>,
}

impl Run {
    pub(super) fn new(executable: &Executable) -> Result<Self> {
        let staged = Staged::new(&executable.version())?;
        Ok(Self { executable: executable.clone(), staged, params: Vec::new() })
    }

    /// Copies `data` for the [`Upload`](crate::Upload) `node`.
    pub fn upload<T: Pod>(&mut self, node: NodeId, data: &[T]) -> Result<()> {
        let memory = self.staged.upload::<T>(node, Some(data.len()))?;
        copy_bytes(bytemuck::cast_slice_mut(memory), bytemuck::cast_slice(data));
        Ok(())
    }

    /// The memory that the [`Upload`](crate::Upload) `node` will read, to be filled in place. It
    /// holds zeros, or what an earlier run of this executable uploaded.
    pub fn upload_mut<T: Pod>(&mut self, node: NodeId) -> Result<&mut [T]> {
        self.staged.upload(node, None)
    }

    /// Sets a parameter for this run alone, whatever [`Executable::set`] is told before or after.
    pub fn set<T: Pod>(&mut self, param: &Param<T>, value: T) -> Result<()> {
        self.executable.0.forms.lock().check_reads(&param.raw)?;
        assign(&mut self.params, param.raw.id, Value::of(value));
        Ok(())
    }

    /// Queues the run, as [`Executable::submit`] does.
    pub fn submit(self) -> Submission {
        self.executable.queue(1, Some(self.staged), &self.params, false)
    }

    /// Queues the run and times it, as [`Executable::profile`] does.
    pub fn profile(self) -> Pending<Profile> {
        self.executable.queue(1, Some(self.staged), &self.params, true).then(Profile::new)
    }
}
