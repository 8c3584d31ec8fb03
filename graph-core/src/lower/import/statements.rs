//! Copies statements.

use naga::{Barrier, Block, GatherMode, Statement};

use super::Importer;
use crate::Result;

impl Importer<'_, '_> {
    pub(super) fn block(&mut self, block: &Block) -> Result<Block> {
        self.b.open();
        block.iter().try_for_each(|statement| self.statement(statement))?;
        Ok(self.b.close())
    }

    pub(super) fn statement(&mut self, statement: &Statement) -> Result<()> {
        use Statement as S;
        let imported = match *statement {
            S::Emit(ref range) => {
                for handle in range.clone() {
                    self.values[handle.index()] = Some(self.evaluate(handle)?);
                }
                return Ok(());
            }
            S::Store { pointer, value } => return self.store(pointer, value),
            S::Atomic { pointer, fun, value, result } => {
                return self.atomic(pointer, fun, value, result);
            }
            // Spelled out, since groups that run abreast each load from their own copy.
            S::WorkGroupUniformLoad { pointer, result } => {
                self.b.push(S::ControlBarrier(Barrier::WORK_GROUP));
                self.values[result.index()] = Some(self.load(pointer)?.into());
                S::ControlBarrier(Barrier::WORK_GROUP)
            }
            S::ImageStore { image, coordinate, array_index, value } => S::ImageStore {
                image: self.expr(image)?,
                coordinate: self.expr(coordinate)?,
                array_index: self.optional(array_index)?,
                value: self.expr(value)?,
            },
            S::ImageAtomic { image, coordinate, array_index, fun, value } => S::ImageAtomic {
                image: self.expr(image)?,
                coordinate: self.expr(coordinate)?,
                array_index: self.optional(array_index)?,
                fun,
                value: self.expr(value)?,
            },
            S::Block(ref block) => S::Block(self.block(block)?),
            S::If { condition, ref accept, ref reject } => S::If {
                condition: self.expr(condition)?,
                accept: self.block(accept)?,
                reject: self.block(reject)?,
            },
            S::Switch { selector, ref cases } => self.import_switch(selector, cases)?,
            S::Loop { ref body, ref continuing, break_if } => {
                let body = self.block(body)?;
                self.b.open();
                continuing.iter().try_for_each(|statement| self.statement(statement))?;
                let break_if = self.optional(break_if)?;
                S::Loop { body, continuing: self.b.close(), break_if }
            }
            S::Return { value } => S::Return { value: self.optional(value)? },
            S::Break | S::Continue | S::ControlBarrier(_) | S::MemoryBarrier(_) => {
                statement.clone()
            }
            S::Call { function, ref arguments, result } => S::Call {
                function: self.functions[function.index()],
                arguments: arguments.iter().map(|&a| self.expr(a)).collect::<Result<_>>()?,
                result: result.map(|result| self.result(result)).transpose()?,
            },
            S::SubgroupBallot { result, predicate } => S::SubgroupBallot {
                predicate: self.optional(predicate)?,
                result: self.result(result)?,
            },
            S::SubgroupGather { mut mode, argument, result } => {
                use GatherMode as G;
                if let G::Broadcast(lane)
                | G::Shuffle(lane)
                | G::ShuffleDown(lane)
                | G::ShuffleUp(lane)
                | G::ShuffleXor(lane)
                | G::QuadBroadcast(lane) = &mut mode
                {
                    *lane = self.expr(*lane)?;
                }
                S::SubgroupGather {
                    mode,
                    argument: self.expr(argument)?,
                    result: self.result(result)?,
                }
            }
            S::SubgroupCollectiveOperation { op, collective_op, argument, result } => {
                let (argument, result) = (self.expr(argument)?, self.result(result)?);
                S::SubgroupCollectiveOperation { op, collective_op, argument, result }
            }
            S::SubgroupBallotFindBit { order, argument, result } => {
                let (argument, result) = (self.expr(argument)?, self.result(result)?);
                S::SubgroupBallotFindBit { order, argument, result }
            }
            ref other => refuse!(Unsupported, "kernels cannot use {other:?}"),
        };
        self.b.push(imported);
        Ok(())
    }
}
