//! Builds the CUDA peer from the sources that this binary carries, so that it needs no checkout.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use anyhow::{Context, Result, anyhow, ensure};
use include_dir::{Dir, File, include_dir};
use tempfile::TempDir;

static SOURCES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/cuda");
const FLAGS: [&str; 3] = ["-O3", "-std=c++17", "-arch=native"];

/// The path of the peer, which is kept beside this binary until the sources, the compiler or
/// the cards change.
pub fn compile() -> Result<PathBuf> {
    let files = files_in(&SOURCES);
    let mut hasher = DefaultHasher::new();
    run(Command::new("nvcc").arg("--version"))?.hash(&mut hasher);
    run(Command::new("nvidia-smi").arg("-L")).ok().hash(&mut hasher);
    files.iter().for_each(|file| (FLAGS, file.path(), file.contents()).hash(&mut hasher));
    let name = format!("bench-cuda-{:016x}{}", hasher.finish(), env::consts::EXE_SUFFIX);
    let program = env::current_exe()?.with_file_name(&name);
    if program.exists() {
        return Ok(program);
    }

    let folder = TempDir::new_in(program.parent().context("this binary is in no folder")?)?;
    SOURCES.extract(&folder)?;
    let nvcc = || {
        let mut command = Command::new("nvcc");
        command.current_dir(&folder).args(FLAGS).arg("-I.");
        command
    };
    let compile_unit = |unit: &Path| {
        let object = unit.with_extension("o");
        run(nvcc().arg("-c").arg(unit).arg("-o").arg(&object)).map(|_| object)
    };
    let units = files.iter().map(|file| file.path());
    let units = units.filter(|path| path.extension().is_some_and(|ending| ending == "cu"));
    let objects = thread::scope(|scope| {
        let jobs = Vec::from_iter(units.map(|unit| scope.spawn(|| compile_unit(unit))));
        let join = jobs.into_iter().map(|job| job.join().map_err(|_| anyhow!("nvcc was lost"))?);
        join.collect::<Result<Vec<_>>>()
    })?;
    run(nvcc().args(objects).arg("-o").arg(&name))?;
    fs::rename(folder.path().join(&name), &program)?;
    Ok(program)
}

fn files_in(folder: &'static Dir<'static>) -> Vec<&'static File<'static>> {
    folder.files().chain(folder.dirs().flat_map(files_in)).collect()
}

/// Runs `command` and returns what it printed.
fn run(command: &mut Command) -> Result<Vec<u8>> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} failed:\n{errors}");
    Ok(output.stdout)
}
