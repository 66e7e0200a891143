//! Flags that several commands share.

use std::{
    io::IsTerminal,
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use anyhow::{Context, Result};
use bucketworks_client::{
    Check, Client, ConnectOptions, Error, Group, PointEncoding, Priority, Progress, Reason,
    VerifyKey, blocking,
};
use bucketworks_provers::{KeyFile, PointFile, PointFormat, PointOptions};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use strum::VariantArray;

use crate::security::{read_pem, read_text};

/// Parses one of these values, and lists them in the help.
pub(crate) fn one_of<T>(values: impl IntoIterator<Item = T>) -> impl TypedValueParser<Value = T>
where
    T: Clone
        + Send
        + Sync
        + 'static
        + Into<&'static str>
        + FromStr<Err: std::error::Error + Send + Sync>,
{
    PossibleValuesParser::new(values.into_iter().map(Into::<&str>::into))
        .try_map(|name| name.parse::<T>())
}

pub(crate) fn variant<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantArray
        + Copy
        + Send
        + Sync
        + Into<&'static str>
        + FromStr<Err: std::error::Error + Send + Sync>,
{
    one_of(T::VARIANTS.iter().copied())
}

#[derive(clap::Args)]
pub(crate) struct Server {
    /// The coordinator, or several of one cluster separated by commas. Every address of a name is used
    #[arg(
        long,
        value_name = "URL",
        env = "BUCKETWORKS_SERVER",
        default_value = "http://127.0.0.1:7400",
        global = true
    )]
    server: String,
    /// A file that holds a bearer token. BUCKETWORKS_TOKEN may hold the token itself
    #[arg(long, value_name = "FILE", env = "BUCKETWORKS_TOKEN_FILE", global = true)]
    token_file: Option<PathBuf>,
    /// Trust this CA, in PEM, instead of the system's
    #[arg(long, value_name = "FILE", env = "BUCKETWORKS_CA", global = true)]
    ca: Option<PathBuf>,
    /// Give up connecting, or a call, after this long. The cluster gives the call up too
    #[arg(long, value_name = "SECONDS", env = "BUCKETWORKS_TIMEOUT", global = true, value_parser = seconds)]
    timeout: Option<Duration>,
    /// How often a call is made again if the cluster is unavailable or overloaded
    #[arg(long, value_name = "N", env = "BUCKETWORKS_RETRIES", global = true, default_value_t = ConnectOptions::default().retries)]
    retries: u32,
    /// How urgent the jobs are. One above the token's ceiling is lowered to it
    #[arg(long, env = "BUCKETWORKS_PRIORITY", global = true, default_value_t, value_parser = variant::<Priority>(), ignore_case = true)]
    priority: Priority,
    /// Send short scalars in less room. The length of the traffic then depends on the scalars
    #[arg(long, value_name = "true|false", env = "BUCKETWORKS_PACK_SCALARS", global = true, default_value = "true", action = clap::ArgAction::Set, value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    pack_scalars: bool,
    /// A secret key with which to verify every sum of the cluster. `bases add` and `prove` tag their points for it, and create the file if it is missing
    #[arg(long, value_name = "FILE", env = "BUCKETWORKS_VERIFY_KEY", global = true)]
    verify_key: Option<PathBuf>,
}

pub(crate) fn seconds(text: &str) -> Result<Duration> {
    // A century is as good as for ever, and the clock overflows if a much longer time is added to it.
    const LONGEST: Duration = Duration::from_secs(u32::MAX as u64);
    Ok(Duration::try_from_secs_f64(text.parse()?)?.min(LONGEST))
}

impl Server {
    /// The files that these flags read.
    pub(crate) fn files(&self) -> impl Iterator<Item = &Path> {
        [&self.token_file, &self.ca, &self.verify_key].into_iter().filter_map(Option::as_deref)
    }

    pub(crate) async fn connect(&self) -> Result<Client> {
        Ok(Client::connect_with(&self.server, &self.options()?)
            .await?
            .with_progress(progress_bar()?))
    }

    pub(crate) fn connect_blocking(&self) -> Result<blocking::Client> {
        let client = blocking::Client::connect_with(&self.server, &self.options()?)?;
        Ok(client.with_progress(progress_bar()?))
    }

    pub(crate) async fn connect_quietly(&self) -> Result<Client> {
        Ok(self.connect().await?.with_progress(drop))
    }

    fn options(&self) -> Result<ConnectOptions> {
        let token = self.token_file.as_deref().map(read_text).transpose()?;
        let token = token.or_else(|| std::env::var("BUCKETWORKS_TOKEN").ok());
        let ca = self.ca.as_deref().map(|path| read_pem(path, "CERTIFICATE")).transpose()?;
        let mut options = ConnectOptions::default();
        options.token = token.map(|token| token.trim().to_owned());
        (options.ca, options.timeout, options.retries) =
            (ca.map(String::into_bytes), self.timeout, self.retries);
        (options.priority, options.pack_scalars) = (self.priority, self.pack_scalars);
        options.verify_key = self.verify_key.as_deref().map(VerifyKey::open).transpose()?;
        Ok(options)
    }
}

/// Shows on a terminal, once a step has lasted.
fn progress_bar() -> Result<impl Fn(Progress) + Send + Sync> {
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len}, {eta} left")?;
    let bar = ProgressBar::hidden().with_style(style).with_finish(ProgressFinish::AndClear);
    Ok(move |progress: Progress| {
        if bar.is_hidden()
            && bar.elapsed() > Duration::from_millis(300)
            && std::io::stderr().is_terminal()
        {
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        if bar.message() != progress.step {
            bar.set_message(progress.step);
            bar.reset_eta();
        }
        bar.set_length(progress.total);
        bar.set_position(progress.done);
    })
}

#[derive(clap::Args)]
pub(crate) struct PointFlags {
    /// How the file holds its points
    #[arg(long, value_parser = one_of(PointFormat::all()), ignore_case = true)]
    format: Option<PointFormat>,
    /// The group, if the format does not imply it; see `bucketworks groups`
    #[arg(long)]
    pub(crate) group: Option<Group>,
    /// The part of a key file to take; an unknown one gets the list
    #[arg(long, requires = "format")]
    section: Option<String>,
    /// The encoding within a key file, if the file does not say and it is not its tool's default
    #[arg(long, requires = "format", value_parser = variant::<PointEncoding>(), ignore_case = true)]
    encoding: Option<PointEncoding>,
    /// Skip the subgroup check. Points are still checked to be on the curve
    #[arg(long, requires = "format")]
    trusted: bool,
}

impl PointFlags {
    pub(crate) fn check(&self) -> Check {
        if self.trusted { Check::Curve } else { Check::Subgroup }
    }

    pub(crate) fn open(&self, path: &Path) -> Result<PointFile> {
        self.read(path, PointFile::open)
    }

    /// Every section, if the file is a Groth16 key and none is asked for.
    pub(crate) fn open_whole(&self, path: &Path) -> Result<KeyFile> {
        self.read(path, KeyFile::open)
    }

    fn read<T>(
        &self,
        path: &Path,
        read: fn(&Path, PointFormat, &PointOptions) -> Result<T, bucketworks_provers::Error>,
    ) -> Result<T> {
        // This is no guess from the content: the name states the format, and its magic bytes confirm it.
        let by_name =
            path.extension().filter(|ending| *ending == "zkey").map(|_| PointFormat::Zkey);
        let format = self.format.or(by_name).context("a file of points needs `--format`")?;
        let mut options = PointOptions::default();
        (options.group, options.encoding) = (self.group, self.encoding);
        options.section.clone_from(&self.section);
        read(path, format, &options).with_context(|| path.display().to_string())
    }
}

/// Says which file, and which line of it, an error about a point refers to. The error counts points
/// from the file's point `first`, and is made to count from the file's start.
pub(crate) fn locate(mut error: Error, file: &PointFile, path: &Path, first: u64) -> anyhow::Error {
    let about_a_point = |reason| {
        matches!(reason, Reason::MalformedPoint | Reason::PointOffCurve | Reason::PointOffSubgroup)
    };
    let place = match &mut error {
        Error::Failed(failure) if about_a_point(failure.reason) => {
            if let Some(index) = &mut failure.index {
                let sent = format!("point {index} ");
                *index = index.saturating_add(first);
                failure.message = failure.message.replacen(&sent, &format!("point {index} "), 1);
            }
            match failure.index.and_then(|index| file.line(index)) {
                Some(line) => format!("{}: line {line}", path.display()),
                None => path.display().to_string(),
            }
        }
        _ => return error.into(),
    };
    anyhow::Error::from(error).context(place)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_time_that_a_flag_takes_can_be_added_to_the_clock() {
        assert_eq!(seconds("1.5").unwrap(), Duration::from_millis(1500));
        assert!(std::time::Instant::now().checked_add(seconds("1e19").unwrap()).is_some());
    }
}
