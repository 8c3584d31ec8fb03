//! Copies and fills, as launches of the kernels in `transfer.wgsl`.

use std::ops::Range;

use naga::Scalar;

use super::{Library, buffer, value};
use crate::Result;
use crate::buffer::{Element, Value, View, overlap};
use crate::call::Call;
use crate::command::{Argument, Region};
use crate::target::Target;

const SOURCE: &str = include_str!("transfer.wgsl");
static U32: Library = Library::new("alias Item = u32;", SOURCE);
static I32: Library = Library::new("alias Item = i32;", SOURCE);
static F32: Library = Library::new("alias Item = f32;", SOURCE);
static WIDE: Library = Library::new("alias Item = vec4u;", SOURCE);

/// From this size on, a lane moves 16 bytes, which it takes to reach the memory's full speed.
const WIDE_BYTES: u64 = 1 << 20;

/// The kernels for whole-word `views`, and the type that they move. Keeping the buffer's own
/// scalar type lets the optimiser hand the values to a neighbouring kernel in registers.
fn flat_library(views: &[&View]) -> (&'static Library, Element) {
    let is_wide =
        |view: &&View| view.size >= WIDE_BYTES && (view.offset | view.size).is_multiple_of(16);
    match views[0].element.scalar {
        _ if views.iter().all(is_wide) => (&WIDE, Element::of::<[u32; 4]>()),
        Some(Scalar::F32) => (&F32, Element::of::<f32>()),
        Some(Scalar::I32) => (&I32, Element::of::<i32>()),
        _ => (&U32, Element::of::<u32>()),
    }
}

/// Splits `size` bytes into pieces that can be bound, each a whole number of `unit`s.
fn pieces(size: u64, unit: u32, target: &Target) -> impl Iterator<Item = Range<u64>> {
    let unit = u64::from(unit) * 16;
    let step = (target.limits.binding_bytes / 2 / unit).max(1) * unit;
    (0..size.div_ceil(step)).map(move |index| index * step..size.min((index + 1) * step))
}

pub(crate) fn fill(dst: &View, pattern: &Value, target: &Target) -> Result<Vec<Call>> {
    let period = pattern.bytes.len();
    let repeated = |bytes| pattern.bytes.iter().copied().cycle().take(bytes).collect();
    let word = Value { bytes: repeated(4), element: Element::of::<u32>() };
    let is_one_word = pattern.bytes.iter().cycle().take(period * 4).eq(word
        .bytes
        .iter()
        .cycle()
        .take(period * 4));
    let piece = |bytes| {
        let dst = dst.part(bytes);
        if is_one_word && dst.is_whole_words() {
            let (library, element) = flat_library(&[&dst]);
            let item = Value { bytes: repeated(element.size as usize), element };
            let dst = dst.retyped(element);
            let arguments = [("dst", buffer(&dst)), ("value", Argument::Value(item))];
            return library.call("fill", [dst.count() as u32, 1, 1], arguments, target);
        }
        let words = Value { bytes: repeated(period.next_multiple_of(4)), element: word.element };
        let source =
            Source { words: Argument::Value(words), start: 0, period: Some(period as u64) };
        strided(source, &dst, &Rows::single(dst.size), &Rows::single(dst.size), target)
    };
    pieces(dst.size, pattern.element.size, target).map(piece).collect()
}

pub(crate) fn copy(
    src: &View,
    dst: &View,
    region: Option<&Region>,
    target: &Target,
) -> Result<Vec<Call>> {
    let Some(region) = region else {
        src.check_like(dst)?;
        check_disjoint((src, &Rows::single(src.size)), (dst, &Rows::single(dst.size)))?;
        let piece = |bytes: Range<u64>| flat_copy(src.part(bytes.clone()), dst.part(bytes), target);
        return pieces(src.size, 1, target).map(piece).collect();
    };
    if region.size.contains(&0) {
        return Ok(Vec::new());
    }
    let from = Rows::new(src, region.size, region.src_pitch)?;
    let to = Rows::new(dst, region.size, region.dst_pitch)?;
    check_disjoint((src, &from), (dst, &to))?;
    let source = Source::of(&src.part(0..from.span()));
    Ok(vec![strided(source, &dst.part(0..to.span()), &from, &to, target)?])
}

fn flat_copy(src: View, dst: View, target: &Target) -> Result<Call> {
    if !(src.is_whole_words() && dst.is_whole_words()) {
        let row = Rows::single(src.size);
        return strided(Source::of(&src), &dst, &row, &row, target);
    }
    let (library, element) = flat_library(&[&src, &dst]);
    let (src, dst) = (src.retyped(element), dst.retyped(element));
    let arguments = [("src", buffer(&src)), ("dst", buffer(&dst))];
    library.call("copy", [src.count() as u32, 1, 1], arguments, target)
}

/// The rows of a box, in bytes. They are in order and do not overlap.
struct Rows {
    width: u64,
    counts: [u64; 2],
    pitch: [u64; 2],
}

impl Rows {
    fn single(width: u64) -> Self {
        Self { width, counts: [1, 1], pitch: [0, 0] }
    }

    fn new(view: &View, size: [usize; 3], pitch: [usize; 2]) -> Result<Self> {
        let mut span = size[0] as u128;
        let mut used_pitch = [0; 2];
        for (axis, noun) in ["row", "plane"].into_iter().enumerate() {
            let (count, pitch) = (size[axis + 1] as u128, pitch[axis]);
            if count > 1 {
                if (pitch as u128) < span {
                    refuse!(
                        Range,
                        "a {noun} spans {span} elements of {view}, but its pitch is {pitch}"
                    );
                }
                span = span.saturating_add((count - 1) * pitch as u128);
                used_pitch[axis] = pitch as u64;
            }
        }
        let count = view.count();
        if span > count.into() {
            refuse!(Range, "the region {size:?} spans {span} elements, but {view} has {count}");
        }
        let item = u64::from(view.element.size);
        let counts = [size[1] as u64, size[2] as u64];
        Ok(Self { width: size[0] as u64 * item, counts, pitch: used_pitch.map(|n| n * item) })
    }

    fn span(&self) -> u64 {
        self.width + (self.counts[0] - 1) * self.pitch[0] + (self.counts[1] - 1) * self.pitch[1]
    }

    fn each(&self, offset: u64) -> impl Iterator<Item = Range<u64>> {
        (0..self.counts[0] * self.counts[1]).map(move |index| {
            let (row, plane) = (index % self.counts[0], index / self.counts[0]);
            let start = offset + row * self.pitch[0] + plane * self.pitch[1];
            start..start + self.width
        })
    }
}

fn check_disjoint((src, from): (&View, &Rows), (dst, to): (&View, &Rows)) -> Result<()> {
    if !src.overlaps(dst) {
        return Ok(());
    }
    let mut written = to.each(dst.offset).peekable();
    for row in from.each(src.offset) {
        while written.next_if(|other| other.end <= row.start).is_some() {}
        if written.peek().is_some_and(|other| overlap(other, &row)) {
            refuse!(Range, "the copy's source ({src}) and destination ({dst}) overlap");
        }
    }
    Ok(())
}

/// Words to read, from the byte `start` on, repeating after `period` bytes.
struct Source {
    words: Argument,
    start: u64,
    period: Option<u64>,
}

impl Source {
    fn of(view: &View) -> Self {
        Self { words: buffer(&view.widened()), start: view.offset % 4, period: None }
    }
}

fn strided(source: Source, dst: &View, from: &Rows, to: &Rows, target: &Target) -> Result<Call> {
    let shape = [
        source.start,
        from.pitch[0],
        from.pitch[1],
        dst.offset % 4,
        to.pitch[0],
        to.pitch[1],
        to.width,
        source.period.unwrap_or(to.width),
    ];
    let (entry, variable, unit, lanes) = if shape.iter().all(|bytes| bytes % 4 == 0) {
        ("move_words", "dst_words", 4, to.width / 4)
    } else {
        ("move_bytes", "dst_bytes", 1, to.width.div_ceil(4) + 1)
    };
    // Whatever these casts cut short is too large to bind, and is refused for that.
    let arguments = [
        ("shape", value(shape.map(|bytes| (bytes / unit) as u32))),
        ("src_words", source.words),
        (variable, buffer(&dst.widened())),
    ];
    let size = [lanes, to.counts[0], to.counts[1]].map(|count| count.min(u32::MAX.into()) as u32);
    U32.call(entry, size, arguments, target)
}
