//! A relay's legs, and the meetings between them.

use naga::{AddressSpace, Barrier, BinaryOperator as Op, BuiltIn, Expression, Scalar, Statement};
use naga::{Function, Handle};
use rustc_hash::FxHashMap;

use super::{Emitter, Frame, Row, uses_local_memory};
use crate::Result;
use crate::builtin::meeting;
use crate::call::volume;
use crate::compile::program::NEAR_TABLE_BYTES;
use crate::lower::builder::{Expr, Var};
use crate::lower::import::{Global, import};
use crate::lower::shape::{LegShape, RelayShape, stages};
use crate::lower::types::Types;

/// Outcomes of a meeting, as `meeting.wgsl` numbers them.
const TOGETHER: u32 = 0;
const DISMISSED: u32 = 2;

/// What a group knows of the relay that it runs in. Each `Var` but `outcome` is a private cell.
#[derive(Clone, Copy)]
pub(super) struct Team {
    shape: RelayShape,
    rank: Expr,
    attend: Handle<Function>,
    patience: Var,
    outcome: Var,
    /// The binding of the word at which the groups meet.
    slot: Var,
    /// False once this group is the only one left.
    is_together: Var,
    /// False while there is nothing yet to wait for.
    must_meet: Var,
}

impl<'a> Emitter<'a> {
    pub(super) fn team(&mut self, relay: RelayShape) -> Result<Team> {
        // A meeting empties the core's cache, so each level would wait for its words afresh.
        if relay.table_words * 4 <= NEAR_TABLE_BYTES {
            self.copy_table(relay.table_words);
        }
        let kernel = meeting::attend(self.target)?;
        let mut types = Types::new(&kernel.module);
        let group = self.builtin(BuiltIn::WorkGroupId);
        let rank = self.b.member(group, 0);
        let first_patience = self.b.u32(relay.patience[0]);
        let (patience, word) = (self.u32_cell(first_patience), self.b.scalar(Scalar::U32));
        let outcome = self.b.global(AddressSpace::WorkGroup, word);

        let variable = &kernel.variables[0];
        let slot =
            self.variable_slot(relay.slot, &variable.layout, variable.layout.item, &mut types);

        let mut globals = FxHashMap::default();
        for (handle, global) in kernel.module.global_variables.iter() {
            let home = match global.name.as_deref() {
                Some("patience") => Global::Private(patience),
                Some("outcome") => Global::Local { variable: outcome, copy: None },
                Some("rank") => Global::Private(self.u32_cell(rank)),
                Some("groups") => Global::Private(self.constant_cell(relay.groups)),
                Some("word") => {
                    let (base, len) = (self.constant_cell(0), self.constant_cell(1));
                    Global::Buffer { slot, form: variable.layout.form, base, len, checked: false }
                }
                other => refuse!(Internal, "a meeting has no use for {other:?}"),
            };
            globals.insert(handle, home);
        }
        let attend = import(self.b.module, &kernel, &mut types, &globals, None)?;
        let [is_together, must_meet] = [true, relay.calls_roll].map(|value| {
            let (ty, value) = (self.b.scalar(Scalar::BOOL), self.b.bool(value));
            self.b.cell(ty, value)
        });
        Ok(Team { shape: relay, rank, attend, patience, outcome, slot, is_together, must_meet })
    }

    fn constant_cell(&mut self, value: u32) -> Var {
        let value = self.b.u32(value);
        self.u32_cell(value)
    }

    fn known_team(&self) -> Result<Team> {
        self.team.ok_or_else(|| error!(Internal, "a leg or a meeting lies outside any relay"))
    }

    /// One lane attends for its group. The group's barriers put the other lanes' accesses before
    /// that lane's first fence, and after its second.
    pub(super) fn meeting(&mut self) -> Result<()> {
        let team = self.known_team()?;
        let must_meet = self.b.read(team.must_meet);
        self.b.open();
        self.barrier(Barrier::STORAGE | Barrier::WORK_GROUP);
        let is_together = self.b.read(team.is_together);
        self.b.open();

        let lane = self.builtin(BuiltIn::LocalInvocationIndex);
        let is_delegate = self.b.binary_u32(Op::Equal, lane, 0);
        self.b.open();
        self.b.push(Statement::MemoryBarrier(Barrier::STORAGE));
        self.b.push(Statement::Call { function: team.attend, arguments: vec![], result: None });
        self.b.push(Statement::MemoryBarrier(Barrier::STORAGE));
        let later_patience = self.b.u32(team.shape.patience[1]);
        self.b.write(team.patience, later_patience);
        self.b.close_if(Some(is_delegate));

        self.barrier(Barrier::STORAGE | Barrier::WORK_GROUP);
        let outcome = self.b.read(team.outcome);
        let is_dismissed = self.b.binary_u32(Op::Equal, outcome, DISMISSED);
        self.b.open();
        self.b.push(Statement::Return { value: None });
        self.b.close_if(Some(is_dismissed));
        let have_met = self.b.binary_u32(Op::Equal, outcome, TOGETHER);
        self.b.write(team.is_together, have_met);

        self.b.close_if(Some(is_together));
        self.b.close_if(Some(must_meet));
        let yes = self.b.bool(true);
        self.b.write(team.must_meet, yes);
        Ok(())
    }

    /// Has `value` decide on an act that changes nothing, but that no driver may leave out.
    pub(super) fn keep_alive(&mut self, value: Expr) -> Result<()> {
        const RARE: u32 = 0x9e37_79b9;
        let (team, b) = (self.known_team()?, &mut self.b);
        let is_rare = b.binary_u32(Op::Equal, value, RARE);
        b.open();
        let (words, value) = (b.pointer(team.slot), b.u32(0));
        let (pointer, fun) = (b.member(words, 0), naga::AtomicFunction::Add);
        b.push(Statement::Atomic { pointer, fun, value, result: None });
        b.close_if(Some(is_rare));
        Ok(())
    }

    /// Opens a loop over this group's share of `count` places, or over all if it is alone. Place
    /// zero falls to the group `first`.
    fn open_share(&mut self, count: u32, first: u32) -> Result<Expr> {
        let (team, b) = (self.known_team()?, &mut self.b);
        let groups = team.shape.groups;
        let turned = b.binary_u32(Op::Add, team.rank, groups - first);
        let own = [b.binary_u32(Op::Modulo, turned, groups), b.u32(groups)];
        let (all, condition) = ([b.u32(0), b.u32(1)], b.read(team.is_together));
        let [start, step] = [0, 1]
            .map(|i| b.expr(Expression::Select { condition, accept: own[i], reject: all[i] }));
        let end = b.u32(count);
        Ok(b.open_range(start, end, step))
    }

    pub(super) fn leg(&mut self, leg: &'a LegShape, row: Row) -> Result<()> {
        let &LegShape { ref body, groups, width, abreast, first, ref fetches } = leg;
        let (each, size) = (volume(groups) as u32, volume(body.group) as u32);
        let places = each.div_ceil(abreast);
        let number = self.open_share(places * width, first)?;
        let (lane, b) = (self.builtin(BuiltIn::LocalInvocationIndex), &mut self.b);

        let (instance, place) = match width {
            1 => (b.u32(0), number),
            _ => [Op::Divide, Op::Modulo].map(|op| b.binary_u32(op, number, places)).into(),
        };
        let (mut index, count) = (b.scaled_sum(row.index, width, instance), body.instances.into());
        if row.count * u64::from(width) != count {
            index = b.binary_u32(Op::Modulo, index, body.instances);
        }

        let has_spare_lanes = u64::from(abreast * size) < volume(self.shape.body.group);
        let mut active = has_spare_lanes.then(|| b.binary_u32(Op::Less, lane, abreast * size));
        let (mut flat, mut own_lane, mut copies) = (place, lane, None);
        if abreast > 1 {
            let copy = b.binary_u32(Op::Divide, lane, size);
            let (wanted, each_value) = (b.scaled_sum(place, abreast, copy), b.u32(each));
            // A lane with no group of its own takes the last, so that what is proven of ids holds.
            let (clamped, inside) = b.clamp_index(wanted, each_value);
            active = b.both(active, (places * abreast > each).then_some(inside));
            (flat, own_lane) = (clamped, b.binary_u32(Op::Modulo, lane, size));
            copies = Some((copy, abreast));
        }
        let (group, local) = (b.unflatten(flat, groups), b.unflatten(own_lane, body.group));
        let (ids, width) = (self.ids(group, local, own_lane, body.group), Some(groups[0]));

        // The group before this one may have left lanes in the local memory.
        self.locals_busy |= stages(&body.parts).into_iter().any(uses_local_memory);
        self.body(Frame { body, ids, active, copies, width, fetches }, Row { index, count })?;
        self.b.close_loop();
        Ok(())
    }
}
