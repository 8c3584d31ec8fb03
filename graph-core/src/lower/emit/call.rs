//! One run of a kernel: its fresh variables, its arguments, and the call.

use naga::{AddressSpace, Barrier, BinaryOperator as Op, Binding, BuiltIn, Expression, Handle};
use naga::{MathFunction, Scalar, Statement, Type, TypeInner};
use rustc_hash::FxHashMap;

use super::{Emitter, Ids, Stint};
use crate::Result;
use crate::call::volume;
use crate::compile::program::{Mapping, has_bit};
use crate::lower::builder::{Expr, Var};
use crate::lower::import::{Global, constant, import};
use crate::lower::shape::{Source, StageShape};
use crate::lower::types::{Bools, Types, array_size};
use crate::lower::zero::{Crew, zero};
use crate::shader::{Kernel, local_layout};

impl Emitter<'_> {
    /// Runs the kernel once.
    pub(super) fn call(&mut self, stage: &StageShape, stint: Stint) -> Result<()> {
        let Stint { mut ids, row, groups, active, may_write, copies, .. } = stint;
        let kernel = &*stage.kernel;
        let mut types = Types::new(&kernel.module);
        let mut globals = FxHashMap::default();
        self.prepare_locals(stage, copies, &mut types, &mut globals);
        self.prepare_variables(stage, stint, &mut types, &mut globals);
        if kernel.handles.len() != self.shape.handles.len() {
            refuse!(Internal, "`{}` uses textures, so it needs a dispatch of its own", kernel.name);
        }
        for (index, variable) in (self.shape.slots.len()..).zip(&kernel.handles) {
            let ty =
                types.import(self.b.module, kernel.module.global_variables[variable.handle].ty);
            globals.insert(
                variable.handle,
                Global::Private(self.b.bound(AddressSpace::Handle, ty, index)),
            );
        }
        for (handle, global) in kernel.module.global_variables.iter() {
            if global.space == AddressSpace::Private {
                let ty = types.import(self.b.module, global.ty);
                let value = match global.init {
                    Some(init) => {
                        constant(&mut self.b, &mut types, &kernel.module.global_expressions, init)?
                    }
                    None => self.b.expr(Expression::ZeroValue(ty)),
                };
                globals.insert(handle, Global::Private(self.b.cell(ty, value)));
            }
        }

        let mut inside = stage.extent.map(|extent| {
            let extent = self.axes(extent, row);
            let argument = self.b.binary(Op::Less, ids.global, extent);
            self.b.expr(Expression::Relational { fun: naga::RelationalFunction::All, argument })
        });
        // Idle lanes must still meet the kernel's barriers, so they run it with writes turned off.
        let may_write = if kernel.has_barrier { active } else { may_write };
        inside = self.b.both(inside, active.filter(|_| !kernel.has_barrier));
        let flag = self.b.scalar(Scalar::BOOL);
        let active = may_write.map(|may_write| self.b.cell(flag, may_write));
        let function = import(self.b.module, kernel, &mut types, &globals, active)?;
        if let Mapping::Flattened([width, height, _]) = stage.mapping {
            let [x, y, z] = [0, 1, 2].map(|axis| self.b.member(ids.global, axis));
            let line = self.b.scaled_sum(z, height, y);
            let (flat, zero) = (self.b.scaled_sum(line, width, x), self.b.u32(0));
            ids.global = self.b.vec3([flat, zero, zero]);
        }
        let arguments = kernel.entry().0.arguments.iter();
        let arguments =
            arguments.map(|a| self.argument(kernel, (&a.binding, a.ty), ids, groups, &mut types));
        let arguments = arguments.collect();
        self.b.open();
        self.b.push(Statement::Call { function, arguments, result: None });
        self.b.close_if(inside);
        Ok(())
    }

    fn prepare_locals(
        &mut self,
        stage: &StageShape,
        copies: Option<(Expr, u32)>,
        types: &mut Types<'_>,
        globals: &mut FxHashMap<Var, Global>,
    ) {
        let source = &stage.kernel.module;
        let copies = copies.filter(|&(_, count)| count > 1);
        let copy = copies.map(|(copy, _)| self.u32_cell(copy));
        let mut spare = self.locals.clone();
        let mut is_zeroing = false;
        for (index, local) in stage.kernel.locals.iter().enumerate() {
            let declared = source.global_variables[local.handle].ty;
            if let TypeInner::Array { base, .. } = source.types[declared].inner
                && has_bit(stage.proofs.lane_private, index)
            {
                let ty = types.import_as(self.b.module, base, Bools::Widened);
                let zero = self.b.expr(Expression::ZeroValue(ty));
                let value = self.b.cell(ty, zero);
                globals.insert(local.handle, Global::Register { value, dirty: None, len: None });
                continue;
            }
            let mut ty = types.import_as(self.b.module, declared, Bools::Widened);
            if let Some((_, count)) = copies {
                let stride = local_layout(source, declared).stride() as u32;
                ty =
                    self.b.ty(TypeInner::Array { base: ty, size: array_size(Some(count)), stride });
            }
            let variable = self.local_variable(ty, &mut spare);
            if local.zeroed && !has_bit(stage.proofs.written_first, index) {
                let lane = self.builtin(BuiltIn::LocalInvocationIndex);
                let (size, may_loop) =
                    (volume(self.shape.body.group) as u32, self.target.loop_cap.is_none());
                zero(&mut self.b, variable, Crew { lane, size, may_loop });
                is_zeroing = true;
            }
            globals.insert(local.handle, Global::Local { variable, copy });
        }
        if is_zeroing {
            self.b.push(Statement::ControlBarrier(Barrier::WORK_GROUP));
        }
    }

    fn prepare_variables(
        &mut self,
        stage: &StageShape,
        Stint { row, home, .. }: Stint,
        types: &mut Types<'_>,
        globals: &mut FxHashMap<Var, Global>,
    ) {
        for (index, (variable, source)) in
            stage.kernel.variables.iter().zip(&stage.variables).enumerate()
        {
            let declared = &stage.kernel.module.global_variables[variable.handle];
            let global = match *source {
                Source::Inline(ref words) => {
                    let words: Vec<_> = words.iter().map(|&word| self.word(word, row)).collect();
                    let value = types.assemble(&mut self.b, declared.ty, &words);
                    let ty = types.import(self.b.module, declared.ty);
                    Global::Private(self.b.cell(ty, value))
                }
                Source::Memory { place, len } => {
                    let slot = self.variable_slot(place.slot, &variable.layout, declared.ty, types);
                    self.b.module.global_variables[slot].memory_decorations |=
                        declared.memory_decorations;
                    let (base, len) = (self.word_cell(place.base, row), self.word_cell(len, row));
                    let checked = !has_bit(stage.proofs.in_range, index);
                    Global::Buffer { slot, form: variable.layout.form, base, len, checked }
                }
                Source::Register { index, .. } if let Some((home, grid)) = home => {
                    Global::Tile { variable: self.tiles[index].0, home, grid }
                }
                Source::Register { index, len } => {
                    let (value, dirty) = self.registers[index];
                    Global::Register {
                        value,
                        dirty: Some(dirty),
                        len: Some(self.word_cell(len, row)),
                    }
                }
            };
            globals.insert(variable.handle, global);
        }
    }

    fn argument(
        &mut self,
        kernel: &Kernel,
        (binding, ty): (&Option<Binding>, Handle<Type>),
        ids: Ids,
        groups: Option<Expr>,
        types: &mut Types<'_>,
    ) -> Expr {
        let Some(Binding::BuiltIn(builtin)) = *binding else {
            let mut components = Vec::new();
            if let TypeInner::Struct { members, .. } = &kernel.module.types[ty].inner {
                let member = |m: &naga::StructMember| {
                    self.argument(kernel, (&m.binding, m.ty), ids, groups, types)
                };
                components.extend(members.iter().map(member));
            }
            let ty = types.import(self.b.module, ty);
            return self.b.expr(Expression::Compose { ty, components });
        };
        match builtin {
            BuiltIn::GlobalInvocationId => ids.global,
            BuiltIn::LocalInvocationId => ids.local,
            BuiltIn::LocalInvocationIndex => ids.lane,
            BuiltIn::WorkGroupId => ids.group,
            BuiltIn::WorkGroupSize => self.b.vec3_of(kernel.group),
            BuiltIn::NumWorkGroups => groups.unwrap_or_else(|| self.builtin(builtin)),
            // Mesa 22's lavapipe rounds this down. No driver has fewer than the rounded-up count.
            BuiltIn::NumSubgroups => {
                let (reported, size) = (self.builtin(builtin), self.builtin(BuiltIn::SubgroupSize));
                let padded = self.b.binary_u32(Op::Add, size, kernel.group_invocations() - 1);
                let least = self.b.binary(Op::Divide, padded, size);
                self.b.math(MathFunction::Max, reported, least)
            }
            _ => self.builtin(builtin),
        }
    }
}
