//! Splits a program into its shape and the data that one dispatch of it needs.

mod shaper;
mod slots;
mod tables;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::shape::Shape;
use crate::Result;
use crate::buffer::View;
use crate::call::{Call, Grid};
use crate::command::Argument;
use crate::compile::memory::Placement;
use crate::compile::program::{Mapping, Part, Program, Stage, Tile, Tiling};
use crate::plan::{Dispatch, Groups, Plan, Window};
use crate::target::Target;
use crate::texture::HandleSlot;
use shaper::Words;
use slots::{Site, Sites, Slots};
use tables::Tables;

pub(crate) struct Binder<'a> {
    target: &'a Target,
    placement: &'a Placement,
    shapes: Vec<Arc<Shape>>,
    shape_index: FxHashMap<Arc<Shape>, usize>,
    tables: Tables,
}

impl<'a> Binder<'a> {
    pub fn new(target: &'a Target, placement: &'a Placement) -> Self {
        let (shapes, shape_index, tables) = Default::default();
        Self { target, placement, shapes, shape_index, tables }
    }

    pub fn finish(self, plan: &mut Plan) {
        self.tables.finish(plan);
        plan.shapes = self.shapes;
    }

    pub fn bind(&mut self, program: &Program) -> Result<SmallVec<Dispatch, 1>> {
        let mut sites = Sites::new();
        self.find_program_sites(program, &mut sites);
        if let Some(status) = program.loop_cap_status.as_deref() {
            sites.push_mut(self.word_site([status].into_iter())).writes = true;
        }
        let mut slots = Slots::assign(sites, self.target)?;
        if program.relay.is_some() {
            slots.add_meeting(self.tables.meeting(self.target.binding_alignment))?;
        }
        let (limits, placement) = (&self.target.limits, self.placement);
        let mut piece = |groups, first_group| self.dispatch(program, &slots, groups, first_group);

        let mut dispatches = SmallVec::new();
        match (program.groups, &program.parts[0]) {
            (Some([x, y, z]), _) if limits.pieces([x, y, z]) == 1 => {
                dispatches.push(piece(Groups::Direct([x, y, z * program.instances]), None)?);
            }
            (Some(groups), _) => {
                let limit = limits.groups;
                let starts = |axis: usize| (0..groups[axis]).step_by(limit[axis] as usize);
                for z in starts(2) {
                    for first in starts(1).flat_map(|y| starts(0).map(move |x| [x, y, z])) {
                        let size = std::array::from_fn(|i| limit[i].min(groups[i] - first[i]));
                        dispatches.push(piece(Groups::Direct(size), Some(first))?);
                    }
                }
            }
            (None, Part::Stage(Stage { calls, .. }))
                if let Grid::Indirect(counts) = &calls[0].grid =>
            {
                dispatches.push(piece(Groups::Indirect(placement.window(counts)), None)?);
            }
            (None, _) => refuse!(Internal, "a program has no grid"),
        }
        Ok(dispatches)
    }

    /// Lists the sites in the order in which [`shaper`] takes them.
    fn find_program_sites<'p>(&mut self, program: &'p Program, sites: &mut Sites<'p>) {
        self.find_sites(&program.parts, program, sites);
        program.tiling.as_ref().inspect(|tiling| self.find_tile_sites(tiling, sites));
    }

    fn find_sites<'p>(&mut self, parts: &'p [Part], program: &Program, sites: &mut Sites<'p>) {
        for part in parts {
            match part {
                Part::Barrier | Part::Meeting => {}
                Part::Leg(leg) => self.find_program_sites(&leg.program, sites),
                Part::Repeat { live, parts, .. } => {
                    sites.extend(live.as_ref().map(|live| self.word_site([live].into_iter())));
                    self.find_sites(parts, program, sites);
                }
                Part::Choice { arms, .. } => {
                    arms.iter().for_each(|arm| self.find_sites(arm, program, sites))
                }
                Part::Stage(stage) => self.find_stage_sites(stage, program, sites),
            }
        }
    }

    fn find_stage_sites<'p>(&mut self, stage: &'p Stage, program: &Program, sites: &mut Sites<'p>) {
        for index in 0..read_words(stage) {
            let words = stage.calls.iter().filter_map(|call| call.steering().nth(index));
            sites.push(self.word_site(words));
        }
        for (index, variable) in stage.calls[0].kernel.variables.iter().enumerate() {
            if needs_memory(stage, index, program) {
                let step = variable.layout.step();
                let place = |call: &Arc<Call>| self.place(&call.arguments[index], step);
                let rows = stage.calls.iter().map(place).collect();
                sites.push(Site::new(rows, &variable.layout, variable.writes));
            }
        }
    }

    fn find_tile_sites<'p>(&mut self, tiling: &'p Tiling, sites: &mut Sites<'p>) {
        for Tile { src, dst, variable: (kernel, index), .. } in &tiling.tiles {
            let layout = &kernel.variables[*index].layout;
            for (view, writes) in [(src, false), (dst, true)] {
                let rows = [self.placement.window(view)].into();
                sites.push(Site::new(rows, layout, writes));
            }
        }
        for homes in &tiling.homes {
            sites.push(Site::of_words([self.tables.constant(homes, 4)].into()));
        }
    }

    fn word_site<'v>(&self, words: impl Iterator<Item = &'v View>) -> Site<'static> {
        Site::of_words(words.map(|word| self.placement.window(word)).collect())
    }

    fn place(&mut self, argument: &Argument, step: Option<u64>) -> Window {
        let step = step.unwrap_or(self.target.binding_alignment);
        match argument {
            Argument::Buffer(view) => self.placement.window(view),
            Argument::Value(value) => self.tables.constant(value, step),
            Argument::Param(param) => self.tables.param(param, step),
        }
    }

    fn dispatch(
        &mut self,
        program: &Program,
        slots: &Slots<'_>,
        groups: Groups,
        first_group: Option<[u32; 3]>,
    ) -> Result<Dispatch> {
        let (mut shape, Words { record, table }) =
            shaper::shape(program, slots, first_group, self.target);
        let mut windows = slots.windows.clone();
        if shape.table.is_some() {
            windows.push(self.tables.words(&table, self.target.binding_alignment));
        }
        let (needed, limit) = (windows.len(), self.target.limits.bindings);
        if needed > limit as usize {
            let note = match program.loop_cap_status {
                Some(_) => ", one of them to detect this driver's cap on loop iterations",
                None => "",
            };
            refuse!(
                Limit,
                "the kernel needs {needed} buffers{note}, but the device binds at most {limit}"
            );
        }
        if let [Part::Stage(Stage { calls, .. })] = &*program.parts
            && let [call] = &**calls
        {
            for (variable, argument) in call.handles() {
                shape.handles.push(HandleSlot::new(variable, argument)?);
                windows.extend(argument.view().map(|view| self.placement.window(view)));
            }
        }
        let shape = self.shape_index.get(&shape).copied().unwrap_or_else(|| {
            let shape = Arc::new(shape);
            self.shapes.push(shape.clone());
            *self.shape_index.entry(shape).or_insert(self.shapes.len() - 1)
        });
        Ok(Dispatch { shape, windows, record, groups })
    }
}

/// How many of a stage's steering words the shader reads itself.
fn read_words(stage: &Stage) -> usize {
    let call = &stage.calls[0];
    if stage.mapping == Mapping::Direct {
        call.guard.iter().count()
    } else {
        call.steering().count()
    }
}

fn needs_memory(stage: &Stage, variable: usize, program: &Program) -> bool {
    let call = &stage.calls[0];
    match stage.register_of(variable) {
        Some(register) => program.is_in_memory(register),
        None => !call.is_inline(variable),
    }
}
