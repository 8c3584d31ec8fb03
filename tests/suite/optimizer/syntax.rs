//! A small language of kernels, which is both printed as WGSL and run on the CPU.

use std::fmt::{self, Display, Formatter};

/// An array that a kernel can index. It reads `A` and `B`, and may write the others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Slot {
    A,
    B,
    Y,
    Z,
    /// In local memory, with a word for each lane.
    Tile,
}

pub const BOUND_SLOTS: [Slot; 4] = [Slot::A, Slot::B, Slot::Y, Slot::Z];

/// What a bound array holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Element {
    Word,
    Atomic,
    Pair,
    Record,
    /// Has a word of padding.
    Triple,
    /// Words that follow a header.
    Tailed,
}

impl Element {
    pub fn stride(self) -> u32 {
        self.fields().next_power_of_two()
    }

    pub fn fields(self) -> u32 {
        match self {
            Self::Word | Self::Atomic | Self::Tailed => 1,
            Self::Pair | Self::Record => 2,
            Self::Triple => 3,
        }
    }

    pub fn header(self) -> u32 {
        u32::from(self == Self::Tailed)
    }

    fn item(self) -> &'static str {
        match self {
            Self::Word | Self::Tailed => "u32",
            Self::Atomic => "atomic<u32>",
            Self::Pair => "vec2u",
            Self::Record => "Record",
            Self::Triple => "vec3u",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Id {
    Global,
    Local,
    Group,
    Groups,
}

/// Uniform words: one that only stirs the data, a row's width, a time step and a place.
pub const ARGUMENTS: [&str; 4] = ["salt", "width", "time", "spot"];
/// The last is private, and the others belong to the entry point.
pub const VARIABLES: [&str; 5] = ["v", "i", "j", "t", "p"];
pub const PRIVATE_START: u32 = 5;

#[derive(Clone, Debug)]
pub enum Expr {
    Const(u32),
    Id(Id, usize),
    Lane,
    Argument(usize),
    Variable(usize),
    Len(Slot),
    /// A field of an element.
    Load(Slot, Box<Expr>, u32),
    /// The value in the lane whose number differs in its lowest bit.
    Partner(Box<Expr>),
    /// WGSL with `$0` and so on for the operands, and the same in Rust. Truth is 1.
    Apply(&'static str, fn([u32; 3]) -> u32, Vec<Expr>),
}

pub const X: Expr = Expr::Id(Id::Global, 0);
pub const Y: Expr = Expr::Id(Id::Global, 1);
pub const GROUP: Expr = Expr::Id(Id::Group, 0);
pub const GROUPS: Expr = Expr::Id(Id::Groups, 0);
pub const LANE: Expr = Expr::Lane;
pub const WIDTH: Expr = Expr::Argument(1);
pub const TIME: Expr = Expr::Argument(2);
pub const SPOT: Expr = Expr::Argument(3);
pub const V: Expr = Expr::Variable(0);
pub const I: Expr = Expr::Variable(1);
pub const J: Expr = Expr::Variable(2);
pub const T: Expr = Expr::Variable(3);
pub const P: Expr = Expr::Variable(4);

impl From<u32> for Expr {
    fn from(value: u32) -> Self {
        Self::Const(value)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $text:literal $apply:expr;)*) => {$(
        impl<R: Into<Expr>> std::ops::$trait<R> for Expr {
            type Output = Expr;
            fn $method(self, right: R) -> Expr {
                Expr::Apply($text, |[a, b, _]| $apply(a, b), vec![self, right.into()])
            }
        }
    )*};
}

operators! {
    Add add "($0 + $1)" u32::wrapping_add;
    Sub sub "($0 - $1)" u32::wrapping_sub;
    Mul mul "($0 * $1)" u32::wrapping_mul;
    Div div "($0 / $1)" u32::wrapping_div;
    Rem rem "($0 % $1)" u32::wrapping_rem;
    Shl shl "($0 << $1)" u32::wrapping_shl;
    Shr shr "($0 >> $1)" u32::wrapping_shr;
    BitAnd bitand "($0 & $1)" std::ops::BitAnd::bitand;
    BitOr bitor "($0 | $1)" std::ops::BitOr::bitor;
    BitXor bitxor "($0 ^ $1)" std::ops::BitXor::bitxor;
}

macro_rules! functions {
    ($($name:ident($first:ident $(, $operand:ident)*) $text:literal $value:expr;)*) => {
        impl Expr {$(
            pub fn $name(self $(, $operand: impl Into<Expr>)*) -> Expr {
                let operands = vec![self $(, $operand.into())*];
                Expr::Apply($text, |[$first, $($operand,)* ..]| u32::from($value), operands)
            }
        )*}
    };
}

functions! {
    below(a, b) "($0 < $1)" a < b;
    at_most(a, b) "($0 <= $1)" a <= b;
    above(a, b) "($0 > $1)" a > b;
    at_least(a, b) "($0 >= $1)" a >= b;
    equals(a, b) "($0 == $1)" a == b;
    differs(a, b) "($0 != $1)" a != b;
    signed_below(a, b) "(i32($0) < i32($1))" (a as i32) < b as i32;
    and(a, b) "($0 && $1)" a & b;
    or(a, b) "any(vec2($0, $1))" a | b;
    negated(a) "(!$0)" a ^ 1;
    choose(test, yes, no) "select($2, $1, $0)" if test == 1 { yes } else { no };
    min(a, b) "min($0, $1)" a.min(b);
    max(a, b) "max($0, $1)" a.max(b);
    clamped(a, top) "u32(clamp(i32($0), 0, i32($1)))" (a as i32).max(0).min(top as i32) as u32;
    magnitude(a) "u32(abs(i32($0)))" (a as i32).unsigned_abs();
    halved(a) "u32(i32($0) >> 1u)" (a as i32 >> 1) as u32;
    swizzled(a, _other) "(vec2u($1, $0) + vec2u(1u, 0u)).yx.x" a;
    lesser(a, b) "lesser($0, $1)" a.min(b);
    counted_up(a, steps) "counted_up($0, $1)" a.wrapping_add(steps);
    next_multiple_of_four(a) "next_multiple_of_four($0)" a.wrapping_add(3) & !3;
    switched(selector, a, b) "switched($0, $1, $2)" if selector % 3 == 0 { a } else { b };
    picked(selector, a, b) "picked($0, $1, $2)" if selector & 1 == 0 { a } else { b };
    stirred(a, b) "($0 * 2654435761u + ($0 >> 15u) + $1)"
        a.wrapping_mul(2_654_435_761).wrapping_add(a >> 15).wrapping_add(b);
}

#[derive(Clone, Debug)]
pub enum Stmt {
    /// Assigns to a variable.
    Set(Expr, Expr),
    /// Writes one field, or else each field with the value plus its number. An atomic is added to.
    Store {
        slot: Slot,
        index: Expr,
        field: Option<u32>,
        value: Expr,
    },
    If(Expr, Vec<Stmt>),
    /// Counts `J` up from `start` to below `end`.
    For {
        start: Expr,
        end: Expr,
        step: Expr,
        body: Vec<Stmt>,
    },
    Barrier,
    Return,
}

pub fn load(slot: Slot, index: impl Into<Expr>) -> Expr {
    Expr::Load(slot, Box::new(index.into()), 0)
}

pub fn store(slot: Slot, index: impl Into<Expr>, value: Expr) -> Stmt {
    Stmt::Store { slot, index: index.into(), field: None, value }
}

/// Makes `V` depend on `value`.
pub fn stir(value: Expr) -> Stmt {
    Stmt::Set(V, V.stirred(value))
}

pub fn leave_if(test: Expr) -> Stmt {
    Stmt::If(test, vec![Stmt::Return])
}

pub fn count_to(end: impl Into<Expr>, body: Vec<Stmt>) -> Stmt {
    Stmt::For { start: 0.into(), end: end.into(), step: 1.into(), body }
}

#[derive(Debug)]
pub struct Kernel {
    pub group: [u32; 2],
    /// The invocations that it is meant for.
    pub size: [u32; 2],
    pub elements: [Element; 4],
    pub body: Vec<Stmt>,
}

/// The name of every generated entry point.
pub const ENTRY: &str = "generated";

impl Kernel {
    pub fn element(&self, slot: Slot) -> Element {
        self.elements.get(slot as usize).copied().unwrap_or(Element::Word)
    }

    pub fn lanes(&self) -> u32 {
        self.group[0] * self.group[1]
    }

    pub fn uses(&self, slot: Slot) -> bool {
        let name = format!("{slot:?}");
        self.block(&self.body).split(|c: char| !c.is_alphanumeric()).any(|word| word == name)
    }

    fn array(&self, slot: Slot) -> String {
        format!("{slot:?}{}", if self.element(slot) == Element::Tailed { ".items" } else { "" })
    }

    fn place(&self, slot: Slot, index: &Expr, field: Option<u32>) -> String {
        let field = match (self.element(slot), field) {
            (Element::Pair | Element::Triple, Some(field)) => [".x", ".y", ".z"][field as usize],
            (Element::Record, Some(field)) => [".lo", ".hi"][field as usize],
            _ => "",
        };
        format!("{}[{}]{field}", self.array(slot), self.expr(index))
    }

    fn expr(&self, expr: &Expr) -> String {
        match expr {
            Expr::Const(value) => format!("{value}u"),
            Expr::Id(id, axis) => format!("{id:?}Id.{}", ["x", "y"][*axis]),
            Expr::Lane => "LaneId".to_owned(),
            Expr::Argument(index) => ARGUMENTS[*index].to_owned(),
            Expr::Variable(index) => VARIABLES[*index].to_owned(),
            Expr::Len(slot) => format!("arrayLength(&{})", self.array(*slot)),
            Expr::Load(slot, index, field) => self.place(*slot, index, Some(*field)),
            Expr::Partner(value) => format!("subgroupShuffleXor({}, 1u)", self.expr(value)),
            Expr::Apply(text, _, operands) => {
                operands.iter().enumerate().fold((*text).to_owned(), |text, (number, operand)| {
                    text.replace(&format!("${number}"), &self.expr(operand))
                })
            }
        }
    }

    fn block(&self, block: &[Stmt]) -> String {
        let line = |statement: &Stmt| match statement {
            Stmt::Set(variable, value) => {
                format!("{} = {};", self.expr(variable), self.expr(value))
            }
            Stmt::Store { slot, index, field, value } => {
                let (element, value) = (self.element(*slot), self.expr(value));
                let place = self.place(*slot, index, *field);
                let fields =
                    Vec::from_iter((0..element.fields()).map(|n| format!("{value} + {n}u")));
                match (element, field) {
                    (Element::Atomic, _) => format!("atomicAdd(&{place}, {value});"),
                    (_, Some(_)) => format!("{place} = {value};"),
                    (_, None) => format!("{place} = {}({});", element.item(), fields.join(", ")),
                }
            }
            Stmt::If(test, body) => format!("if {} {{\n{}}}", self.expr(test), self.block(body)),
            Stmt::For { start, end, step, body } => {
                let [start, end, step] = [start, end, step].map(|expr| self.expr(expr));
                format!("for (j = {start}; j < {end}; j += {step}) {{\n{}}}", self.block(body))
            }
            Stmt::Barrier => "workgroupBarrier();".to_owned(),
            Stmt::Return => "return;".to_owned(),
        };
        block.iter().map(|statement| line(statement) + "\n").collect()
    }
}

/// The kernel as WGSL, less the helpers that it calls.
impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (binding, slot) in BOUND_SLOTS.into_iter().enumerate() {
            let access = if binding < 2 { "read" } else { "read_write" };
            let ty = match self.element(slot) {
                Element::Tailed => "Tailed".to_owned(),
                element => format!("array<{}>", element.item()),
            };
            writeln!(f, "@group(0) @binding({binding}) var<storage, {access}> {slot:?}: {ty};")?;
        }
        for (binding, name) in ARGUMENTS.iter().enumerate() {
            writeln!(f, "@group(1) @binding({binding}) var<uniform> {name}: u32;")?;
        }
        writeln!(f, "var<workgroup> Tile: array<u32, {}>;", self.lanes())?;
        writeln!(f, "var<private> p = {PRIVATE_START}u;")?;
        let (body, [width, height]) = (self.block(&self.body), self.group);
        // A built-in that is merely declared already limits what the optimiser may do.
        let builtins = [
            ("global_invocation_id", "GlobalId", "vec3u"),
            ("local_invocation_id", "LocalId", "vec3u"),
            ("workgroup_id", "GroupId", "vec3u"),
            ("num_workgroups", "GroupsId", "vec3u"),
            ("local_invocation_index", "LaneId", "u32"),
        ];
        writeln!(f, "@compute @workgroup_size({width}, {height}) fn {ENTRY}(")?;
        for (builtin, name, ty) in builtins.iter().filter(|(_, name, _)| body.contains(name)) {
            writeln!(f, "@builtin({builtin}) {name}: {ty},")?;
        }
        writeln!(f, ") {{\nvar v = salt; var i: u32; var j: u32; var t: u32;\n{body}}}")
    }
}
