//! Has kernels do the small uploads and downloads, so that those can share a dispatch, and need no
//! barrier of their own.

use std::sync::Arc;

use crate::buffer::{Home, View};
use crate::builtin::transfer;
use crate::compile::program::Program;
use crate::compile::task::{Task, Work};
use crate::target::Target;

/// Beyond this, a barrier is nothing beside the time on the bus.
const MAX_BYTES: u64 = 512 << 10;

/// Each port has a descriptor of its own, so what is fused with one can neither merge nor roll.
const MAX_TRANSFERS: usize = 16;

pub(super) fn as_kernels(tasks: &mut [Task], target: &Target) {
    let is_transfer =
        |task: &&Task| matches!(task.work, Work::Upload { .. } | Work::Download { .. });
    let has_kernel = tasks.iter().any(|task| task.program().is_some());
    if !target.binds_ports
        || !has_kernel
        || tasks.iter().filter(is_transfer).count() > MAX_TRANSFERS
    {
        return;
    }
    for Task { work, .. } in tasks {
        let (Work::Upload { port, view } | Work::Download { port, view }) = &*work else {
            continue;
        };
        if view.size > MAX_BYTES || view.texture().is_some() {
            continue;
        }
        let host = View::new(Home::Port(*port), view.size, view.element);
        let (src, dst) = if let Work::Upload { .. } = work { (&host, view) } else { (view, &host) };
        if let Ok(Ok([call])) = transfer::copy(src, dst, None, target).map(<[_; 1]>::try_from) {
            *work = Work::Dispatch(Program::new(Arc::new(call)));
        }
    }
}
