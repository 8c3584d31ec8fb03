//! Subgroup operations and masks.
//!
//! wgpu does not enable `shaderSubgroupExtendedTypes`, so other types travel as 32-bit words.

use naga::{BallotFindBitOrder, BinaryOperator as B, CollectiveOperation, Direction, Expression};
use naga::{GatherMode, MathFunction, RelationalFunction, Scalar, ScalarKind, Statement};
use naga::{SubgroupOperation as S, VectorSize};
use spirv::{BuiltIn, GroupOperation, Op, Scope};

use super::naga_types::add_numeric_type;
use super::numbers::Number;
use super::values::Value;
use super::{Operation, Translator};
use crate::Result;
use crate::lower::builder::Expr;
use crate::shader::spirv::parse::decode_enumerant;
use crate::shader::spirv::types::NumericType;

const BALLOT: NumericType = NumericType { scalar: Scalar::U32, size: Some(VectorSize::Quad) };

/// The `GroupNonUniform` instruction that replaced one of `SPV_KHR_shader_ballot` or
/// `SPV_KHR_subgroup_vote`. Only the former has a scope operand.
fn get_core_instruction(op: Op) -> Option<Op> {
    Some(match op {
        Op::SubgroupBallotKHR => Op::GroupNonUniformBallot,
        Op::SubgroupFirstInvocationKHR => Op::GroupNonUniformBroadcastFirst,
        Op::SubgroupReadInvocationKHR => Op::GroupNonUniformBroadcast,
        Op::SubgroupAllKHR => Op::GroupNonUniformAll,
        Op::SubgroupAnyKHR => Op::GroupNonUniformAny,
        Op::SubgroupAllEqualKHR => Op::GroupNonUniformAllEqual,
        _ => return None,
    })
}

impl Translator<'_, '_> {
    pub(super) fn translate_subgroup_operation(
        &mut self,
        operation: Operation<'_>,
    ) -> Result<Option<Value>> {
        let Operation { op, result_type, operands, .. } = operation;
        let is_core = (Op::GroupNonUniformElect..=Op::GroupNonUniformQuadSwap).contains(&op)
            || op == Op::GroupNonUniformRotateKHR;
        let (op, operands) = match (get_core_instruction(op), operands) {
            (Some(op), _) => (op, operands),
            (None, &[scope, ref operands @ ..]) if is_core => match self.get_scope(scope)? {
                Scope::Subgroup => (op, operands),
                other => refuse!(
                    Unsupported,
                    "`Op{op:?}` with the scope `{other:?}` is not supported; use `Subgroup`"
                ),
            },
            _ => return Ok(None),
        };
        let result = match operands {
            &[group, value, ref cluster_size @ ..]
                if op == Op::GroupNonUniformBallotBitCount
                    || super::reductions::is_reduction(op) =>
            {
                let group = decode_enumerant(GroupOperation::from_u32, group)?;
                let value = self.get_number(value)?;
                let cluster_size =
                    cluster_size.first().map(|&id| self.get_constant_word(id)).transpose()?;
                match op {
                    Op::GroupNonUniformBallotBitCount => {
                        Some(self.count_ballot_bits(group, value)?)
                    }
                    _ => self.translate_reduction(op, group, value, cluster_size)?,
                }
            }
            _ => {
                let values = self.get_numbers(operands)?;
                match self.translate_vote(op, &values)? {
                    Some(result) => Some(result),
                    None => self.translate_gather(op, operands, &values)?,
                }
            }
        };
        let scalar = result_type.as_numeric()?.scalar;
        Ok(result.map(|result| self.convert_to(result, scalar).into()))
    }

    fn translate_vote(&mut self, op: Op, values: &[Number]) -> Result<Option<Number>> {
        Ok(Some(match (op, values) {
            (Op::GroupNonUniformElect, _) => {
                let active = self.emit_ballot(None);
                let first = self.find_ballot_bit(BallotFindBitOrder::Lsb, active);
                let invocation = self.load_builtin(BuiltIn::SubgroupLocalInvocationId)?;
                self.emit_binary(B::Equal, invocation, first)
            }
            (Op::GroupNonUniformAll, &[value]) => {
                self.emit_collective(S::All, CollectiveOperation::Reduce, value)
            }
            (Op::GroupNonUniformAny, &[value]) => {
                self.emit_collective(S::Any, CollectiveOperation::Reduce, value)
            }
            (Op::GroupNonUniformAllEqual, &[value]) => {
                let first = self.emit_gather(GatherMode::BroadcastFirst, value);
                let mut is_equal = self.emit_binary(B::Equal, value, first);
                if value.ty.size.is_some() {
                    let all = Expression::Relational {
                        fun: RelationalFunction::All,
                        argument: is_equal.expr,
                    };
                    is_equal = self.emit_number(NumericType::BOOL, all);
                }
                self.emit_collective(S::All, CollectiveOperation::Reduce, is_equal)
            }
            (Op::GroupNonUniformBallot, &[predicate]) => self.emit_ballot(Some(predicate.expr)),
            (Op::GroupNonUniformInverseBallot, &[ballot]) => {
                let invocation = self.load_builtin(BuiltIn::SubgroupLocalInvocationId)?;
                self.test_ballot_bit(ballot, invocation)
            }
            (Op::GroupNonUniformBallotBitExtract, &[ballot, index]) => {
                let index = self.convert_to(index, Scalar::U32);
                self.test_ballot_bit(ballot, index)
            }
            (Op::GroupNonUniformBallotFindLSB, &[ballot]) => {
                self.find_ballot_bit(BallotFindBitOrder::Lsb, ballot)
            }
            (Op::GroupNonUniformBallotFindMSB, &[ballot]) => {
                let size = self.load_builtin(BuiltIn::SubgroupSize)?;
                let ballot = self.keep_bits_below(ballot, size);
                self.find_ballot_bit(BallotFindBitOrder::Msb, ballot)
            }
            _ => return Ok(None),
        }))
    }

    fn translate_gather(
        &mut self,
        op: Op,
        operands: &[u32],
        values: &[Number],
    ) -> Result<Option<Number>> {
        let index = values.get(1).map(|&index| self.convert_to(index, Scalar::U32));
        let mode = match (op, index) {
            (Op::GroupNonUniformBroadcastFirst, _) => GatherMode::BroadcastFirst,
            // naga's broadcasts need a constant index, which SPIR-V 1.5 does not.
            (Op::GroupNonUniformBroadcast | Op::GroupNonUniformShuffle, Some(index)) => {
                GatherMode::Shuffle(index.expr)
            }
            (Op::GroupNonUniformShuffleXor, Some(mask)) => GatherMode::ShuffleXor(mask.expr),
            (Op::GroupNonUniformShuffleUp, Some(delta)) => GatherMode::ShuffleUp(delta.expr),
            (Op::GroupNonUniformShuffleDown, Some(delta)) => GatherMode::ShuffleDown(delta.expr),
            (Op::GroupNonUniformQuadBroadcast, Some(index)) => {
                let quad_size = self.create_u32(4);
                GatherMode::Shuffle(self.index_in_cluster(quad_size, index)?.expr)
            }
            (Op::GroupNonUniformQuadSwap, _) => {
                GatherMode::QuadSwap(match self.get_constant_word(operands[1])? {
                    0 => Direction::X,
                    1 => Direction::Y,
                    _ => Direction::Diagonal,
                })
            }
            (Op::GroupNonUniformRotateKHR, Some(delta)) => {
                let size = match values.get(2) {
                    Some(&cluster_size) => self.convert_to(cluster_size, Scalar::U32),
                    None => self.load_builtin(BuiltIn::SubgroupSize)?,
                };
                let invocation = self.load_builtin(BuiltIn::SubgroupLocalInvocationId)?;
                let rotated = self.emit_binary(B::Add, invocation, delta);
                GatherMode::Shuffle(self.index_in_cluster(size, rotated)?.expr)
            }
            _ => return Ok(None),
        };
        Ok(Some(self.emit_gather(mode, values[0])))
    }

    /// The invocation at `index`, modulo `size`, in this invocation's cluster. `size` is a power of two.
    pub(super) fn index_in_cluster(&mut self, size: Number, index: Number) -> Result<Number> {
        let invocation = self.load_builtin(BuiltIn::SubgroupLocalInvocationId)?;
        let mask = self.emit_with_literal(B::Subtract, size, 1);
        let differences = self.emit_binary(B::ExclusiveOr, invocation, index);
        let low_differences = self.emit_binary(B::And, differences, mask);
        Ok(self.emit_binary(B::ExclusiveOr, invocation, low_differences))
    }

    /// Emits the statement that `create_statement` makes from its result expression.
    fn emit_subgroup_statement(
        &mut self,
        ty: NumericType,
        create_statement: impl FnOnce(Expr) -> Statement,
    ) -> Number {
        let handle = add_numeric_type(self.builder.module, ty);
        let expr = self.builder.result(Expression::SubgroupOperationResult { ty: handle });
        self.builder.push(create_statement(expr));
        Number { expr, ty }
    }

    pub(super) fn emit_collective(
        &mut self,
        op: S,
        collective_op: CollectiveOperation,
        value: Number,
    ) -> Number {
        self.emit_subgroup_statement(value.ty, |result| Statement::SubgroupCollectiveOperation {
            op,
            collective_op,
            argument: value.expr,
            result,
        })
    }

    pub(super) fn emit_gather(&mut self, mode: GatherMode, value: Number) -> Number {
        if value.ty.register_scalar().width == 4 {
            let create_statement =
                |result| Statement::SubgroupGather { mode, argument: value.expr, result };
            return self.emit_subgroup_statement(value.ty, create_statement);
        }
        self.map_components(value, |this, component| {
            let mut words = this.encode_scalar(component);
            words.iter_mut().for_each(|word| *word = this.emit_gather(mode, *word));
            this.decode_scalar(component.ty.scalar, &words)
        })
    }

    pub(super) fn emit_ballot(&mut self, predicate: Option<Expr>) -> Number {
        let result = self.builder.result(Expression::SubgroupBallotResult);
        self.builder.push(Statement::SubgroupBallot { result, predicate });
        Number { expr: result, ty: BALLOT }
    }

    fn find_ballot_bit(&mut self, order: BallotFindBitOrder, ballot: Number) -> Number {
        let argument = self.reinterpret_as(ballot, ScalarKind::Uint).expr;
        self.emit_subgroup_statement(NumericType::U32, |result| Statement::SubgroupBallotFindBit {
            order,
            argument,
            result,
        })
    }

    pub(super) fn test_ballot_bit(&mut self, ballot: Number, index: Number) -> Number {
        let word_index = self.emit_with_literal(B::Divide, index, 32);
        let word = Number {
            expr: self.builder.access(ballot.expr, word_index.expr),
            ty: ballot.ty.component_type(),
        };
        let position = self.emit_with_literal(B::Modulo, index, 32);
        let shifted = self.emit_binary(B::ShiftRight, word, position);
        let bit = self.emit_with_literal(B::And, shifted, 1);
        self.emit_with_literal(B::NotEqual, bit, 0)
    }

    /// A ballot with its lowest `count` bits set.
    fn create_low_mask(&mut self, count: Number) -> Number {
        let (zero, ones) = (self.create_u32(0), self.create_u32(u32::MAX));
        let words = [0, 32, 64, 96].map(|first_bit| {
            let [start, end] = [first_bit, first_bit + 32].map(|bound| self.create_u32(bound));
            let clamped = self.emit_math(MathFunction::Clamp, count.ty, &[count, start, end]);
            let bit_count = self.emit_binary(B::Subtract, clamped, start);
            self.emit_math(MathFunction::ExtractBits, count.ty, &[ones, zero, bit_count])
        });
        self.join_components(BALLOT, &words)
    }

    fn keep_bits_below(&mut self, ballot: Number, count: Number) -> Number {
        let (ballot, mask) =
            (self.reinterpret_as(ballot, ScalarKind::Uint), self.create_low_mask(count));
        self.emit_binary(B::And, ballot, mask)
    }

    /// The number of invocations, from the first of the subgroup, that `group` combines.
    pub(super) fn count_combined_invocations(&mut self, group: GroupOperation) -> Result<Number> {
        match group {
            GroupOperation::Reduce | GroupOperation::ClusteredReduce => {
                self.load_builtin(BuiltIn::SubgroupSize)
            }
            GroupOperation::ExclusiveScan => self.load_builtin(BuiltIn::SubgroupLocalInvocationId),
            GroupOperation::InclusiveScan => {
                let invocation = self.load_builtin(BuiltIn::SubgroupLocalInvocationId)?;
                Ok(self.emit_with_literal(B::Add, invocation, 1))
            }
            other => refuse!(
                Unsupported,
                "the group operation `{other:?}` is not supported; use a reduction or a scan"
            ),
        }
    }

    fn count_ballot_bits(&mut self, group: GroupOperation, ballot: Number) -> Result<Number> {
        let count = self.count_combined_invocations(group)?;
        let counted = self.keep_bits_below(ballot, count);
        let words = self.split_components(counted);
        Ok(self.count_word_bits(&words))
    }

    /// `None` unless `builtin` is one of the subgroup masks.
    pub(super) fn create_subgroup_mask(&mut self, builtin: BuiltIn) -> Result<Option<Number>> {
        use GroupOperation::{ExclusiveScan, InclusiveScan, Reduce};
        // Each is the difference of two masks that start at the first invocation.
        let (included, excluded) = match builtin {
            BuiltIn::SubgroupLtMask => (ExclusiveScan, None),
            BuiltIn::SubgroupLeMask => (InclusiveScan, None),
            BuiltIn::SubgroupEqMask => (InclusiveScan, Some(ExclusiveScan)),
            BuiltIn::SubgroupGeMask => (Reduce, Some(ExclusiveScan)),
            BuiltIn::SubgroupGtMask => (Reduce, Some(InclusiveScan)),
            _ => return Ok(None),
        };
        let count = self.count_combined_invocations(included)?;
        let mask = self.create_low_mask(count);
        let Some(excluded) = excluded else { return Ok(Some(mask)) };
        let count = self.count_combined_invocations(excluded)?;
        let excluded = self.create_low_mask(count);
        Ok(Some(self.emit_binary(B::ExclusiveOr, mask, excluded)))
    }
}
