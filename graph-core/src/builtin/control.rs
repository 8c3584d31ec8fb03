//! Launches of the kernels in `control.wgsl`.

use super::{Library, buffer, value};
use crate::Result;
use crate::buffer::View;
use crate::call::Call;
use crate::command::Argument;
use crate::target::Target;

static CONTROL: Library = Library::new("", include_str!("control.wgsl"));

/// The words of a `while` loop's state, as `control.wgsl` numbers them.
pub(crate) const LIVE: u64 = 0;
pub(crate) const PASS: u64 = 1;

fn enabled(guard: Option<&View>) -> (&'static str, Argument) {
    ("enabled", guard.map_or(value(1u32), buffer))
}

fn each_word(words: &View) -> [u32; 3] {
    [words.count() as u32, 1, 1]
}

pub(crate) fn choose_arm(
    selector: &View,
    arms: &View,
    guard: Option<&View>,
    target: &Target,
) -> Result<Call> {
    let arguments = [enabled(guard), ("selector", buffer(selector)), ("words", buffer(arms))];
    CONTROL.call("choose_arm", each_word(arms), arguments, target)
}

/// The kernels that go before a `while` loop and after each of its passes.
pub(crate) fn while_gates(
    flag: &View,
    cap: u32,
    state: &View,
    report: &View,
    guard: Option<&View>,
    target: &Target,
) -> Result<(Call, Call)> {
    let arguments = [
        enabled(guard),
        ("selector", buffer(flag)),
        ("cap", value(cap)),
        ("words", buffer(state)),
        ("report", buffer(report)),
    ];
    let enter = CONTROL.call("enter_while", [1; 3], arguments.clone(), target)?;
    Ok((enter, CONTROL.call("end_pass", [1; 3], arguments, target)?))
}

/// The kernels that go before a long `repeat` and after each of its unrolled stretches.
pub(crate) fn pass_counters(numbers: &View, target: &Target) -> Result<(Call, Call)> {
    let call = |name| CONTROL.call(name, each_word(numbers), [("words", buffer(numbers))], target);
    Ok((call("number_passes")?, call("advance_passes")?))
}

pub(crate) fn check_counts(
    counts: &View,
    limit: [u32; 3],
    checked: &View,
    report: &View,
    guard: Option<&View>,
    target: &Target,
) -> Result<Call> {
    let arguments = [
        enabled(guard),
        ("counts", buffer(counts)),
        ("limit", value(limit)),
        ("words", buffer(checked)),
        ("report", buffer(report)),
    ];
    CONTROL.call("check_counts", [1; 3], arguments, target)
}
