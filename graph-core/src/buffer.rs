//! Buffers, views of them, and the Rust types that they hold.

use std::any::{Any, TypeId};
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use naga::Scalar;
use naga::common::wgsl::TryToWgsl;

use crate::graph::GraphId;
use crate::texture::TextureInfo;
use crate::{Result, Shared};

/// Our own buffers are padded to a multiple of this, so that a last word or `vec3` can be bound.
pub const PADDING: u64 = 16;

/// A whole buffer or texture.
#[derive(Debug)]
pub struct Storage {
    pub id: u64,
    pub size: u64,
    pub home: Home,
    pub kind: Kind,
    pub label: OnceLock<String>,
}

#[derive(Debug)]
pub enum Kind {
    Buffer,
    /// A buffer that the user's wgpu code can reach. It has no padding, and `transfers` says
    /// whether its usages allow copy commands both ways.
    Shared {
        transfers: bool,
    },
    Texture(Box<TextureInfo>),
}

impl Storage {
    /// Whether uploads and downloads can do without a kernel.
    pub(crate) fn takes_transfers(&self) -> bool {
        !matches!(self.kind, Kind::Shared { transfers: false })
    }
}

/// Where a buffer's bytes live.
#[derive(Clone, Debug)]
pub enum Home {
    /// In device memory, for as long as `lease` lives.
    Device { device: u64, allocation: u64, offset: u64, lease: Shared<dyn Any + Send + Sync> },
    /// In memory that each executable of `graph` provides.
    Transient { graph: GraphId },
    /// Like a transient, but made by the compiler for its own use.
    Internal,
    /// In whatever is bound to it when `graph` is used as a subgraph.
    Input { graph: GraphId },
    /// In the host memory that each run has for the port of this index.
    Port(usize),
}

impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let noun = match self.home {
            _ if matches!(self.kind, Kind::Texture(_)) => "texture",
            Home::Device { .. } => "buffer",
            Home::Transient { .. } => "transient",
            Home::Internal => "internal buffer",
            Home::Input { .. } => "input",
            Home::Port(_) => "host memory",
        };
        match self.label.get() {
            Some(label) => write!(f, "{noun} `{}`", label.escape_debug()),
            None => write!(f, "{noun} #{}", self.id),
        }
    }
}

/// A range of a buffer, seen as elements of one Rust type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    pub storage: Shared<Storage>,
    pub offset: u64,
    pub size: u64,
    pub element: Element,
}

impl View {
    /// The whole of a new buffer.
    pub fn new(home: Home, size: u64, element: Element) -> Self {
        Self::of_kind(Kind::Buffer, home, size, element)
    }

    pub fn of_kind(kind: Kind, home: Home, size: u64, element: Element) -> Self {
        let storage = Storage { id: crate::unique_id(), size, home, kind, label: OnceLock::new() };
        Self { storage: Shared::new(storage), offset: 0, size, element }
    }

    pub(crate) fn internal(label: &str, words: u64) -> Self {
        Self::new(Home::Internal, words * 4, Element::of::<u32>()).labeled(label)
    }

    /// Names the buffer, unless it has a name already.
    pub fn labeled(self, label: &str) -> Self {
        self.storage.label.get_or_init(|| label.to_owned());
        self
    }

    pub fn texture(&self) -> Option<&TextureInfo> {
        match &self.storage.kind {
            Kind::Texture(info) => Some(info),
            _ => None,
        }
    }

    pub(crate) fn is_port(&self) -> bool {
        matches!(self.storage.home, Home::Port(_))
    }

    pub fn bytes(&self) -> Range<u64> {
        self.offset..self.offset + self.size
    }

    /// The number of elements.
    pub fn count(&self) -> u64 {
        self.size / u64::from(self.element.size)
    }

    /// The given bytes, counted from the start of this view.
    pub fn part(&self, bytes: Range<u64>) -> Self {
        Self { offset: self.offset + bytes.start, size: bytes.end - bytes.start, ..self.clone() }
    }

    pub(crate) fn word(&self, index: u64) -> Self {
        self.part(index * 4..index * 4 + 4)
    }

    pub fn retyped(self, element: Element) -> Self {
        Self { element, ..self }
    }

    /// The whole 32-bit words that hold this view's bytes.
    pub fn widened(&self) -> Self {
        let offset = self.offset / 4 * 4;
        let size = self.bytes().end.next_multiple_of(4) - offset;
        Self { storage: self.storage.clone(), offset, size, element: Element::of::<u32>() }
    }

    pub fn is_whole_words(&self) -> bool {
        self.offset.is_multiple_of(4) && self.size.is_multiple_of(4)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.storage == other.storage && overlap(&self.bytes(), &other.bytes())
    }

    pub fn contains(&self, other: &Self) -> bool {
        self.storage == other.storage
            && self.offset <= other.offset
            && other.bytes().end <= self.bytes().end
    }

    /// The view that is to `new` what this one is to `old`, which contains it.
    pub(crate) fn moved(&self, old: &Self, new: &Self) -> Self {
        let offset = new.offset + self.offset - old.offset;
        Self { storage: new.storage.clone(), offset, ..self.clone() }
    }

    /// Checks that `self` can stand in for `other`.
    pub(crate) fn check_like(&self, other: &Self) -> Result<()> {
        self.element.check_is(other.element, other)?;
        if self.size != other.size {
            let (have, want) = (self.count(), other.count());
            refuse!(Range, "{other} has {want} elements, but {self} has {have}");
        }
        Ok(())
    }

    /// Checks that the buffer, if it is on a device, is on this one.
    pub fn check_device(&self, id: u64) -> Result<()> {
        if matches!(self.storage.home, Home::Device { device, .. } if device != id) {
            refuse!(Foreign, "{} belongs to another device", *self.storage);
        }
        Ok(())
    }
}

impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.size != self.storage.size {
            match self.texture() {
                Some(_) => write!(f, "level {} of ", self.offset)?,
                None => write!(f, "bytes {:?} of ", self.bytes())?,
            }
        }
        self.storage.0.fmt(f)
    }
}

pub(crate) fn overlap<T: Ord + Copy>(a: &Range<T>, b: &Range<T>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

/// What is known of a Rust type.
#[derive(Clone, Copy, Debug)]
pub struct Element {
    pub size: u32,
    /// The WGSL scalar that the type is, or is an array of.
    pub scalar: Option<Scalar>,
    describe: fn() -> (TypeId, &'static str),
}

impl Element {
    pub fn of<T: 'static>() -> Self {
        fn made_of<T: 'static, S: 'static>() -> bool {
            macro_rules! among {
                ($($n:literal)*) => {
                    [TypeId::of::<S>(), $(TypeId::of::<[S; $n]>()),*].contains(&TypeId::of::<T>())
                };
            }
            among!(1 2 3 4 6 8 9 12 16)
        }
        macro_rules! scalar {
            ($($rust:ty => $wgsl:ident),*) => {
                $(if made_of::<T, $rust>() { Some(Scalar::$wgsl) } else)* { None }
            };
        }
        Self {
            size: size_of::<T>().try_into().unwrap_or(u32::MAX),
            scalar: scalar!(
                u32 => U32, f32 => F32, i32 => I32, half::f16 => F16, f64 => F64,
                u64 => U64, i64 => I64, u16 => U16, i16 => I16
            ),
            describe: || (TypeId::of::<T>(), std::any::type_name::<T>()),
        }
    }

    /// As [`Self::scalar`], but also for nested arrays and those of any length. Only the type's
    /// name tells those apart, so this is for checks and never for layout.
    pub(crate) fn innermost_scalar(self) -> Option<Scalar> {
        self.scalar.or_else(|| {
            let name = (self.describe)().1.strip_prefix('[')?.trim_start_matches('[');
            let name = name.split(';').next()?.rsplit("::").next()?;
            let scalars = [Scalar::U32, Scalar::I32, Scalar::F32, Scalar::F16, Scalar::F64];
            let mut scalars = scalars.into_iter().chain([Scalar::U64, Scalar::I64]);
            scalars.find(|scalar| scalar.try_to_wgsl() == Some(name))
        })
    }

    /// Checks that this type is `expected`, which is the type of `holder`.
    pub fn check_is(self, expected: Self, holder: impl fmt::Display) -> Result<()> {
        if self != expected {
            refuse!(Type, "{holder} holds `{expected}`, not `{self}`");
        }
        Ok(())
    }

    /// The bytes that `len` elements take, if that is at most `limit`.
    pub fn bytes_for(self, len: usize, limit: u64) -> Result<u64> {
        if self.size == 0 {
            refuse!(Type, "`{self}` has no size, so a buffer cannot hold it");
        }
        let bytes = len as u128 * u128::from(self.size);
        if bytes > u128::from(limit) {
            refuse!(
                Limit,
                "{len} elements of `{self}` take {bytes} bytes, \
                 but the device's largest buffer has {limit}; split the data"
            );
        }
        Ok(bytes as u64)
    }
}

impl PartialEq for Element {
    fn eq(&self, other: &Self) -> bool {
        (self.describe)().0 == (other.describe)().0
    }
}

impl Eq for Element {}

impl std::hash::Hash for Element {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.size.hash(state);
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str((self.describe)().1)
    }
}

/// A plain value of a Rust type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Value {
    pub bytes: smallvec::SmallVec<u8, 16>,
    pub element: Element,
}

impl Value {
    pub fn of<T: bytemuck::Pod>(value: T) -> Self {
        Self { bytes: bytemuck::bytes_of(&value).into(), element: Element::of::<T>() }
    }

    /// The 32-bit word at `index`; zero past the end.
    pub(crate) fn word(&self, index: usize) -> u32 {
        u32::from_le_bytes(std::array::from_fn(|i| *self.bytes.get(index * 4 + i).unwrap_or(&0)))
    }
}

/// A value that an executable can change between runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Param {
    pub id: u64,
    pub initial: Arc<Value>,
    /// Whether this stands for the pass number of a loop, which only the loop can supply.
    pub is_pass: bool,
}

impl Param {
    pub fn new(initial: Value) -> Self {
        Self { id: crate::unique_id(), initial: Arc::new(initial), is_pass: false }
    }
}
