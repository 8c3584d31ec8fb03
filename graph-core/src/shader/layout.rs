//! How a storage or uniform variable lies in memory, and which Rust types match it.

use naga::{ArraySize, Handle, Module, Scalar, ScalarKind, Type, TypeInner};

use super::{array_length, has_atomics, local_layout, spell};
use crate::Result;
use crate::buffer::{Element, PADDING};
use crate::command::Name;

/// The largest value that travels in a dispatch's record instead of in a buffer.
const INLINE_BYTES: u32 = 64;

/// The layout of a storage or uniform variable.
#[derive(Debug)]
pub(crate) struct Layout {
    pub form: Form,
    /// The type that repeats: the array's element, or the variable's own type.
    pub item: Handle<Type>,
    pub stride: u32,
    /// The fewest bytes that the variable can be bound to.
    pub min_size: u64,
    /// Equal for variables that can share a descriptor.
    pub signature: Name,
    /// Whether a value of this type can be rebuilt from a few 32-bit words.
    pub inline: bool,
    pub has_atomics: bool,
    scalars: Scalars,
    item_name: String,
    /// Where the members lie, if the item is a struct.
    members: String,
    /// What the shader declares, if the kernel reads it through an array of words.
    declared: Option<Box<Layout>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// An array, of a fixed length or not, that is only used element by element.
    Array { fixed: Option<u32> },
    /// One value.
    Whole,
    /// A struct with a header and then a runtime-sized array, which starts at `offset`.
    Tail { offset: u32 },
}

/// The scalars that make up a type.
#[derive(Debug, Default)]
struct Scalars {
    kinds: Vec<Scalar>,
    /// Their total size, which is less than the type's if it has padding.
    bytes: u64,
    /// Where the last one ends.
    end: u64,
}

impl Scalars {
    fn add(&mut self, module: &Module, ty: Handle<Type>, last_offset: u64, count: u64) {
        let inner = &module.types[ty].inner;
        let (scalar, width) = match *inner {
            TypeInner::Scalar(scalar) | TypeInner::Atomic(scalar) => (scalar, 1),
            TypeInner::Vector { size, scalar } => (scalar, size as u64),
            TypeInner::Matrix { columns, rows, scalar } => (scalar, columns as u64 * rows as u64),
            TypeInner::Array { base, size, stride } => {
                let length = u64::from(array_length(module, size).unwrap_or(1));
                let last_offset = last_offset + (length - 1) * u64::from(stride);
                return self.add(module, base, last_offset, count * length);
            }
            TypeInner::Struct { ref members, .. } => {
                for member in members {
                    self.add(module, member.ty, last_offset + u64::from(member.offset), count);
                }
                return;
            }
            _ => return,
        };
        if !self.kinds.contains(&scalar) {
            self.kinds.push(scalar);
        }
        self.bytes += count * width * u64::from(scalar.width);
        self.end = last_offset + u64::from(inner.size(module.to_ctx()));
    }

    fn of(module: &Module, ty: Handle<Type>) -> Self {
        let mut scalars = Self::default();
        scalars.add(module, ty, 0, 1);
        scalars
    }
}

impl Layout {
    /// `used_whole` says whether the kernel loads or stores the variable in one piece.
    pub fn new(module: &Module, ty: Handle<Type>, used_whole: bool) -> Self {
        let whole = Scalars::of(module, ty);
        let inner = &module.types[ty].inner;
        let tail = match inner {
            TypeInner::Struct { members, .. } => {
                members.last().and_then(|last| match module.types[last.ty].inner {
                    TypeInner::Array { base, size: ArraySize::Dynamic, stride } => {
                        Some((Form::Tail { offset: last.offset }, base, stride))
                    }
                    _ => None,
                })
            }
            _ => None,
        };
        let (form, item, stride) = tail.unwrap_or_else(|| match *inner {
            TypeInner::Array { base, size, stride } if !used_whole => {
                (Form::Array { fixed: array_length(module, size) }, base, stride)
            }
            _ => (Form::Whole, ty, local_layout(module, ty).stride() as u32),
        });
        let typed = if tail.is_some() { ty } else { item };
        let has_atomics = has_atomics(module, ty);
        let is_sized = !inner.is_dynamically_sized(&module.types);
        let size = u64::from(inner.size(module.to_ctx()));
        // Trailing padding may be left off, as far as a buffer's own padding makes up for it.
        let spare = if is_sized { size - whole.end } else { 0 };
        Self {
            form,
            item,
            stride,
            min_size: size - spare.min(PADDING - 4),
            signature: spell(module, typed, false).into(),
            inline: is_sized
                && whole.end <= INLINE_BYTES.into()
                && whole.kinds.iter().all(|scalar| scalar.width == 4)
                && !has_atomics,
            has_atomics,
            scalars: Scalars::of(module, typed),
            item_name: spell(module, item, true),
            members: members(module, typed),
            declared: None,
        }
    }

    /// Makes this, the layout of an array of words, accept the Rust types that match `declared`.
    pub fn set_declared(&mut self, declared: Layout) {
        self.min_size = declared.min_size.next_multiple_of(self.stride.into());
        self.declared = Some(Box::new(declared));
    }

    /// Whether an item has no padding.
    pub fn is_dense(&self) -> bool {
        self.scalars.bytes == u64::from(self.stride)
    }

    pub fn has_integers(&self) -> bool {
        self.scalars.kinds.iter().any(|scalar| scalar.kind != ScalarKind::Float)
    }

    /// The number of items in a binding of `size` bytes.
    pub fn count(&self, size: u64) -> u64 {
        match self.form {
            Form::Array { fixed: Some(length) } => length.into(),
            Form::Array { fixed: None } => size / u64::from(self.stride),
            Form::Whole => 1,
            Form::Tail { offset } => (size - u64::from(offset)) / u64::from(self.stride),
        }
    }

    /// The bytes that the kernel can reach in a binding of `size` bytes.
    pub fn reach(&self, size: u64) -> u64 {
        match self.form {
            Form::Array { fixed: None } | Form::Tail { .. } => size,
            Form::Array { fixed: Some(_) } | Form::Whole => self.min_size,
        }
    }

    /// Checks that `size` bytes of `element`s can be bound to the variable `name`.
    pub fn check(&self, name: &str, element: Element, size: u64) -> Result<()> {
        let Self { stride, item_name, scalars, members, .. } = self;
        if let Some(declared) = &self.declared {
            declared.check(name, element, size)?;
            if !size.is_multiple_of((*stride).into()) {
                refuse!(
                    Range,
                    "`{name}` was given {size} bytes, but its layout is accessed as {stride}-byte \
                     words; add padding or elements up to a multiple of {stride} bytes"
                );
            }
            return Ok(());
        }
        let kind_fits =
            element.innermost_scalar().is_none_or(|scalar| scalars.kinds.contains(&scalar));
        let is_flat = element.scalar.is_some_and(|scalar| {
            let is_plain = u32::from(scalar.width) == element.size;
            self.is_dense() && (is_plain || element.size.is_multiple_of(*stride))
        });
        let size_fits = match self.form {
            Form::Array { fixed } => {
                let whole = fixed.map(|length| length * stride);
                element.size == *stride || Some(element.size) == whole || is_flat
            }
            Form::Whole => {
                (self.min_size..=u64::from(*stride)).contains(&element.size.into())
                    || (element.scalar.is_some() && scalars.bytes == self.min_size)
            }

            // No Rust type has a header and a tail: it is items, bare scalars, or one whole value.
            Form::Tail { offset } => {
                let is_whole = u64::from(element.size) == size
                    && element.size.saturating_sub(offset).is_multiple_of(*stride);
                (element.size == *stride && offset.is_multiple_of(*stride))
                    || element.scalar.is_some_and(|scalar| element.size == scalar.width.into())
                    || is_whole
            }
        };
        if !(kind_fits && size_fits) && element != Element::of::<u8>() {
            let remedy = if kind_fits {
                "give both the same size and padding (a `vec3` is aligned like a `vec4`)"
            } else {
                "use the same scalar type: give a literal its suffix, or `cast` a buffer"
            };
            let (rust_size, used) = match self.form {
                Form::Tail { .. } => (element.size, String::new()),
                _ => (element.size, format!(", {} of them used", scalars.bytes)),
            };
            refuse!(
                Type,
                "`{name}` holds `{item_name}` (stride {stride} bytes{used}{members}), \
                 but was given `{element}` ({rust_size} bytes); {remedy}"
            );
        }
        if size < self.min_size {
            let min_size = self.min_size;
            refuse!(Range, "`{name}` needs at least {min_size} bytes, but was given {size}");
        }
        if self.form == (Form::Array { fixed: None }) && !size.is_multiple_of((*stride).into()) {
            refuse!(
                Range,
                "`{name}` was given {size} bytes, \
                 which is not a whole number of `{item_name}` ({stride} bytes each)"
            );
        }
        Ok(())
    }

    /// The steps in which the variable can lie further into its descriptor, if it can at all.
    pub fn step(&self) -> Option<u64> {
        (!matches!(self.form, Form::Tail { .. })).then_some(self.stride.into())
    }
}

/// For an error message: the offset of each of a struct's members.
fn members(module: &Module, ty: Handle<Type>) -> String {
    let TypeInner::Struct { members, .. } = &module.types[ty].inner else { return String::new() };
    let member = |m: &naga::StructMember| {
        let (name, ty) = (m.name.as_deref().unwrap_or("_"), spell(module, m.ty, true));
        format!("; `{}: {ty}` at {}", name.escape_debug(), m.offset)
    };
    members.iter().map(member).collect()
}

/// The last aligned place where a descriptor can start, a whole number of steps before `offset`.
pub(crate) fn window_start(offset: u64, step: Option<u64>, alignment: u64) -> Option<u64> {
    (0..step.map_or(1, |_| alignment))
        .map_while(|steps| offset.checked_sub(steps * step.unwrap_or(0)))
        .find(|start| start.is_multiple_of(alignment))
}
