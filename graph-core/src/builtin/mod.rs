//! The library's own kernels.
//!
//! Copies and fills are kernels, not transfer commands, so that they work on any bytes, inside
//! branches, and under the optimiser, all by the path that users' kernels take.

pub(crate) mod control;
pub(crate) mod meeting;
pub(crate) mod texels;
pub(crate) mod transfer;

use std::sync::OnceLock;

use crate::buffer::{Value, View};
use crate::call::Call;
use crate::command::{Argument, KernelCommand, Launch};
use crate::shader::Shader;
use crate::target::Target;
use crate::{Error, Result};

/// A shader that is parsed when it is first needed.
struct Library {
    source: [&'static str; 2],
    shader: OnceLock<Result<Shader>>,
}

impl Library {
    const fn new(prelude: &'static str, source: &'static str) -> Self {
        Self { source: [prelude, source], shader: OnceLock::new() }
    }

    fn call<const N: usize>(
        &self,
        entry: &str,
        size: [u32; 3],
        arguments: [(&str, Argument); N],
        target: &Target,
    ) -> Result<Call> {
        // Not `get_or_init`: parsing waits for compiler threads, which may be waiting here.
        if self.shader.get().is_none() {
            _ = self.shader.set(Shader::wgsl(&self.source.concat(), "builtin"));
        }
        let shader = self.shader.wait().as_ref().map_err(Error::clone)?;
        launch(shader, entry, size, arguments, target)
    }
}

fn launch<const N: usize>(
    shader: &Shader,
    entry: &str,
    size: [u32; 3],
    arguments: [(&str, Argument); N],
    target: &Target,
) -> Result<Call> {
    let mut command = KernelCommand {
        launch: Some(Launch::Over(size)),
        arguments: arguments.map(|(name, argument)| (name.into(), argument)).into(),
        ..KernelCommand::new(shader.entry(entry)?)
    };
    if command.entry.uses_override("GROUP") {
        // Some phones allow no more than 128.
        let widest = target.limits.group_invocations.min(target.limits.group_size[0]);
        command.settings.group = Some([widest.min(256), 1, 1]);
    }
    Call::new(&command, target)?.ok_or_else(|| error!(Internal, "`{entry}` has nothing to do"))
}

fn buffer(view: &View) -> Argument {
    Argument::Buffer(view.clone())
}

fn value(value: impl bytemuck::Pod) -> Argument {
    Argument::Value(Value::of(value))
}
