//! A kernel command, checked against the shader and the device.

use smallvec::SmallVec;

use crate::buffer::{Kind, View};
use crate::command::{Argument, KernelCommand, Launch};
use crate::shader::{HandleVariable, Kernel, Variable, window_start};
use crate::target::{Limits, Target};
use crate::texture::{Sampler, check_handles};
use crate::{Error, Result, Shared};

/// The most dispatches that one launch may be split into.
const MAX_PIECES: u64 = 1 << 17;

/// One launch of one kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Call {
    pub kernel: Shared<Kernel>,
    pub grid: Grid,
    /// One for each of the kernel's variables, and then one for each of its handles.
    pub arguments: SmallVec<Argument, 2>,
    /// A word that must be non-zero for the kernel to run.
    pub guard: Option<View>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Grid {
    /// Invocations along each axis. The last groups may reach beyond them.
    Invocations([u32; 3]),
    Indirect(View),
}

/// Bytes that something reads or writes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Access<'a> {
    pub view: &'a View,
    pub writes: bool,
}

impl Access<'_> {
    pub fn conflicts(self, other: Access<'_>) -> bool {
        (self.writes || other.writes) && self.view.overlaps(other.view)
    }
}

impl Call {
    /// Returns `None` for a launch of no invocations.
    pub fn new(command: &KernelCommand, target: &Target) -> Result<Option<Self>> {
        let Some(launch) = &command.launch else {
            refuse!(
                Range,
                "the kernel has no launch size; call `over`, `cover`, `range` or `indirect`"
            );
        };
        if let Some(group) = command.settings.group {
            check_group(group, &target.limits)?;
        }
        let kernel = command.entry.specialize(command, target.capabilities)?;
        check_group(kernel.group, &target.limits)?;
        check_local_memory(&kernel, &target.limits)?;
        let grid = grid(launch, &kernel, &target.limits)?;
        for (name, _) in &command.arguments {
            command.entry.check_resource(name)?;
        }
        let is_empty = matches!(grid, Grid::Invocations(size) if size.contains(&0));
        let mut arguments = SmallVec::with_capacity(kernel.variables.len());
        let given = |name, remedy| match command.arguments.iter().find(|(n, _)| n == name) {
            Some((_, argument)) => Ok(argument),
            None => refuse!(Binding, "`{name}` is not bound; give it {remedy}"),
        };
        for variable in &kernel.variables {
            let argument = given(&variable.name, "`bind`, `arg` or `param`")?;
            if !(is_empty && argument.size() == 0) {
                arguments.push(checked(variable, argument, target)?);
            }
        }
        if kernel.uses_textures {
            let first = arguments.len();
            for handle in &kernel.handles {
                arguments.push(given(&handle.name, "`texture` or `sampler`")?.clone());
            }
            check_handles(&kernel, &arguments[first..])?;
        }
        Ok((!is_empty).then_some(Self { kernel, grid, arguments, guard: None }))
    }

    pub fn bindings(&self) -> impl Iterator<Item = (&Variable, &Argument)> + Clone {
        self.kernel.variables.iter().zip(&self.arguments)
    }

    /// The kernel's textures and samplers, and what each is given.
    pub fn handles(&self) -> impl Iterator<Item = (&HandleVariable, &Argument)> + Clone {
        self.kernel.handles.iter().zip(&self.arguments[self.kernel.variables.len()..])
    }

    pub fn accesses(&self) -> impl Iterator<Item = Access<'_>> + Clone {
        let Kernel { variables, handles, .. } = &*self.kernel;
        let bound = self.arguments.iter().enumerate().filter_map(|(index, argument)| {
            let texture = || handles[index - variables.len()].writes();
            let view = argument.view()?;
            Some(Access { view, writes: variables.get(index).map_or_else(texture, |v| v.writes) })
        });
        bound.chain(self.steering().map(|view| Access { view, writes: false }))
    }

    /// The words that decide whether the kernel runs, and then over how many groups.
    pub fn steering(&self) -> impl Iterator<Item = &View> + Clone {
        let counts = match &self.grid {
            Grid::Indirect(counts) => Some(counts),
            Grid::Invocations(_) => None,
        };
        self.guard.iter().chain(counts)
    }

    /// The views of [`Self::accesses`].
    pub fn views_mut(&mut self) -> impl Iterator<Item = &mut View> {
        let bound =
            self.arguments.iter_mut().filter_map(|a| crate::command::Operand::Argument(a).view());
        let counts = if let Grid::Indirect(counts) = &mut self.grid { Some(counts) } else { None };
        bound.chain(&mut self.guard).chain(counts)
    }

    /// Whether the variable of this index is given a value small enough to need no buffer.
    pub fn is_inline(&self, variable: usize) -> bool {
        matches!(self.arguments[variable], Argument::Value(_))
            && self.kernel.variables[variable].layout.inline
    }

    /// The invocations along each axis, if the host knows them.
    pub fn invocations(&self) -> Option<[u32; 3]> {
        match self.grid {
            Grid::Invocations(size) => Some(size),
            Grid::Indirect(_) => None,
        }
    }

    /// The most groups that an indirect launch may have. Beyond these its ids would wrap.
    pub fn group_limit(&self, limits: &Limits) -> [u32; 3] {
        std::array::from_fn(|i| {
            u64::from(limits.groups[i]).min((1 << 32) / u64::from(self.kernel.group[i])) as u32
        })
    }

    /// The groups along each axis, if the host knows them.
    pub fn groups(&self) -> Option<[u32; 3]> {
        self.invocations().map(|size| divide(size, self.kernel.group))
    }

    /// Refuses two views of the same bytes that a shader compiler would take to be unrelated.
    pub fn check_aliases(&self) -> Result<()> {
        for (index, (a, first)) in self.bindings().enumerate() {
            for (b, second) in self.bindings().skip(index + 1) {
                let Some((first, second)) = first.view().zip(second.view()) else { continue };
                let distance = first.offset.abs_diff(second.offset);
                // A struct with a runtime-sized tail has no step: it must start its descriptor.
                let in_step = distance.is_multiple_of(a.layout.step().unwrap_or(0));
                let alike = a.layout.signature == b.layout.signature && in_step;
                if (a.writes || b.writes) && first.overlaps(second) && !alike {
                    let (a, b) = (&a.name, &b.name);
                    refuse!(
                        Binding,
                        "`{a}` and `{b}` see the same bytes of {} as different types or out of \
                         step, and one is written; give them one type and start, or disjoint slices",
                        *first.storage
                    );
                }
            }
        }
        Ok(())
    }
}

/// Divides along each axis, rounding up.
pub(crate) fn divide(size: [u32; 3], by: [u32; 3]) -> [u32; 3] {
    std::array::from_fn(|axis| size[axis].div_ceil(by[axis]))
}

pub(crate) fn volume(size: [u32; 3]) -> u64 {
    size.iter().fold(1, |total, &side| total.saturating_mul(side.into()))
}

/// Whether some invocation's global id would pass 32 bits.
pub(crate) fn ids_wrap(groups: [u32; 3], group: [u32; 3]) -> bool {
    groups.iter().zip(group).any(|(&count, size)| u64::from(count) * u64::from(size) > 1 << 32)
}

fn check_group(group: [u32; 3], limits: &Limits) -> Result<()> {
    let Limits { group_size, group_invocations, .. } = limits;
    if group.contains(&0) {
        refuse!(Range, "a group of {group:?} has no invocations");
    }
    let too_wide = group.iter().zip(group_size).any(|(size, limit)| size > limit);
    if too_wide || volume(group) > u64::from(*group_invocations) {
        refuse!(
            Limit,
            "a group of {group:?} is too large: the device allows {group_size:?} along the axes \
             and {group_invocations} invocations in all"
        );
    }
    Ok(())
}

fn check_local_memory(kernel: &Kernel, limits: &Limits) -> Result<()> {
    let (total, limit) = (kernel.local_bytes(), limits.local_memory);
    if total > limit.into() {
        let parts = kernel.locals.iter().map(|local| format!("`{}` {}", local.name, local.bytes));
        refuse!(
            LocalMemory,
            "local memory of {total} bytes ({}) is over the device's limit of {limit}; \
             shrink an array or the group",
            parts.collect::<Vec<_>>().join(" + ")
        );
    }
    Ok(())
}

fn grid(launch: &Launch, kernel: &Kernel, limits: &Limits) -> Result<Grid> {
    let group = kernel.group;
    let size = match launch {
        Launch::Range(size) | Launch::Over(size) => *size,
        Launch::Cover(size) => whole_groups(*size, group)?,
        Launch::Indirect(counts) if (1..=3).contains(&counts.count()) => {
            return Ok(Grid::Indirect(counts.clone()));
        }
        Launch::Indirect(counts) => {
            let count = counts.count();
            refuse!(Range, "an indirect launch takes 1, 2 or 3 group counts, not {count}");
        }
    };
    if size.iter().zip(group).any(|(size, group)| size % group != 0) {
        if matches!(launch, Launch::Range(_)) {
            refuse!(
                Range,
                "the range {size:?} is not a multiple of the group {group:?}; \
                 use `over` to mask the tail, or `cover` to round it up"
            );
        }
        if kernel.has_barrier {
            refuse!(
                Range,
                "the kernel has a barrier, which every lane must reach, so the tail of {size:?} \
                 in groups of {group:?} cannot be masked; use `cover` to round it up"
            );
        }
    }
    let groups = divide(size, group);
    if ids_wrap(groups, group) || limits.pieces(groups) > MAX_PIECES {
        return Err(too_large(size, group));
    }
    Ok(Grid::Invocations(size))
}

fn whole_groups(size: [u32; 3], group: [u32; 3]) -> Result<[u32; 3]> {
    match std::array::from_fn(|axis| size[axis].checked_next_multiple_of(group[axis])) {
        [Some(x), Some(y), Some(z)] => Ok([x, y, z]),
        _ => Err(too_large(size, group)),
    }
}

fn too_large(size: [u32; 3], group: [u32; 3]) -> Error {
    error!(Limit, "a launch of {size:?} in groups of {group:?} is too large; split it")
}

/// `argument`, cut down to the bytes that `variable` can reach, if the variable can take it.
fn checked(variable: &Variable, argument: &Argument, target: &Target) -> Result<Argument> {
    let Variable { name, layout, .. } = variable;
    if argument.view().is_some_and(|view| view.texture().is_some())
        || Sampler::of(argument).is_some()
    {
        refuse!(Binding, "`{name}` takes no texture or sampler; give it `bind`, `arg` or `param`");
    }
    layout.check(name, argument.element(), argument.size())?;
    let Argument::Buffer(view) = argument else {
        if variable.writes {
            refuse!(Binding, "the kernel writes `{name}`, so it needs a buffer, not a value");
        }
        let (given, room) =
            (argument.size(), layout.count(argument.size()) * u64::from(layout.stride));
        if layout.step().is_some() && given > room {
            let element = argument.element();
            refuse!(Type, "`{name}` holds {room} bytes, but was given `{element}` of {given}");
        }
        return Ok(argument.clone());
    };
    let view = view.part(0..layout.reach(view.size));
    if let Kind::Shared { .. } = view.storage.kind {
        let end = view.offset + view.size.next_multiple_of(layout.step().unwrap_or(1));
        if end > view.storage.size {
            let storage = &*view.storage;
            refuse!(Range, "with its padding, `{name}` needs {storage} to have {end} bytes");
        }
    }
    let Some(start) = window_start(view.offset, layout.step(), target.binding_alignment) else {
        refuse!(
            Range,
            "`{name}` cannot start at byte {} of {}; start at a multiple of {}",
            view.offset,
            *view.storage,
            target.binding_alignment
        );
    };
    let (bytes, limit) = (view.bytes().end - start, target.limits.binding_bytes);
    if bytes > limit {
        refuse!(
            Limit,
            "`{name}` would span {bytes} bytes, but the device binds at most {limit}; \
             bind a slice"
        );
    }
    Ok(Argument::Buffer(view))
}
