//! What every subcommand gets: threads, logs, colour, progress and timings.

use std::io::{self, BufWriter, Write};
use std::mem::ManuallyDrop;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anstream::AutoStream;
use anyhow::Context;
use clap::ColorChoice;
use indicatif::{ProgressBar, ProgressStyle};
use log::LevelFilter;

use super::GlobalOptions;
use super::output::StdoutFailed;
use super::profile::ProfileOptions;
use crate::analysis::checks::Severity;
use crate::analysis::context::BinaryContext;
use crate::binary::elf::Binary;
use crate::report::execution::Execution;
use crate::report::text::severity_style;
use crate::symbols::names;

/// More threads than this only cost memory.
const MAX_THREADS: usize = 256;

type Styled = BufWriter<AutoStream<Box<dyn Write>>>;

pub(super) struct Session {
    options: GlobalOptions,
}

impl Session {
    pub fn start(options: GlobalOptions) -> Self {
        let level = match options.verbose {
            0 => LevelFilter::Warn,
            1 => LevelFilter::Info,
            2 => LevelFilter::Debug,
            _ => LevelFilter::Trace,
        };
        let session = Self { options };
        let mut logger = env_logger::Builder::new();
        match std::env::var("RUST_LOG") {
            Ok(filters) => logger.parse_filters(&filters),
            Err(_) => logger
                .filter_level(LevelFilter::Off)
                .filter_module("boltlite", level)
                .format_target(false),
        };
        logger.format_timestamp(None);
        logger.write_style(session.colour().into()).init();
        session
    }

    pub fn in_pool<T: Send>(
        &self,
        work: impl FnOnce() -> anyhow::Result<T> + Send,
    ) -> anyhow::Result<T> {
        let threads = self.options.threads.map_or(0, NonZeroUsize::get);
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads.min(MAX_THREADS))
            .use_current_thread()
            .build();
        pool.context("cannot start threads")?.install(work)
    }

    fn colour(&self) -> anstream::ColorChoice {
        match self.options.color {
            ColorChoice::Auto => anstream::ColorChoice::Auto,
            ColorChoice::Always => anstream::ColorChoice::Always,
            ColorChoice::Never => anstream::ColorChoice::Never,
        }
    }

    /// Runs `write` on standard output, and drops styles unless colour is wanted.
    pub fn print_styled(
        &self,
        write: impl FnOnce(&mut Styled) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        let mut out = self.styled_stdout();
        write(&mut out)
            .and_then(|()| out.flush())
            .context(StdoutFailed)
    }

    /// Whether standard output gets styles.
    pub fn has_colour(&self) -> bool {
        self.stdout_colour() != anstream::ColorChoice::Never
    }

    fn stdout_colour(&self) -> anstream::ColorChoice {
        match self.colour() {
            anstream::ColorChoice::Auto => AutoStream::choice(&io::stdout()),
            chosen => chosen,
        }
    }

    fn styled_stdout(&self) -> Styled {
        // Dropping styles cuts the text into pieces, and standard output would flush each line.
        let pieces: Box<dyn Write> =
            Box::new(BufWriter::with_capacity(1 << 16, io::stdout().lock()));
        BufWriter::with_capacity(1 << 16, AutoStream::new(pieces, self.stdout_colour()))
    }

    /// Writes a line to standard error. If even that fails, there is nowhere to say so.
    pub fn say(&self, line: std::fmt::Arguments<'_>) {
        let mut stream = AutoStream::new(io::stderr().lock(), self.colour());
        let _ = writeln!(stream, "{line}");
    }

    pub fn report_error(&self, error: &anyhow::Error) {
        let (style, text) = (severity_style(Severity::Error), format!("{error:#}"));
        let lines: Vec<_> = text
            .lines()
            .map(|line| names::printable(line.as_bytes()))
            .collect();
        self.say(format_args!("{style}error{style:#}: {}", lines.join("\n")));
    }

    /// A bar on standard error, shown only on a terminal and cleared when dropped.
    pub fn progress(&self, steps: usize) -> ProgressBar {
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}")
            .expect("the template is valid");
        ProgressBar::new(steps as u64)
            .with_style(style)
            .with_finish(indicatif::ProgressFinish::AndClear)
    }

    /// Runs the analysis, and prints its timings if they are wanted. The result is not freed unless
    /// the caller asks: most commands end with it, and freeing it piece by piece takes a while.
    pub fn analyze<'a>(
        &self,
        binary: &'a Binary,
    ) -> anyhow::Result<ManuallyDrop<BinaryContext<'a>>> {
        let context = BinaryContext::analyze(binary)?;
        for &(stage, time) in context.timings().stages() {
            self.report_time(stage, time);
        }
        Ok(ManuallyDrop::new(context))
    }

    /// The profile that the options name, if any, with its sums.
    pub fn execution(
        &self,
        options: &ProfileOptions,
        context: &BinaryContext<'_>,
    ) -> anyhow::Result<Option<Execution>> {
        let profile = options.read(context, self)?;
        Ok(profile.map(|it| self.time("sum counts", || Execution::new(context, it))))
    }

    /// Runs a later stage, and prints its time if that is wanted.
    pub fn time<T>(&self, stage: &str, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.report_time(stage, start.elapsed());
        result
    }

    fn report_time(&self, stage: &str, time: Duration) {
        if self.options.timings {
            let milliseconds = time.as_secs_f64() * 1e3;
            self.say(format_args!("{stage:>16} {milliseconds:9.2} ms"));
        }
    }
}
