//! The library's settings, which say where and how MSMs are computed. They come from a caller's
//! list or from the environment.

use std::{env, error::Error, fmt::Display, fs, str::FromStr, time::Duration};

use bucketworks_client::{ConnectOptions, EngineOptions, VerifyKey};
use bytesize::ByteSize;

/// Every setting. `token_file` follows `token`, so in the environment it wins, as in the CLI.
const NAMES: [&str; 19] = [
    "server",
    "token",
    "token_file",
    "ca",
    "timeout",
    "retries",
    "priority",
    "pack_scalars",
    "verify",
    "verify_key",
    "fallback",
    "min_cluster_terms",
    "backend",
    "form",
    "threads",
    "device",
    "device_memory",
    "kernel_cache",
    "verbose",
];

/// The settings of one library instance. They hold a token, so this type cannot be printed.
pub struct Settings {
    /// The cluster, if there is one.
    pub server: Option<String>,
    /// How to call it.
    pub connect: ConnectOptions,
    /// Whether this process computes what the cluster fails to.
    pub fallback: bool,
    /// Calls with fewer terms stay in this process.
    pub min_cluster_terms: usize,
    /// How to compute in this process.
    pub engine: EngineOptions,
    /// Whether each MSM or proof gets a line on stderr.
    pub verbose: bool,
}

impl Settings {
    fn new() -> Self {
        // Unlike the CLI, the library takes a GPU only by name. Merely looking for one loads the OpenCL
        // drivers, and PoCL then replaces the program's handlers of fifteen signals.
        let mut engine = EngineOptions::default();
        engine.threads = std::thread::available_parallelism().ok();
        engine.kernel_cache = dirs::cache_dir().map(|cache| cache.join("bucketworks"));
        Self {
            server: None,
            connect: ConnectOptions::default(),
            fallback: true,
            // On loopback a cluster is as fast as this process from about 2^10 terms. Of a slice of
            // known bases, about 500 terms at the ends are computed here in any case.
            min_cluster_terms: 1 << 12,
            engine,
            verbose: false,
        }
    }

    /// Reads entries of the form `name=value`.
    pub fn from_list(entries: &[&str]) -> Result<Self, String> {
        let mut settings = Self::new();
        for (index, entry) in entries.iter().enumerate() {
            // An entry that is not understood may be a token, so no error repeats it.
            let known = entry.split_once('=').filter(|(name, _)| NAMES.contains(name));
            let (name, value) = known.ok_or_else(|| {
                let names = NAMES.join(", ");
                format!("setting {index} is not name=value with one of: {names}")
            })?;
            settings.set(name, value).map_err(|why| format!("{name}: {why}"))?;
        }
        Ok(settings)
    }

    /// Reads each from `BUCKETWORKS_` and its name in capitals.
    pub fn from_env() -> Result<Self, String> {
        let mut settings = Self::new();
        for name in NAMES {
            let variable = format!("BUCKETWORKS_{}", name.to_uppercase());
            let Some(value) = env::var_os(&variable) else { continue };
            let value = value.to_str().ok_or_else(|| "it is not UTF-8".to_owned());
            let set = value.and_then(|value| settings.set(name, value));
            set.map_err(|why| format!("{variable}: {why}"))?;
        }
        Ok(settings)
    }

    /// Applies one setting. An empty value changes nothing.
    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        match name {
            _ if value.is_empty() => {}
            "server" => self.server = Some(value.to_owned()),
            "token" => self.connect.token = Some(value.trim().to_owned()),
            "token_file" => self.connect.token = Some(read_text(value)?.trim().to_owned()),
            "ca" => {
                let pem = read_text(value)?;
                if !pem.contains("CERTIFICATE-----") {
                    return Err(format!("{value}: there is no PEM CERTIFICATE in it"));
                }
                self.connect.ca = Some(pem.into_bytes());
            }
            "timeout" => {
                let timeout = Duration::try_from_secs_f64(parse(value, "a number of seconds")?);
                self.connect.timeout = Some(timeout.map_err(|error| error.to_string())?);
            }
            "retries" => self.connect.retries = parse(value, "a whole number")?,
            "priority" => self.connect.priority = parse(value, "high, normal or low")?,
            "pack_scalars" => self.connect.pack_scalars = switch(value)?,
            // `verify_key` also turns verification on, so `verify=0` does not remove a key.
            "verify" => {
                if switch(value)? {
                    self.connect.verify_key.get_or_insert_with(VerifyKey::in_memory);
                }
            }
            "verify_key" => {
                let key = VerifyKey::open(value).map_err(|error| match error.source() {
                    Some(cause) => format!("{value}: {cause}"),
                    None => error.to_string(),
                });
                self.connect.verify_key = Some(key?);
            }
            "fallback" => self.fallback = switch(value)?,
            "min_cluster_terms" => self.min_cluster_terms = parse(value, "a whole number")?,
            "backend" => {
                self.engine.backend = parse(value, "auto, portable, avx2, ifma, cuda or opencl")?;
            }
            "form" => self.engine.form = parse(value, "auto, weierstrass or edwards")?,
            "threads" => self.engine.threads = Some(parse(value, "a whole number above zero")?),
            "device" => self.engine.device = parse(value, "a whole number")?,
            "device_memory" => {
                self.engine.device_memory =
                    Some(parse::<ByteSize>(value, "a size such as 8GiB")?.0);
            }
            "kernel_cache" => self.engine.kernel_cache = Some(value.into()),
            "verbose" => self.verbose = switch(value)?,
            _ => return Err("there is no such setting".to_owned()),
        }
        Ok(())
    }
}

fn parse<T: FromStr>(value: &str, expected: impl Display) -> Result<T, String> {
    value.parse().map_err(|_| format!("{value:?} is not {expected}"))
}

fn switch(value: &str) -> Result<bool, String> {
    match value {
        "0" => Ok(false),
        "1" => Ok(true),
        _ => parse(value, "0, 1, false or true"),
    }
}

/// A file of text, without the byte-order mark that some editors add.
fn read_text(path: &str) -> Result<String, String> {
    let text = fs::read_to_string(path).map_err(|error| format!("{path}: {error}"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
