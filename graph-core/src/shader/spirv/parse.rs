//! Indexes the instructions of a valid SPIR-V module, except the non-semantic ones.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use spirv::{Decoration, ExecutionMode, ExecutionModel, Op};

use super::Id;
use crate::Result;
use crate::spirv_words::instructions;

#[derive(Debug)]
pub(super) struct Instruction {
    pub op: Op,
    /// All words but the first, so the result type and result id too.
    pub operands: SmallVec<u32, 6>,
}

impl Instruction {
    /// The result id of a type, a constant or a variable.
    pub fn declared_id(&self) -> Option<Id> {
        self.operands.get(usize::from(!self.op.is_type())).copied()
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Merge {
    Selection { merge: Id },
    Loop { merge: Id, continue_target: Id },
}

#[derive(Debug, Default)]
pub(super) struct Block {
    pub phis: Vec<Instruction>,
    /// The last one is the terminator.
    pub instructions: Vec<Instruction>,
    pub merge: Option<Merge>,
}

#[derive(Debug, Default)]
pub(super) struct Function {
    pub return_type: Id,
    /// The type and the id of each.
    pub parameters: Vec<(Id, Id)>,
    pub first_block: Option<Id>,
    pub blocks: FxHashMap<Id, Block>,
}

#[derive(Debug)]
pub(super) struct EntryPoint {
    pub name: String,
    pub function: Id,
}

#[derive(Debug)]
pub(super) struct Variable {
    pub pointer_type: Id,
    pub storage_class: spirv::StorageClass,
    pub initializer: Option<Id>,
}

/// An id, and the index of a member if it is a struct type.
type Target = (Id, Option<u32>);

#[derive(Debug, Default)]
pub(super) struct ParsedModule {
    /// The compute entry points.
    pub entry_points: Vec<EntryPoint>,
    /// The function, mode and operands of each execution mode.
    pub execution_modes: Vec<(Id, ExecutionMode, Vec<u32>)>,
    /// The text of each `OpString` and `OpExtInstImport`.
    pub strings: FxHashMap<Id, String>,
    names: FxHashMap<Target, String>,
    /// The first operand of each decoration, or 0.
    decorations: FxHashMap<(Target, Decoration), u32>,
    /// Types, constants and variables, each after those that it refers to.
    pub declarations: Vec<Instruction>,
    /// The index in `declarations` of each result id.
    declaration_indices: FxHashMap<Id, usize>,
    pub variables: FxHashMap<Id, Variable>,
    pub functions: FxHashMap<Id, Function>,
}

impl ParsedModule {
    pub fn new(words: &[u32]) -> Result<Self> {
        let mut module = Self::default();
        let mut non_semantic_sets = FxHashSet::default();
        let mut instructions = instructions(words).filter(|instruction| match instruction {
            Ok((Op::ExtInstImport, [id, name @ ..]))
                if decode_string(name).starts_with("NonSemantic.") =>
            {
                non_semantic_sets.insert(*id);
                false
            }
            Ok((Op::ExtInst | Op::ExtInstWithForwardRefsKHR, [_, _, set, ..])) => {
                !non_semantic_sets.contains(set)
            }
            _ => true,
        });
        while let Some((op, operands)) = instructions.next().transpose()? {
            match (op, operands) {
                (Op::Function, &[return_type, id, ..]) => {
                    module.functions.insert(id, parse_function(return_type, &mut instructions)?);
                }
                _ => module.add_global_instruction(op, operands)?,
            }
        }
        let ids = module.declarations.iter().map(Instruction::declared_id);
        module.declaration_indices =
            ids.zip(0..).filter_map(|(id, index)| Some((id?, index))).collect();
        Ok(module)
    }

    fn add_global_instruction(&mut self, op: Op, operands: &[u32]) -> Result<()> {
        match (op, operands) {
            (Op::EntryPoint, &[model, function, ref name @ ..]) => {
                if model == ExecutionModel::GLCompute as u32 {
                    self.entry_points.push(EntryPoint { name: decode_string(name), function });
                }
            }
            (Op::ExecutionMode | Op::ExecutionModeId, &[function, mode, ref rest @ ..]) => {
                let mode = decode_enumerant(ExecutionMode::from_u32, mode)?;
                self.execution_modes.push((function, mode, rest.to_vec()));
            }
            (Op::String | Op::ExtInstImport, &[id, ref text @ ..]) => {
                self.strings.insert(id, decode_string(text));
            }
            (Op::Name, &[id, ref name @ ..]) => {
                self.names.insert((id, None), decode_string(name));
            }
            (Op::MemberName, &[id, member, ref name @ ..]) => {
                self.names.insert((id, Some(member)), decode_string(name));
            }
            (Op::Decorate | Op::DecorateId, &[id, decoration, ref rest @ ..]) => {
                self.add_decoration((id, None), decoration, rest)?;
            }
            (Op::MemberDecorate, &[id, member, decoration, ref rest @ ..]) => {
                self.add_decoration((id, Some(member)), decoration, rest)?;
            }
            (Op::Variable, &[pointer_type, id, class, ref initializer @ ..]) => {
                let storage_class = decode_enumerant(spirv::StorageClass::from_u32, class)?;
                let initializer = initializer.first().copied();
                self.variables.insert(id, Variable { pointer_type, storage_class, initializer });
                self.declarations.push(Instruction { op, operands: operands.into() });
            }
            // A capability or an extension has an effect only through an instruction, a type, a
            // decoration or an execution mode, and each of those is checked where it is used.
            (Op::Capability | Op::Extension | Op::MemoryModel | Op::TypeForwardPointer, _) => {}
            _ if op.is_debug() || op.is_annotation() => {}
            _ => self.declarations.push(Instruction { op, operands: operands.into() }),
        }
        Ok(())
    }

    fn add_decoration(&mut self, target: Target, decoration: u32, operands: &[u32]) -> Result<()> {
        let decoration = decode_enumerant(Decoration::from_u32, decoration)?;
        check_decoration(decoration)?;
        self.decorations.insert((target, decoration), operands.first().copied().unwrap_or(0));
        Ok(())
    }

    pub fn get_name(&self, id: Id, member: Option<u32>) -> Option<&str> {
        self.names.get(&(id, member)).map(String::as_str).filter(|name| !name.is_empty())
    }

    pub fn get_decoration(&self, id: Id, decoration: Decoration) -> Option<u32> {
        self.decorations.get(&((id, None), decoration)).copied()
    }

    pub fn has_decoration(&self, id: Id, decoration: Decoration) -> bool {
        self.get_decoration(id, decoration).is_some()
    }

    pub fn get_member_decoration(
        &self,
        id: Id,
        member: u32,
        decoration: Decoration,
    ) -> Option<u32> {
        self.decorations.get(&((id, Some(member)), decoration)).copied()
    }

    /// The opcode and operands of the instruction that declares a type or a constant.
    pub fn get_declaration(&self, id: Id) -> Option<(Op, &[u32])> {
        let instruction = &self.declarations[*self.declaration_indices.get(&id)?];
        Some((instruction.op, &instruction.operands))
    }

    /// The type that the global variable `id` holds.
    pub fn get_variable_type(&self, id: Id) -> Id {
        let pointer_type = self.variables[&id].pointer_type;
        match self.get_declaration(pointer_type) {
            Some((Op::TypePointer, &[_, _, pointee])) => pointee,
            _ => pointer_type,
        }
    }

    /// The ids of the global variables, in declaration order.
    pub fn iter_variable_ids(&self) -> impl Iterator<Item = Id> {
        let variables = self.declarations.iter().filter(|it| it.op == Op::Variable);
        variables.map(|instruction| instruction.operands[1])
    }

    /// A superset of the ids that `function` and its callees refer to: it includes literals.
    pub fn collect_referenced_ids(&self, function: Id) -> FxHashSet<Id> {
        let (mut ids, mut pending) = (FxHashSet::from_iter([function]), vec![function]);
        while let Some(function) = pending.pop() {
            let blocks = self.functions.get(&function).into_iter().flat_map(|f| f.blocks.values());
            for instruction in blocks.flat_map(|block| &block.instructions) {
                pending.extend(instruction.operands.iter().filter(|&&id| ids.insert(id)));
            }
        }
        ids
    }
}

/// Consumes the instructions that follow an `OpFunction`, up to its `OpFunctionEnd`.
fn parse_function<'w>(
    return_type: Id,
    instructions: &mut impl Iterator<Item = Result<(Op, &'w [u32])>>,
) -> Result<Function> {
    let mut function = Function { return_type, ..Function::default() };
    let mut blocks = Vec::<(Id, Block)>::new();
    while let Some((op, operands)) = instructions.next().transpose()? {
        let instruction = || Instruction { op, operands: operands.into() };
        match (op, operands, blocks.last_mut()) {
            (Op::FunctionEnd, ..) => break,
            (Op::FunctionParameter, &[ty, id], _) => function.parameters.push((ty, id)),
            (Op::Label, &[label], _) => blocks.push((label, Block::default())),
            (Op::SelectionMerge, &[merge, ..], Some((_, block))) => {
                block.merge = Some(Merge::Selection { merge });
            }
            (Op::LoopMerge, &[merge, continue_target, ..], Some((_, block))) => {
                block.merge = Some(Merge::Loop { merge, continue_target });
            }
            (Op::Phi, _, Some((_, block))) => block.phis.push(instruction()),
            // These may follow a terminator.
            (Op::NoLine, ..) => {}
            (_, _, Some((_, block))) => block.instructions.push(instruction()),
            _ => {}
        }
    }
    for (_, block) in &mut blocks {
        while block.instructions.pop_if(|last| last.op == Op::Line).is_some() {}
    }
    function.first_block = blocks.first().map(|&(label, _)| label);
    function.blocks = blocks.into_iter().collect();
    Ok(function)
}

/// The allow-list of decorations.
fn check_decoration(decoration: Decoration) -> Result<()> {
    use Decoration as D;
    match decoration {
        // Translation implements these.
        D::SpecId | D::Block | D::BufferBlock | D::BuiltIn | D::Binding | D::DescriptorSet => {}
        D::RowMajor | D::ColMajor | D::ArrayStride | D::MatrixStride | D::Offset => {}
        D::Coherent | D::Volatile | D::NonReadable | D::NoContraction => {}
        // These permit optimisations, or describe what the graph derives from the code.
        D::RelaxedPrecision | D::Restrict | D::Aliased | D::NonWritable | D::NonUniform => {}
        D::RestrictPointer | D::AliasedPointer | D::Alignment | D::Uniform | D::UniformId => {}
        D::NoSignedWrap | D::NoUnsignedWrap | D::CounterBuffer | D::LinkageAttributes => {}
        // These apply to the interfaces of graphics stages in the same module.
        D::Location | D::Component | D::Index | D::Invariant | D::InputAttachmentIndex => {}
        D::Flat | D::NoPerspective | D::Centroid | D::Sample | D::Patch => {}
        other => refuse!(Unsupported, "the decoration `{other:?}` is not supported; remove it"),
    }
    Ok(())
}

pub(super) fn decode_enumerant<T>(from_u32: fn(u32) -> Option<T>, word: u32) -> Result<T> {
    let kind = std::any::type_name::<T>().rsplit("::").next().unwrap_or_default();
    from_u32(word).ok_or_else(|| error!(Unsupported, "{word} is not a known SPIR-V `{kind}`"))
}

/// Decodes the null-terminated string at the start of `words`.
pub(super) fn decode_string(words: &[u32]) -> String {
    let bytes = words.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0);
    String::from_utf8_lossy(&Vec::from_iter(bytes)).into_owned()
}
