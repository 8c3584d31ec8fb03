//! The kernel in `meeting.wgsl`, which lowering builds into each relay.

use super::{Library, buffer};
use crate::buffer::View;
use crate::shader::Kernel;
use crate::target::Target;
use crate::{Result, Shared};

static MEETING: Library = Library::new("", include_str!("meeting.wgsl"));

/// The most groups whose departures the word can count.
pub(crate) const MAX_GROUPS: u32 = 1 << 11;

pub(crate) fn attend(target: &Target) -> Result<Shared<Kernel>> {
    let word = buffer(&View::internal("meeting", 1));
    Ok(MEETING.call("attend", [1; 3], [("word", word)], target)?.kernel)
}
