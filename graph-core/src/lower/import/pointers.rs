//! Follows each pointer from a variable's new home to the load, store or atomic that uses it.
//!
//! Every index into a buffer is clamped, and a write whose index had to be clamped is dropped. So
//! an index out of range does the same on every device, and never reaches a neighbouring buffer.

use naga::{AddressSpace, AtomicFunction, BinaryOperator, Expression, ScalarKind};
use naga::{Statement, TypeInner};

use super::{Global, Importer};
use crate::Result;
use crate::compile::program::TileGrid;
use crate::lower::builder::{Expr, Var};
use crate::lower::types::Bools;
use crate::shader::{Form, array_length};

/// An imported expression. The other fields matter only for pointers.
#[derive(Clone, Copy)]
pub(super) struct Value {
    pub expr: Expr,
    role: Role,
    /// Whether a write through the pointer takes effect.
    allowed: Option<Expr>,
    /// The cell to set on a write.
    dirty: Option<Var>,
}

#[derive(Clone, Copy)]
enum Role {
    Plain,
    /// Points at something of a fixed size in a buffer, or in a register or tile that stands for one.
    InBuffer,
    /// Points at a whole binding, of which the kernel may see `len` elements from `base` on.
    Items {
        base: Expr,
        len: Expr,
        checked: bool,
    },
    /// Points at a struct whose last member has `len` elements.
    Header {
        len: Expr,
    },
    /// Points at a region of an array.
    Tile {
        home: [Expr; 2],
        grid: TileGrid,
    },
    /// Points at what any index will find.
    Register {
        len: Option<Expr>,
    },
}

impl From<Expr> for Value {
    fn from(expr: Expr) -> Self {
        Self { expr, role: Role::Plain, allowed: None, dirty: None }
    }
}

impl Importer<'_, '_> {
    pub(super) fn global(&mut self, global: Global, allowed: Option<Expr>) -> Value {
        let b = &mut self.b;
        let (expr, role) = match global {
            Global::Private(variable) => return b.pointer(variable).into(),
            Global::Register { value, dirty, len } => {
                let role = Role::Register { len: len.map(|len| b.read(len)) };
                return Value { expr: b.pointer(value), role, allowed: None, dirty };
            }
            Global::Tile { variable, home, grid } => {
                let role = Role::Tile { home: home.map(|cell| b.read(cell)), grid };
                return Value { expr: b.pointer(variable), role, allowed: None, dirty: None };
            }
            Global::Local { variable, copy } => {
                let (all, copy) = (b.pointer(variable), copy.map(|cell| b.read(cell)));
                (copy.map_or(all, |copy| b.access(all, copy)), Role::Plain)
            }
            Global::Buffer { slot, form, base, len, checked } => {
                let (slot, base, len) = (b.pointer(slot), b.read(base), b.read(len));
                match form {
                    Form::Array { .. } => (slot, Role::Items { base, len, checked }),
                    Form::Whole => (b.access(slot, base), Role::InBuffer),
                    Form::Tail { .. } => (slot, Role::Header { len }),
                }
            }
        };
        Value { expr, role, allowed, dirty: None }
    }

    /// Indexes `pointer`, an expression of the source, by the imported `index`.
    pub(super) fn element(&mut self, pointer: Expr, index: Expr) -> Result<Value> {
        let value = self.value(pointer)?;
        let (base, len) = match value.role {
            Role::Register { .. } => {
                // Only a register that stands for a buffer has to be written back.
                let role = if value.dirty.is_some() { Role::InBuffer } else { Role::Plain };
                return Ok(Value { role, ..value });
            }
            Role::Plain => return Ok(Value { expr: self.b.access(value.expr, index), ..value }),
            Role::Tile { home, grid } => {
                let (place, inside) = grid.place_near(&mut self.b, home, index);
                let expr = self.b.access(value.expr, place);
                return Ok(Value { expr, role: Role::InBuffer, allowed: Some(inside), ..value });
            }
            Role::Items { base, len, checked } => (Some(base), checked.then_some(len)),
            Role::InBuffer | Role::Header { .. } => {
                let length = self.fixed_length(pointer);
                (None, Some(self.b.u32(length)))
            }
        };
        let (index, inside) = match len.map(|len| self.b.clamp_index(index, len)) {
            Some((clamped, inside)) => (clamped, Some(inside)),
            None => (index, None),
        };
        let index = base.map_or(index, |base| self.b.binary(BinaryOperator::Add, base, index));
        let allowed = self.b.both(value.allowed, inside);
        Ok(Value { expr: self.b.access(value.expr, index), role: Role::InBuffer, allowed, ..value })
    }

    fn fixed_length(&self, pointer: Expr) -> u32 {
        let source = self.types.source;
        let pointee = match self.type_of(pointer) {
            TypeInner::Pointer { base, .. } => &source.types[*base].inner,
            other => other,
        };
        match *pointee {
            TypeInner::Array { size, .. } => array_length(source, size).unwrap_or(1),
            TypeInner::Vector { size, .. }
            | TypeInner::ValuePointer { size: Some(size), .. }
            | TypeInner::Matrix { columns: size, .. } => size as u32,
            _ => 1,
        }
    }

    pub(super) fn member(&mut self, base: Expr, index: u32) -> Result<Value> {
        let value = self.value(base)?;
        let role = match value.role {
            Role::Items { .. } | Role::Register { .. } | Role::Tile { .. } => {
                let index = self.b.u32(index);
                return self.element(base, index);
            }
            Role::Header { len } => {
                let types = &self.types.source.types;
                let is_last = matches!(*self.type_of(base), TypeInner::Pointer { base, .. }
                    if matches!(&types[base].inner, TypeInner::Struct { members, .. }
                        if members.len() == index as usize + 1));
                let base = self.b.u32(0);
                if is_last { Role::Items { base, len, checked: true } } else { Role::InBuffer }
            }
            role => role,
        };
        Ok(Value { expr: self.b.member(value.expr, index), role, ..value })
    }

    pub(super) fn length(&mut self, array: Expr) -> Result<Expr> {
        Ok(match self.value(array)?.role {
            Role::Items { len, .. } | Role::Register { len: Some(len) } => len,
            Role::Tile { grid, .. } => self.b.u32(grid.cells),
            _ => refuse!(Internal, "`arrayLength` of something that is no binding"),
        })
    }

    /// Converts a value on its way to or from `pointer`, if that is needed.
    fn convert(&mut self, value: Expr, pointer: Expr, to: Bools) -> Expr {
        match *self.type_of(pointer) {
            TypeInner::Pointer { base, space: AddressSpace::WorkGroup } => {
                self.types.convert(&mut self.b, value, Some(base), to)
            }
            TypeInner::ValuePointer { scalar, space: AddressSpace::WorkGroup, .. }
                if scalar.kind == ScalarKind::Bool =>
            {
                self.types.convert(&mut self.b, value, None, to)
            }
            _ => value,
        }
    }

    pub(super) fn load(&mut self, pointer: Expr) -> Result<Expr> {
        let address = self.expr(pointer)?;
        let stored = self.b.load(address);
        Ok(self.convert(stored, pointer, Bools::Plain))
    }

    pub(super) fn store(&mut self, pointer: Expr, value: Expr) -> Result<()> {
        let (target, value) = (self.value(pointer)?, self.expr(value)?);
        let value = self.convert(value, pointer, Bools::Widened);
        self.b.open();
        self.b.store(target.expr, value);
        if let Some(dirty) = target.dirty {
            let yes = self.b.bool(true);
            self.b.write(dirty, yes);
        }
        self.b.close_if(target.allowed);
        Ok(())
    }

    pub(super) fn atomic(
        &mut self,
        pointer: Expr,
        mut fun: AtomicFunction,
        value: Expr,
        result: Option<Expr>,
    ) -> Result<()> {
        let (target, value) = (self.value(pointer)?, self.expr(value)?);
        if let AtomicFunction::Exchange { compare } = &mut fun {
            *compare = self.optional(*compare)?;
        }
        let outcome = result.map(|result| self.result(result)).transpose()?;
        let atomic = Statement::Atomic { pointer: target.expr, fun, value, result: outcome };
        let Some(allowed) = target.allowed else {
            self.b.push(atomic);
            return Ok(());
        };
        let Some((result, outcome)) = result.zip(outcome) else {
            self.b.open();
            self.b.push(atomic);
            self.b.close_if(Some(allowed));
            return Ok(());
        };
        let Expression::AtomicResult { ty, .. } = self.b.function.expressions[outcome] else {
            refuse!(Internal, "an atomic has a result of another kind");
        };
        let dropped = match fun {
            // It claims to have found what was expected, or a compare-and-swap loop would never end.
            AtomicFunction::Exchange { compare: Some(expected) } => {
                Expression::Compose { ty, components: vec![expected, self.b.bool(true)] }
            }
            _ => Expression::ZeroValue(ty),
        };
        let dropped = self.b.expr(dropped);
        let kept = self.b.local(ty);
        self.b.store(kept, dropped);
        self.b.open();
        self.b.push(atomic);
        self.b.store(kept, outcome);
        self.b.close_if(Some(allowed));
        self.values[result.index()] = Some(self.b.load(kept).into());
        Ok(())
    }
}
