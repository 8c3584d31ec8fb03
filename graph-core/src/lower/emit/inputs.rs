//! What the code reads of the dispatch: its built-ins, its bindings and its words.

use naga::{AddressSpace, Barrier, BinaryOperator as Op, Binding, BuiltIn, Expression, Handle};
use naga::{Scalar, StorageAccess, Type, TypeInner};

use super::Emitter;
use crate::lower::builder::{Expr, Var};
use crate::lower::shape::{Place, Word};
use crate::lower::types::{Types, array_size};
use crate::shader::{Form, Layout};

impl Emitter<'_> {
    /// The dispatch's own value of a built-in.
    pub(super) fn builtin(&mut self, builtin: BuiltIn) -> Expr {
        let b = &mut self.b;
        *self.builtins.entry(builtin).or_insert_with(|| {
            let ty = match builtin {
                BuiltIn::WorkGroupId | BuiltIn::LocalInvocationId | BuiltIn::NumWorkGroups => {
                    b.vec3_type()
                }
                _ => b.scalar(Scalar::U32),
            };
            let binding = Some(Binding::BuiltIn(builtin));
            b.function.arguments.push(naga::FunctionArgument { name: None, ty, binding });
            b.expr(Expression::FunctionArgument(b.function.arguments.len() as u32 - 1))
        })
    }

    fn slot(&mut self, index: usize, ty: Handle<Type>) -> Var {
        *self.slots[index].get_or_insert_with(|| {
            let mut access = StorageAccess::LOAD;
            access.set(StorageAccess::STORE, self.shape.slots[index]);
            self.b.bound(AddressSpace::Storage { access }, ty, index)
        })
    }

    pub(super) fn variable_slot(
        &mut self,
        index: usize,
        layout: &Layout,
        declared: Handle<Type>,
        types: &mut Types<'_>,
    ) -> Var {
        let ty = if let Form::Tail { .. } = layout.form {
            types.import(self.b.module, declared)
        } else {
            let base = types.import(self.b.module, layout.item);
            self.b.ty(TypeInner::Array { base, size: array_size(None), stride: layout.stride })
        };
        self.slot(index, ty)
    }

    pub(super) fn get_word_pointer(&mut self, slot: usize, index: Expr) -> Expr {
        let base = self.b.scalar(Scalar::U32);
        let ty = self.b.ty(TypeInner::Array { base, size: array_size(None), stride: 4 });
        let slot = self.slot(slot, ty);
        let words = self.b.pointer(slot);
        self.b.access(words, index)
    }

    pub(super) fn read_word(&mut self, slot: usize, index: Expr) -> Expr {
        let pointer = self.get_word_pointer(slot, index);
        self.b.load(pointer)
    }

    pub(super) fn is_set(&mut self, place: Place, row: Expr) -> Expr {
        let index = self.word(place.base, row);
        let word = self.read_word(place.slot, index);
        self.b.binary_u32(Op::NotEqual, word, 0)
    }

    pub(super) fn word(&mut self, word: Word, row: Expr) -> Expr {
        let index = match (word, self.record) {
            (Word::Record(index), Some(record)) => {
                let record = self.b.pointer(record);
                let pointer = self.b.member(record, index);
                return self.b.load(pointer);
            }
            (Word::Const(value) | Word::Record(value), _) => return self.b.u32(value),
            (Word::Spilled(index), _) => self.b.u32(index),
            (Word::Column(start), _) => self.b.binary_u32(Op::Add, row, start),
        };
        let Some(table) = self.near_table else {
            return self.read_word(self.shape.table.unwrap_or_default(), index);
        };
        let table = self.b.pointer(table);
        let pointer = self.b.access(table, index);
        self.b.load(pointer)
    }

    /// Has later words come from a copy, in local memory, of the table and its `len` words.
    pub(super) fn copy_table(&mut self, len: u32) {
        let Some(slot) = self.shape.table else { return };
        let base = self.b.scalar(Scalar::U32);
        let ty = self.b.ty(TypeInner::Array { base, size: array_size(Some(len)), stride: 4 });
        let copy = self.b.global(AddressSpace::WorkGroup, ty);
        let lane = self.builtin(BuiltIn::LocalInvocationIndex);
        let (end, lanes) = (self.b.u32(len), self.b.u32(self.shape.body.group[0]));
        let index = self.b.open_range(lane, end, lanes);
        let (word, all) = (self.read_word(slot, index), self.b.pointer(copy));
        let pointer = self.b.access(all, index);
        self.b.store(pointer, word);
        self.b.close_loop();
        self.barrier(Barrier::WORK_GROUP);
        self.near_table = Some(copy);
    }

    pub(super) fn axes(&mut self, words: [Word; 3], row: Expr) -> Expr {
        let components = words.map(|word| self.word(word, row));
        self.b.vec3(components)
    }

    pub(super) fn u32_cell(&mut self, value: Expr) -> Var {
        let ty = self.b.scalar(Scalar::U32);
        self.b.cell(ty, value)
    }

    pub(super) fn word_cell(&mut self, word: Word, row: Expr) -> Var {
        let value = self.word(word, row);
        self.u32_cell(value)
    }
}
