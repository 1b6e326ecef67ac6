//! The `--profile` options that several commands share, and reading the files that they name.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Args;
use clap::builder::{OsStringValueParser, TypedValueParser};

use super::Session;
use crate::analysis::context::BinaryContext;
use crate::profile::Profile;

#[allow(dead_code)]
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

    /// A file whose own name ends like a weight is that file.
    fn parse(path: PathBuf) -> Result<Self, &'static str> {
        let split = path.to_str().and_then(|text| text.rsplit_once(':'));
        let split = split.and_then(|(file, weight)| Some((file, weight.parse::<f64>().ok()?)));
        match split.filter(|_| !path.exists()) {
            None => Ok(Self { path, weight: None }),
            Some((file, weight)) if weight > 0.0 && weight.is_finite() => Ok(Self {
                path: file.into(),
                weight: Some(weight),
            }),
            Some(_) => Err("a weight is a number above 0"),
        }
    }
}

#[allow(dead_code)]
impl ProfileOptions {
    pub fn is_given(&self) -> bool {
        !self.profiles.is_empty()
    }

    /// The files that are read, which no output may replace.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let profiles = self.profiles.iter().map(|file| file.path.as_path());
        (profiles.filter(|path| *path != "-")).chain(self.optimised.as_deref())
    }

    /// The merged profile of `context`'s binary, if any was given.
    pub fn read(
        &self,
        context: &BinaryContext<'_>,
        session: &Session,
    ) -> anyhow::Result<Option<Profile>> {
        let Some(file) = self.profiles.first() else {
            return Ok(None);
        };
        ensure!(
            self.profiles.len() == 1 && file.weight.is_none() && self.optimised.is_none(),
            "merging, weights and --optimised are not built yet"
        );
        read(&file.path, context, session).map(Some)
    }
}

pub(super) fn read(
    path: &Path,
    context: &BinaryContext<'_>,
    session: &Session,
) -> anyhow::Result<Profile> {
    let mut text = Vec::new();
    if path == "-" {
        std::io::stdin().read_to_end(&mut text)
    } else {
        std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut text))
    }
    .with_context(|| format!("cannot read {}", path.display()))?;
    session
        .time("profile", || Profile::read(&text, context))
        .with_context(|| path.display().to_string())
}
