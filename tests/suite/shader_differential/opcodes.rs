//! Instructions, operand types and control flow that glslang does not generate.

use std::fmt::Write;

use command_graph::Feature;

use super::comparison::{Comparison, Variant};
use crate::harness::spirv::{assemble_module, load_module};

/// `source` is the rest of `main`, and any later functions. `;` separates the instructions of a
/// line, `CHECK %x` and `CLOSE %x` store a `uint`, and a `$` in an id stands for the line number.
fn assert_same_results(source: String) {
    let (mut constants, mut body) = (String::new(), String::new());
    for (number, line) in (1..).zip(source.lines()).filter(|(_, line)| !line.starts_with("//")) {
        for instruction in line.replace('$', &format!("_{number}")).split(';') {
            let Some(("CHECK" | "CLOSE", value)) = instruction.trim().split_once(' ') else {
                writeln!(body, "{instruction}").unwrap();
                continue;
            };
            writeln!(constants, "%row{number} = OpConstant %uint {}", number * 256).unwrap();
            writeln!(
                body,
                "%slot{number} = OpIAdd %uint %row{number} %id
                 %pointer{number} = OpAccessChain %storage_uint %results %u0 %slot{number} %u0
                 OpStore %pointer{number} {value}"
            )
            .unwrap();
        }
    }
    let template = include_str!("../shaders/differential/prelude.spvasm");
    let words = assemble_module(&(template.replace("; CONSTANTS", &constants) + &body));
    let variants =
        vec![Variant { name: "assembly", shader: load_module(&words).expect("it loads"), words }];
    Comparison { source, variants, features: &[Feature::I64], constants: &[] }
        .assert_same_results();
}

const ORDERS: [&str; 4] = ["LessThan", "LessThanEqual", "GreaterThan", "GreaterThanEqual"];
const END: &str = "OpReturn; OpFunctionEnd";

/// The opcode decides the sign, so every combination of operand and result types must agree.
#[test]
fn integer_opcodes_with_every_signedness() {
    let mut source = String::new();
    for [first, second, result] in
        (0..8).map(|bits| [0, 1, 2].map(|bit| ["uint", "int"][bits >> bit & 1]))
    {
        let mut add_check = |instruction: String| {
            let cast = if result == "uint" { "OpCopyObject" } else { "OpBitcast" };
            writeln!(source, "%r$ = {instruction}; %c$ = {cast} %uint %r$; CHECK %c$").unwrap();
        };
        let (a, b) = (format!("%a_{first}"), format!("%b_{second}"));
        for op in ["IAdd", "ISub", "IMul", "BitwiseAnd", "BitwiseOr", "BitwiseXor"] {
            add_check(format!("Op{op} %{result} {a} {b}"));
        }
        for op in ["ShiftLeftLogical", "ShiftRightLogical", "ShiftRightArithmetic"] {
            add_check(format!("Op{op} %{result} {a} %shift_{second}"));
        }
        add_check(format!("OpSDiv %{result} {a} %divisor_{second}"));
        // Vulkan leaves these undefined for negative operands.
        for op in ["SRem", "SMod"] {
            add_check(format!("Op{op} %{result} %magnitude_{first} %divisor_{second}"));
        }
        for function in ["SMin", "SMax", "UMin", "UMax"] {
            add_check(format!("OpExtInst %{result} %glsl {function} {a} {b}"));
        }
        if first == second {
            for op in ["SNegate", "Not", "BitCount"] {
                add_check(format!("Op{op} %{result} {a}"));
            }
            for function in ["SAbs", "SSign", "FindILsb", "FindSMsb", "FindUMsb"] {
                add_check(format!("OpExtInst %{result} %glsl {function} {a}"));
            }
            add_check(format!("OpExtInst %{result} %glsl SClamp {a} %minus_nine %u100"));
            add_check(format!("OpExtInst %{result} %glsl UClamp {a} %u100 %minus_nine"));
            add_check(format!("OpConvertFToS %{result} %finite"));
        }
        if first == result {
            add_check(format!("OpBitFieldSExtract %{result} {a} %shift_{second} %u1"));
            add_check(format!("OpBitFieldUExtract %{result} {a} %u1 %shift_{second}"));
        }
        if result == "uint" {
            let ordered =
                ORDERS.iter().flat_map(|order| [format!("S{order}"), format!("U{order}")]);
            for op in ordered.chain(["IEqual".into(), "INotEqual".into()]) {
                add_comparison(&mut source, &format!("Op{op} %bool {a} {b}"));
            }
            for op in ["SToF", "UToF"].iter().filter(|_| first == second) {
                writeln!(
                    source,
                    "%r$ = OpConvert{op} %float {a}; %c$ = OpBitcast %uint %r$; CLOSE %c$"
                )
                .unwrap();
            }
        }
    }
    assert_same_results(source + END);
}

fn add_comparison(source: &mut String, instruction: &str) {
    writeln!(source, "%r$ = {instruction}; %c$ = OpSelect %uint %r$ %u1 %u0; CHECK %c$").unwrap();
}

#[test]
fn float_comparisons_ordered_and_unordered() {
    let mut source = String::new();
    for relation in ORDERS.iter().chain(&["Equal", "NotEqual"]) {
        for ordering in ["Ord", "Unord"] {
            add_comparison(&mut source, &format!("OpF{ordering}{relation} %bool %x %y"));
        }
    }
    assert_same_results(source + END);
}

#[test]
fn instructions_without_glsl_syntax() {
    assert_same_results(include_str!("../shaders/differential/instructions.spvasm").into());
}

#[test]
fn branches_and_phis() {
    assert_same_results(include_str!("../shaders/differential/branches.spvasm").into());
}
