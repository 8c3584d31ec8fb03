//! Reads the user's matrix.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use sprs::io::{IoError, read_matrix_market_from_bufread as parse};
use sprs::{CsMatI, TriMatI};

use super::LinearSystem;

impl LinearSystem {
    /// A system with the matrix of a Matrix Market coordinate file, real or integer.
    ///
    /// The matrix is scaled to a unit diagonal, which keeps any units within single precision.
    pub fn open(path: &Path) -> Result<Self> {
        let read = || Self::from_matrix_market(&std::fs::read(path)?);
        read().with_context(|| format!("cannot use {}", path.display()))
    }

    /// As [`open`](Self::open), given the file's contents.
    pub fn from_matrix_market(bytes: &[u8]) -> Result<Self> {
        let text = screen(&encoding_rs::UTF_8.decode(bytes).0)?;
        let matrix: CsMatI<f64, u32> = match parse(&mut text.as_bytes()) {
            Err(IoError::MismatchedMatrixMarketRead(..)) => {
                let integers: TriMatI<i64, u32> = parse(&mut text.as_bytes())
                    .context("the entries must be real numbers or integers")?;
                integers.to_csr().map(|&value| value as f64)
            }
            reals => reals?.to_csr(),
        };
        Ok(Self::with_matrix(scale_to_unit_diagonal(&matrix)?))
    }
}

/// Drops comments and blank lines, and refuses by line number what would make `sprs` panic, hang
/// or stop reading early.
fn screen(text: &str) -> Result<String> {
    let mut lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty());
    let banner = lines.next().map_or("", |(_, line)| line);
    let banner = Vec::from_iter(banner.split_whitespace()).join(" ").to_lowercase();
    ensure!(
        banner.starts_with("%%matrixmarket matrix coordinate"),
        "the file must start with `%%MatrixMarket matrix coordinate`"
    );
    let lines = Vec::from_iter(lines.filter(|(_, line)| !line.starts_with('%')));
    let ((number, size), entries) = lines.split_first().context("the size line is missing")?;
    let numbers = |line: &str| -> Option<Vec<f64>> {
        line.split_whitespace().map(|word| word.parse().ok()).collect()
    };

    let Some(&[rows, columns, count]) = numbers(size).as_deref() else {
        bail!("line {number}: expected `ROWS COLUMNS ENTRIES`, found {size:?}");
    };
    let found = entries.len() as f64;
    ensure!(
        rows == columns && rows > 0.0,
        "the matrix is {rows} × {columns}; it must be square and not empty"
    );
    ensure!(found == count, "line {number} promises {count} entries, but {found} follow");
    ensure!(count >= rows, "{count} entries cannot fill the diagonal of {rows} rows");
    for (number, entry) in entries {
        let inside = |index| (1.0..=rows).contains(&index);
        ensure!(
            matches!(numbers(entry).as_deref(), Some(&[i, j, value]) if inside(i) && inside(j) && value.is_finite()),
            "line {number}: expected `ROW COLUMN VALUE` with indices from 1 to {rows}, found {entry:?}"
        );
    }
    Ok(lines.iter().fold(banner, |text, (_, line)| text + "\n" + line))
}

fn scale_to_unit_diagonal(matrix: &CsMatI<f64, u32>) -> Result<CsMatI<f32, u32>> {
    let entry = |i, j| matrix.get(i, j).copied().unwrap_or(0.0);
    if let Some(i) = (0..matrix.rows()).find(|&i| entry(i, i) <= 0.0) {
        bail!(
            "the matrix is not positive definite: row {} has {} on the diagonal",
            i + 1,
            entry(i, i)
        );
    }
    let mut scaled = TriMatI::<f32, u32>::new(matrix.shape());
    for (&value, (i, j)) in matrix {
        let (i, j) = (i as usize, j as usize);
        let unit = entry(i, i).sqrt() * entry(j, j).sqrt();
        let mirror = entry(j, i);
        ensure!(
            (value - mirror).abs() <= 1e-7 * unit,
            "the matrix is not symmetric: ({row}, {column}) is {value}, but ({column}, {row}) is {mirror}",
            row = i + 1,
            column = j + 1,
        );
        scaled.add_triplet(i, j, (value / unit) as f32);
    }
    Ok(scaled.to_csr())
}
