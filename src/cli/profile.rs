//! The `--profile` options that several commands share, and reading the files that they name.

use std::fs::File;
use std::mem::ManuallyDrop;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Args;
use clap::builder::{OsStringValueParser, TypedValueParser};
use indicatif::ProgressStyle;

use super::Session;
use crate::analysis::context::BinaryContext;
use crate::binary::elf::Binary;
use crate::profile::{Profile, ProfileReader};
use crate::symbols::names::printable;

/// A weight stays between this and its inverse, so that counts keep their precision.
const MAX_WEIGHT: f64 = 1e9;

#[derive(Args)]
pub(super) struct ProfileOptions {
    /// A profile of the binary: perf.data, fdata, YAML or pre-aggregated text; `-` is standard input.
    /// Repeat it to merge several
    #[arg(long = "profile", value_name = "FILE[:WEIGHT]", value_parser = WeightedFile::parser())]
    pub profiles: Vec<WeightedFile>,
    /// The binary that ran while the profile was recorded, if that was llvm-bolt's output
    #[arg(long, alias = "optimized", value_name = "FILE", requires = "profiles")]
    pub optimised: Option<PathBuf>,
}

/// A profile on the command line.
#[derive(Clone)]
pub(super) struct WeightedFile {
    path: PathBuf,
    weight: Option<f64>,
}

impl WeightedFile {
    pub fn parser() -> impl TypedValueParser<Value = Self> {
        OsStringValueParser::new().try_map(|argument| Self::parse(argument.into()))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn is_stdin(&self) -> bool {
        self.path == Path::new("-")
    }

    /// Standard input can seek if it is a file.
    fn open(&self) -> std::io::Result<File> {
        match self.is_stdin() {
            true => Ok(std::io::stdin().as_fd().try_clone_to_owned()?.into()),
            false => File::open(&self.path),
        }
    }

    fn add_to(&self, reader: &mut ProfileReader<'_>, session: &Session) -> anyhow::Result<()> {
        let name = if self.is_stdin() {
            "standard input".into()
        } else {
            self.path.display().to_string()
        };
        let opened = self.open().and_then(|file| Ok((file.metadata()?, file)));
        let (metadata, file) = opened.with_context(|| format!("cannot read {name}"))?;
        ensure!(!metadata.is_dir(), "cannot read {name}: it is a folder");
        let style = if metadata.is_file() {
            "{bar:30} {bytes}/{total_bytes} {wide_msg}"
        } else {
            "{bytes} {wide_msg}"
        };
        let bar = session
            .progress(metadata.len() as usize)
            .with_style(ProgressStyle::with_template(style)?);
        let bar = bar.with_message(printable(name.as_bytes()).into_owned());
        reader.add(bar.wrap_read(file), self.weight).context(name)
    }

    /// A file whose own name ends like a weight is that file.
    fn parse(path: PathBuf) -> Result<Self, &'static str> {
        let split = path.to_str().and_then(|text| text.rsplit_once(':'));
        let split = split.and_then(|(file, weight)| Some((file, weight.parse::<f64>().ok()?)));
        match split.filter(|_| !path.exists()) {
            None => Ok(Self { path, weight: None }),
            Some((file, weight)) if (1.0 / MAX_WEIGHT..=MAX_WEIGHT).contains(&weight) => Ok(Self {
                path: file.into(),
                weight: Some(weight),
            }),
            Some(_) => Err("a weight is a number from 1e-9 to 1e9"),
        }
    }
}

impl ProfileOptions {
    pub fn is_given(&self) -> bool {
        !self.profiles.is_empty()
    }

    /// The files that are read, which no output may replace.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let profiles = self.profiles.iter().map(|file| match file.is_stdin() {
            true => Path::new("/dev/stdin"),
            false => file.path(),
        });
        let files = profiles.filter(|path| path.is_file());
        files.chain(self.optimised.as_deref())
    }

    /// The merged profile of `context`'s binary, if any was given.
    pub fn read(
        &self,
        context: &BinaryContext<'_>,
        session: &Session,
    ) -> anyhow::Result<Option<Profile>> {
        self.is_given()
            .then(|| self.read_all(context, session))
            .transpose()
    }

    pub fn read_all(
        &self,
        context: &BinaryContext<'_>,
        session: &Session,
    ) -> anyhow::Result<Profile> {
        let from_stdin = self.profiles.iter().filter(|file| file.is_stdin());
        ensure!(
            from_stdin.count() <= 1,
            "only one profile can come from standard input"
        );
        let binary = self.optimised.as_ref().map(Binary::open).transpose()?;
        let optimised = binary
            .as_ref()
            .map(|binary| session.analyze(binary).map(ManuallyDrop::into_inner));
        let optimised = optimised.transpose()?;
        let mut reader = ProfileReader::new(context);
        if let Some(optimised) = &optimised {
            reader = reader.with_optimised(optimised)?;
        }
        let add = |file: &WeightedFile| file.add_to(&mut reader, session);
        session.time("profile", || self.profiles.iter().try_for_each(add))?;
        let profile = session.time("infer, merge", || reader.finish())?;
        if optimised.is_some() && !profile.sources().iter().any(|it| it.is_of_optimised) {
            log::warn!(
                "no profile is a recording of the optimised binary, so --optimised has no use"
            );
        }
        Ok(profile)
    }
}
