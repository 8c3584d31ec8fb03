//! Writes the entry point of a shape: it prepares each stage, and calls its imported kernel.

mod call;
mod inputs;
mod loop_cap;
mod mappings;
mod relay;
mod warm;

use naga::valid::Capabilities;
use naga::{AddressSpace, Barrier, BinaryOperator as Op, BuiltIn, Expression};
use naga::{Handle, Module, Scalar, Statement, Type, TypeInner};
use rustc_hash::FxHashMap;

use super::builder::{Builder, Expr, Var};
use super::shape::{Body, PartShape, RegisterShape, Shape, StageShape, Word, stages};
use super::types::Types;
use super::{ENTRY_POINT, Lowered};
use crate::Result;
use crate::compile::program::{Fetch, Mapping, TileGrid, has_bit};
use crate::shader::validate;
use crate::target::Target;
use relay::Team;

impl Shape {
    /// Writes the shader. Call it on the compiler's threads, since naga recurses deeply.
    pub fn lower(&self, target: &Target) -> Result<Lowered> {
        let mut module = Module::default();
        let mut emitter = Emitter::new(Builder::new(&mut module), self, target);
        emitter.program()?;
        let function = emitter.b.finish();
        module.entry_points.push(naga::EntryPoint {
            name: ENTRY_POINT.to_owned(),
            stage: naga::ShaderStage::Compute,
            early_depth_test: None,
            workgroup_size: self.body.group,
            workgroup_size_overrides: None,
            function,
            mesh_info: None,
            task_payload: None,
            incoming_ray_payload: None,
        });
        super::linear_workgroup::linearize_workgroup(&mut module, &target.limits)?;
        let info = validate(&module, Capabilities::all(), |why| {
            error!(Internal, "`{}` was lowered to an invalid shader: {why}", self.name())
        })?;
        Ok(Lowered { module, info })
    }
}

/// Which row of the columns applies, and how many rows the enclosing loops count through.
#[derive(Clone, Copy)]
struct Row {
    index: Expr,
    count: u64,
}

/// The ids that a kernel is told.
#[derive(Clone, Copy)]
struct Ids {
    group: Expr,
    local: Expr,
    lane: Expr,
    global: Expr,
}

/// A group of a body, which the dispatch's group either is or stands in for.
#[derive(Clone, Copy)]
struct Frame<'a> {
    body: &'a Body,
    ids: Ids,
    /// Whether the lane is one of that group's, where the dispatch's is larger.
    active: Option<Expr>,
    /// As in a [`Stint`].
    copies: Option<(Expr, u32)>,
    /// The body's groups along x, unless they are the dispatch's.
    width: Option<u32>,
    fetches: &'a [(Fetch, Word)],
}

/// How a lane takes part in one run of a kernel.
#[derive(Clone, Copy)]
struct Stint {
    ids: Ids,
    row: Expr,
    /// The kernel's own number of groups, unless it is the dispatch's.
    groups: Option<Expr>,
    active: Option<Expr>,
    /// Whether its writes to buffers count.
    may_write: Option<Expr>,
    /// The lane's own copy of the local memory, and the number of copies.
    copies: Option<(Expr, u32)>,
    /// In a tiled stage: the cells that hold the lane's home and its place in the region, and the grid.
    home: Option<([Var; 2], TileGrid)>,
}

struct Emitter<'a> {
    b: Builder<'a>,
    shape: &'a Shape,
    target: &'a Target,
    builtins: FxHashMap<BuiltIn, Expr>,
    slots: Vec<Option<Var>>,
    record: Option<Var>,
    /// The value and dirty cells of each register.
    registers: Vec<(Var, Var)>,
    /// Workgroup variables, which stages take turns to use.
    locals: Vec<Var>,
    /// Whether some lane may still be using those.
    locals_busy: bool,
    /// The local memory of each tile, and the cell that holds the start of the group's region.
    tiles: Vec<(Var, Var)>,
    team: Option<Team>,
    /// The copy of the table in local memory, if there is one.
    near_table: Option<Var>,
}

impl<'a> Emitter<'a> {
    fn new(mut b: Builder<'a>, shape: &'a Shape, target: &'a Target) -> Self {
        let record = (shape.record_words > 0).then(|| {
            let ty = b.scalar(Scalar::U32);
            let member = |i| naga::StructMember { name: None, ty, binding: None, offset: i * 4 };
            let members = (0..shape.record_words).map(member).collect();
            let ty = b.ty(TypeInner::Struct { members, span: shape.record_bytes() });
            b.global(AddressSpace::Immediate, ty)
        });
        Self {
            b,
            shape,
            target,
            builtins: FxHashMap::default(),
            slots: vec![None; shape.slots.len()],
            record,
            registers: Vec::new(),
            locals: Vec::new(),
            locals_busy: false,
            tiles: Vec::new(),
            team: None,
            near_table: None,
        }
    }

    fn program(&mut self) -> Result<()> {
        let (shape, body) = (self.shape, &self.shape.body);
        let mut group = self.builtin(BuiltIn::WorkGroupId);
        let mut row = Row { index: self.b.u32(0), count: 1 };
        if body.instances > 1 {
            let flat = [self.b.member(group, 0), self.b.member(group, 1), row.index];
            row = Row { index: self.b.member(group, 2), count: body.instances.into() };
            group = self.b.vec3(flat);
        }
        if let Some(first) = shape.first_group {
            let first = self.axes(first, row.index);
            group = self.b.binary(Op::Add, group, first);
        }
        let (local, lane) =
            (self.builtin(BuiltIn::LocalInvocationId), self.builtin(BuiltIn::LocalInvocationIndex));
        let ids = self.ids(group, local, lane, body.group);
        self.team = shape.relay.map(|relay| self.team(relay)).transpose()?;
        self.body(Frame { body, ids, active: None, copies: None, width: None, fetches: &[] }, row)?;
        shape.loop_cap_status.inspect(|&status| self.emit_loop_cap_probe(status));
        Ok(())
    }

    fn body(&mut self, frame: Frame<'a>, row: Row) -> Result<()> {
        let Frame { body, ids, active, .. } = frame;
        self.registers.clear();
        self.tiles.clear();
        let homes: Vec<_> =
            body.registers.iter().map(|r| self.load_register(r, frame, row.index)).collect();
        let tiles =
            body.tiling.as_ref().map(|tiling| (tiling, self.load_tiles(tiling, ids, row.index)));
        if let Some(word) = self.fetch(frame, row.index) {
            self.keep_alive(word)?;
        }
        self.parts(&body.parts, frame, row)?;
        tiles.inspect(|&(tiling, cell)| self.store_tiles(tiling, ids, cell, row.index));
        for ((register, home), (value, dirty)) in
            body.registers.iter().zip(homes).zip(self.registers.clone())
        {
            if let Some((pointer, inside)) = home.filter(|_| register.store) {
                let (value, dirty) = (self.b.read(value), self.b.read(dirty));
                let wanted = self.b.both(Some(dirty), Some(inside));
                let wanted = self.b.both(wanted, active);
                self.b.open();
                self.b.store(pointer, value);
                self.b.close_if(wanted);
            }
        }
        Ok(())
    }

    fn ids(&mut self, group: Expr, local: Expr, lane: Expr, size: [u32; 3]) -> Ids {
        let size = self.b.vec3_of(size);
        let corner = self.b.binary(Op::Multiply, group, size);
        Ids { group, local, lane, global: self.b.binary(Op::Add, corner, local) }
    }

    /// Returns where the register's element lies in memory, and whether that is in range.
    fn load_register(
        &mut self,
        register: &RegisterShape,
        Frame { ids, active, .. }: Frame<'_>,
        row: Expr,
    ) -> Option<(Expr, Expr)> {
        let (kernel, variable) = &register.variable;
        let (layout, mut types) = (&kernel.variables[*variable].layout, Types::new(&kernel.module));
        let home = register.array.map(|(place, len)| {
            let index = self.b.linear(register.index, ids.global);
            let (base, len) = (self.word(place.base, row), self.word(len, row));
            let (index, inside) = self.b.clamp_index(index, len);
            let index = self.b.binary(Op::Add, base, index);
            let slot = self.variable_slot(place.slot, layout, layout.item, &mut types);
            let slot = self.b.pointer(slot);
            (self.b.access(slot, index), inside)
        });
        let ty = types.import(self.b.module, layout.item);
        let zero = self.b.expr(Expression::ZeroValue(ty));
        let (flag, clean) = (self.b.scalar(Scalar::BOOL), self.b.bool(false));
        let &mut (cell, _) =
            self.registers.push_mut((self.b.cell(ty, zero), self.b.cell(flag, clean)));
        if let Some((pointer, _)) = home.filter(|_| register.load) {
            self.b.open();
            let first = self.b.load(pointer);
            self.b.write(cell, first);
            self.b.close_if(active);
        }
        home
    }

    fn parts(&mut self, parts: &'a [PartShape], frame: Frame<'a>, row: Row) -> Result<()> {
        for part in parts {
            match part {
                PartShape::Stage(stage) => self.stage(stage, frame, row)?,
                PartShape::Leg(leg) => self.leg(leg, row)?,
                PartShape::Meeting => self.meeting()?,
                PartShape::Barrier => self.barrier(Barrier::STORAGE | Barrier::WORK_GROUP),
                PartShape::Repeat { count, live, parts } => {
                    let iteration = self.b.open_loop(*count);
                    if let Some(live) = live {
                        let live = self.is_set(*live, row.index);
                        self.b.break_unless(live);
                    }
                    let index = self.b.scaled_sum(row.index, *count, iteration);
                    let has_locals = stages(parts).into_iter().any(uses_local_memory);
                    let ends_clean = matches!(parts.last(), Some(PartShape::Barrier));
                    self.locals_busy |= has_locals && !ends_clean;
                    let was_busy = self.locals_busy;
                    let count = row.count * u64::from(*count);
                    self.parts(parts, frame, Row { index, count })?;
                    self.b.close_loop();
                    self.locals_busy |= was_busy;
                }
                PartShape::Choice { count, pick, arms } => {
                    self.choice(*count, *pick, arms, frame, row)?
                }
            }
        }
        Ok(())
    }

    fn choice(
        &mut self,
        count: u32,
        pick: [Word; 2],
        arms: &'a [Vec<PartShape>],
        frame: Frame<'a>,
        row: Row,
    ) -> Result<()> {
        let turn = self.b.open_loop(count);
        let [selector, own_row] = pick.map(|word| self.word(word, turn));
        let is_busy =
            self.locals_busy || arms.iter().flat_map(|arm| stages(arm)).any(uses_local_memory);
        let instances = (frame.body.instances > 1).then_some(row.index);
        let mut cases = Vec::new();
        for (index, arm) in (0..).zip(arms) {
            self.b.open();
            self.locals_busy = is_busy;
            let rows = stages(arm).first().map_or(1, |stage| stage.rows);
            let index_of_row = instances.map_or(own_row, |instance| {
                self.b.scaled_sum(instance, rows / frame.body.instances, own_row)
            });
            self.parts(arm, frame, Row { index: index_of_row, count: rows.into() })?;
            let value =
                if index == 0 { naga::SwitchValue::Default } else { naga::SwitchValue::U32(index) };
            cases.push(naga::SwitchCase { value, body: self.b.close(), fall_through: false });
        }
        self.b.push(Statement::Switch { selector, cases });
        self.b.close_loop();
        self.locals_busy = is_busy;
        Ok(())
    }

    /// A workgroup variable of type `ty`, taken from `spare` if one is there.
    fn local_variable(&mut self, ty: Handle<Type>, spare: &mut Vec<Var>) -> Var {
        match spare.iter().position(|&known| self.b.module.global_variables[known].ty == ty) {
            Some(found) => spare.swap_remove(found),
            None => *self.locals.push_mut(self.b.global(AddressSpace::WorkGroup, ty)),
        }
    }

    fn barrier(&mut self, barrier: Barrier) {
        self.b.push(Statement::ControlBarrier(barrier));
        self.locals_busy = false;
    }

    fn stage(&mut self, stage: &StageShape, frame: Frame<'a>, row: Row) -> Result<()> {
        let Frame { ids, active, copies, width, .. } = frame;
        let has_locals = uses_local_memory(stage);
        if has_locals && self.locals_busy {
            self.barrier(Barrier::WORK_GROUP);
        }
        let row = match row.count {
            count if count == u64::from(stage.rows) => row.index,
            _ => self.b.binary_u32(Op::Modulo, row.index, stage.rows),
        };
        let guard = stage.guard.map(|guard| self.is_set(guard, row));
        self.b.open();
        let groups = stage.groups.map(|groups| self.axes(groups, row));
        let stint = Stint { ids, row, groups, active, may_write: None, copies, home: None };
        match stage.mapping {
            Mapping::Serial { abreast } => self.serial(stage, abreast, stint)?,
            Mapping::Strided => self.strided(stage, width, stint)?,
            Mapping::Tiled { homes } => self.tiled(stage, frame.body, homes, stint)?,
            Mapping::Direct | Mapping::Flattened(_) => self.call(stage, stint)?,
        }
        self.b.close_if(guard);
        self.locals_busy |= has_locals;
        Ok(())
    }
}

fn uses_local_memory(stage: &StageShape) -> bool {
    (0..stage.kernel.locals.len()).any(|index| !has_bit(stage.proofs.lane_private, index))
}
