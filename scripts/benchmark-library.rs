//! Times each entry point of the library on one thread: `benchmark-library BIN...`.
//!
//! Unlike the command, it has the system's allocator, and frees what it made.

use std::hint::black_box;
use std::time::Instant;

use boltlite::hashing::Hasher;
use boltlite::icf::Folding;
use boltlite::layout::{Layouts, Options};
use boltlite::preflight::{BoltOptions, Preflight};
use boltlite::verify::Verification;
use boltlite::{Binary, BinaryContext};

const RUNS: usize = 3;

type Job = fn(&BinaryContext<'_>) -> anyhow::Result<()>;

const JOBS: [(&str, Job); 9] = [
    ("BinaryContext::analyze", |it| {
        keep(BinaryContext::analyze(it.binary())?)
    }),
    ("cfg, of every family", |it| {
        leaders(it).try_for_each(|id| keep(it.cfg(id)))
    }),
    ("code, of every family", |it| {
        leaders(it).try_for_each(|id| keep(it.code(id)))
    }),
    ("references", |it| keep(it.references())),
    ("Hasher::hash", |it| {
        let hasher = Hasher::new(it);
        keep(hasher.hash(&hasher.functions()))
    }),
    ("Folding::find", |it| keep(Folding::find(it))),
    ("Preflight::predict", |it| {
        keep(Preflight::predict(it, &BoltOptions::default()))
    }),
    ("Verification::of", |it| {
        keep(Verification::of(it, it.binary())?)
    }),
    ("Layouts::analyze", |it| {
        keep(Layouts::analyze(it, Options::default())?)
    }),
];

fn keep<T>(result: T) -> anyhow::Result<()> {
    black_box(result);
    Ok(())
}

fn leaders(context: &BinaryContext<'_>) -> impl Iterator<Item = boltlite::FunctionId> {
    let leaders = context.functions().filter(|it| it.leader().id() == it.id());
    leaders.map(|it| it.id())
}

fn median_milliseconds(job: Job, context: &BinaryContext<'_>) -> anyhow::Result<u128> {
    let mut times = [0; RUNS];
    for time in &mut times {
        let start = Instant::now();
        job(context)?;
        *time = start.elapsed().as_millis();
    }
    times.sort_unstable();
    Ok(times[RUNS / 2])
}

fn main() -> anyhow::Result<()> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1);
    pool.use_current_thread().build_global()?;
    for path in std::env::args_os().skip(1) {
        let binary = Binary::open(path)?;
        let context = BinaryContext::analyze(&binary)?;
        println!("{}", binary.path().display());
        for (name, job) in JOBS {
            println!("{:>8} ms  {name}", median_milliseconds(job, &context)?);
        }
    }
    Ok(())
}
